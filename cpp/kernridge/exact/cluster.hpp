// Other processes that can take over the two costly parts of an iterative solver: the product with
// K, and the low-rank factor with its use as a preconditioner. The iteration itself stays here.
#pragma once

#include "kernridge/exact/cost_model.hpp"
#include "kernridge/low_rank/pivoted_cholesky.hpp"

namespace kernridge {

class Cluster : public RemoteRows {
 public:
  ClusterSpeed speed;

  // K·v.
  virtual Matrix product(const Matrix& v) = 0;
  // Readies `precondition` for the factor as it now is, and returns whether that worked.
  virtual bool prepare(const Vector& ridge) = 0;
  // (F·Fᵀ + diag(ridge))⁻¹·r.
  virtual Matrix precondition(const Matrix& r) = 0;
};

}  // namespace kernridge
