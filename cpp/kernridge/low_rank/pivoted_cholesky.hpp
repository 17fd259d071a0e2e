#pragma once

#include <random>
#include <vector>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/low_rank/thin_factor.hpp"

namespace kernridge {

// The rows of a factor F, kept by other processes.
class RemoteRows {
 public:
  virtual ~RemoteRows() = default;

  virtual Matrix rows_at(const std::vector<Index>& rows) = 0;
  // Adds the columns of these pivots, given the Cholesky factor of what F leaves of their kernel
  // matrix. Returns the change in the diagonal of K - F·Fᵀ.
  virtual Vector append(const std::vector<Index>& pivots, const Matrix& triangle) = 0;
  virtual void clear() = 0;
};

// K ≈ F·Fᵀ by randomly pivoted Cholesky, grown a block at a time. Pivots are drawn in proportion to
// the weighted diagonal of K - F·Fᵀ and thinned by rejection, which gives the distribution of
// drawing them one by one (Epperly, Tropp and Webber, arXiv 2410.03969).
class PivotedCholesky {
 public:
  // A point whose leftover diagonal falls to `tolerance` times its own is never a pivot.
  PivotedCholesky(const Kernel& kernel, const Points& points, Vector weights, double tolerance,
                  std::uint64_t seed);

  // Draws `proposals` candidates and adds at most `most` of them. Returns false if none was left.
  bool grow(Index proposals, Index most);

  // Later columns are in float32, and so explain only the first few digits of what is left now. It
  // is refused if that is outside float32's range. The rows cannot be moved afterwards.
  bool go_on_in_single();

  // From now on F lies there, and `blocks` is empty. The pivots to come are the same.
  void move_rows_to(RemoteRows& remote);

  Index rank() const { return std::ssize(pivots_); }
  const std::vector<Index>& pivots() const { return pivots_; }
  // The weighted trace of K - F·Fᵀ.
  double leftover_trace() const { return leftover_.dot(weights_); }
  // The rows of F at the pivots: the lower Cholesky factor of their kernel matrix.
  Matrix pivot_factor() const;
  // F, as blocks of columns from left to right.
  const thin::Factor& blocks() const { return blocks_; }

 private:
  double uniform() { return double(random_() >> 11) * 0x1p-53; }
  std::vector<Index> propose(Index count);
  Panels<double> factor_rows(const std::vector<Index>& chosen, Buffer<double>& storage) const;
  Matrix leftover_block(const std::vector<Index>& chosen) const;
  std::vector<Index> thin(const std::vector<Index>& candidates, Index most, Matrix& factor);
  void append(const std::vector<Index>& accepted, const Matrix& factor);

  const Kernel& kernel_;
  Points points_;
  Vector weights_, leftover_, negligible_;
  std::mt19937_64 random_;
  std::vector<Index> pivots_;
  std::vector<Buffer<double>> storage_;
  std::vector<Buffer<float>> single_storage_;
  thin::Factor blocks_;
  bool grows_in_single_ = false;
  RemoteRows* remote_ = nullptr;
};

}  // namespace kernridge
