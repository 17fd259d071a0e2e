#pragma once

#include "kernridge/multipole/difference_series.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge::multipole {

// The matrix M with k(x, z) = Σ Mₚᵣ·(polynomial p at x)·(polynomial r at z), for x and z in two
// boxes. It takes the moments of one box to the coefficients of the other. Entries shrink as the
// two degrees add up, so each panel of rows keeps only its leading columns.
class Transfer {
 public:
  Transfer() = default;
  // Drops entries whose sizes sum to at most `allowed_error`.
  Transfer(const DifferenceSeries& series, int axes, double allowed_error);

  Index rows() const { return kPanelRows * std::ssize(widths_); }
  Index cols() const { return cols_; }
  // The highest degree that is left in any row or column.
  int degree() const { return degree_; }
  Index entries() const { return entries_; }

  // Leaves only the sizes above.
  void release_entries() { storage_ = {}; }

  // At most this many entries come of a series of this degree.
  static Index most_entries(int axes, int degree);

  // out = M·moments, where out has rows() rows and each column of moments has cols() entries.
  void apply(const double* moments, Panels<double> out) const;

 private:
  std::vector<Index> widths_;
  Buffer<double> storage_;
  Index cols_ = 0, entries_ = 0;
  int degree_ = 0;
};

}  // namespace kernridge::multipole
