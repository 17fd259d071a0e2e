// The first kernel primitive: fill this block.
#pragma once

#include "kernridge/kernels/metric_block.hpp"

namespace kernridge {

// Fills blocks of k(rows, cols) on one thread. Loading rows repacks them, so load a set once and
// sweep it across many columns. The kernel and the points must outlive the builder.
class BlockBuilder {
 public:
  BlockBuilder(const Kernel& kernel, const Points& rows, const Points& cols);

  // Does nothing when these rows are already loaded.
  void load_rows(Index first, Index count);

  // `out` has as many rows as are loaded.
  void fill(Index first_col, Panels<double> out);

  // The same into the builder's own storage, valid until the next call.
  Panels<double> values(Index first_col, Index cols);

 private:
  const GroupedKernel* grouped_;
  const Program& program_;
  std::vector<std::unique_ptr<MetricBlock>> metrics_;
  bool cuts_strips_;
  Index first_row_ = -1, row_count_ = 0;
  Buffer<double> storage_, scratch_;
};

struct BlockShape {
  Index rows, cols;
};

// A block that stays in the first cache level when entries are cheap, and a larger one that reuses
// what it loads when there are many features or the block is multiplied by many columns.
BlockShape block_shape(const Points& rows, Index product_columns = 1);

// out[j] = k(rows[row], cols[first_col + j]) for j < count. It repacks nothing, which suits a few
// rows. `out` has room for a whole number of packets. Dense points only.
void kernel_row(const Kernel& kernel, const Points& rows, Index row, const Points& cols,
                Index first_col, Index count, double* out);

// k(x, x) for each point.
Vector kernel_diagonal(const Kernel& kernel, const Points& points);

// out = k(rows, cols), in parallel.
void kernel_matrix(const Kernel& kernel, const Points& rows, const Points& cols, View out);

// Throws std::overflow_error unless the block is finite.
void require_finite(Panels<double> block);

}  // namespace kernridge
