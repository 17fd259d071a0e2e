// Any kernel expression in double-double precision. It is ten to twenty times slower than the block
// builder, and so serves only the fits whose digits float64 would lose.
#pragma once

#include <vector>

#include "kernridge/extended/double_double.hpp"
#include "kernridge/kernels/metric_block.hpp"

namespace kernridge::extended {

// Dense points may have low parts, laid out as their values are.
struct WidePoints : Points {
  const double* low = nullptr;
};

// The cost of one entry, in the flops of `Kernel::flops_per_entry`.
double flops_per_entry(const Kernel& kernel, const Points& points);

// For one thread. The kernel and the points must outlive it.
class Evaluator {
 public:
  Evaluator(const Kernel& kernel, const WidePoints& rows, const WidePoints& cols);

  // Loads a run of rows from `first` on. Lanes past the last row repeat it.
  void load_rows(Index first);

  // The kernel between each loaded row and one column.
  Wide values(Index col);

 private:
  struct Coordinate {
    Index feature;
    const Wide* x;
    Number z;
  };

  // A metric of whole numbers, whose sum needs no more than float64.
  struct ExactSum {
    std::unique_ptr<Metric> plain;  // without its scale or its normalisation
    std::unique_ptr<MetricBlock> block;
    const PackedColumns *rows, *cols;
  };

  Wide from_exact_sum(Index metric, Index col) const;
  void pair_coordinates(Index col);
  Wide inner_product(const Metric& metric) const;
  Wide distance(const Metric& metric) const;
  Wide stored_values(Index col) const;
  Index row_in(Index lane) const { return std::min(first_row_ + lane, rows_.count - 1); }

  const Kernel& kernel_;
  WidePoints rows_, cols_;
  Index first_row_ = 0;
  std::vector<Index> features_;  // those that any loaded row stores, in order
  std::vector<Wide> loaded_;     // one for each of them
  std::vector<Coordinate> coordinates_;
  std::vector<ExactSum> exact_;  // for every metric, or for none
  std::vector<Wide> metrics_, stack_;
  Wide zero_ = 0;
};

}  // namespace kernridge::extended
