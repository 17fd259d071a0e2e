#pragma once

#include "kernridge/base/monitor.hpp"
#include "kernridge/kernels/kernel.hpp"
#include "kernridge/multipole/sites.hpp"

namespace kernridge::multipole {

// Blocks of the kernel matrix that are summed entry by entry.
class NearField {
 public:
  // Blocks with the same rows are added one after another. Otherwise their rows do not overlap.
  void add(Range rows, Range cols);

  // The entries that are computed for a block, whose rows fill whole panels.
  static double padded_entries(Index rows, Index cols);

  double flops(double flops_per_entry) const;
  double bytes() const;

  // values += (these blocks)·weights. The stage advances by flops(flops_per_entry).
  void apply(const Kernel& kernel, const Points& rows, const Points& cols, const Matrix& weights,
             Matrix& values, double flops_per_entry, Stage& stage) const;

 private:
  struct Strip {
    Range rows, blocks;
  };
  std::vector<Strip> strips_;
  std::vector<Range> blocks_;  // the columns of each
  double entries_ = 0;
};

}  // namespace kernridge::multipole
