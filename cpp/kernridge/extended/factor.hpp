#pragma once

#include <optional>

#include "kernridge/exact/ridge_system.hpp"
#include "kernridge/extended/products.hpp"

namespace kernridge::extended {

// A = L·S·Lᵀ in double-double precision, for a lower triangular L and a diagonal S of signs. That
// is Cholesky's factorisation where A is definite. Where it is not, the lack of pivoting may cost
// some of the 32 digits, so check what it gives.
class Factor {
 public:
  // Nothing if a pivot is zero or not finite.
  static std::optional<Factor> of(const RidgeSystem& system);
  static double bytes(Index size);

  Index size() const { return size_; }
  bool is_definite() const;

  // b ← L⁻¹·b.
  void whiten(TwoParts<View> b) const { sweep(b, false); }
  // b ← A⁻¹·b.
  void solve(TwoParts<View> b) const { sweep(b, true); }

 private:
  explicit Factor(Index size);

  // The columns of one run of the rows of L·S, up to the end of its diagonal block.
  Wide* run_of_rows(Index first) const;
  Index run_end(Index first) const { return std::min(size_, first + Run::kLength); }
  void finish_run(Index first);

  // Each lane of x is one right-hand side, or one row of the factor in the making.
  void subtract_earlier_runs(Wide* x, Index first) const;
  Wide less_own_run(const Wide* x, Index first, Index row) const;
  void forward(Wide* x, Index first) const;
  void backward(Wide* x, Index first) const;
  void sweep(TwoParts<View> b, bool both_ways) const;

  Index size_;
  Buffer<Wide> storage_;
  std::vector<double> signs_;
  std::vector<Number> inverse_diagonal_;  // of L
};

}  // namespace kernridge::extended
