// Works out the coordinates of points from a table's columns, in one call for all of them.
#pragma once

#include <string_view>
#include <vector>

#include "kernridge/base/types.hpp"

namespace kernridge {

// A function of one number. A missing number is NaN.
class ColumnStep {
 public:
  // name       knots              values
  // "scaled"                      the origin and the spread
  // "filled"                      what stands in for a missing number
  // "missing"
  // "scored"   the levels         the score of each. Any other number gives zero.
  // "warped"   where pieces meet  a unit of x, the slopes below and above the knots, and for each
  //                               piece its cubic's coefficients in that unit, the constant first
  ColumnStep(std::string_view name, std::vector<double> knots, std::vector<double> values);

  void apply(double* x, Index count) const;

 private:
  enum class Kind { scaled, filled, missing, scored, warped };

  double scored(double x) const;
  double warped(double x) const;

  Kind kind_;
  std::vector<double> knots_, values_;
};

struct DerivedColumn {
  Index source, column;  // which matrix it starts from, and which of its columns
  std::vector<ColumnStep> steps;
};

void derive_columns(const std::vector<DerivedColumn>& columns,
                    const std::vector<ConstView>& sources, View out);

}  // namespace kernridge
