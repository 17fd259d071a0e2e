#pragma once

#include <random>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

// Sums w·a·aᵀ over a stream of rows, where a = [L⁻¹·k(centres, x), the row's extra values].
//
// Each row is whitened before it is summed: summing first would square the conditioning of the
// centres' kernel matrix. With `sketch_rows` > 0 the rows are first mixed into that many by a
// sparse random sign matrix, which costs m flops a row and not m², and gives an unbiased estimate.
class FeatureGram {
 public:
  // The kernel and the factor L, which may be null, must outlive this.
  FeatureGram(const Kernel& kernel, const Points& centres, const LowerMatrix<double>* factor,
              Index extra, Index sketch_rows);

  // `extra` is rows.count × extra.
  void add(const Points& rows, ConstView extra, const Vector& weights);

  // Sums the sketch and starts an empty one. More sketches give a better estimate in no more
  // memory.
  void flush();

  Index size() const { return gram_.size(); }
  // Writes the sum, size() × size().
  void finish(View out);

 private:
  void clear_sketch();
  void add_to_sketch(const Points& rows, ConstView extra, const Vector& roots);
  // Whitens and sums `count` rows. fetch(first, block) fills a block with rows of a before
  // whitening.
  template <class Fetch>
  void add_rows(Index count, const Fetch& fetch);

  const Kernel& kernel_;
  PointSubset own_centres_;
  Points centres_;
  const LowerMatrix<double>* factor_;
  LowerMatrix<double> gram_;
  Buffer<double> sketch_storage_, extra_storage_;
  Panels<double> sketch_, extra_sketch_;  // transposed: one column for each mixed row
  bool sketch_is_empty_ = true;
  std::mt19937_64 random_{0};
};

}  // namespace kernridge
