// Approximate inverses of a RidgeSystem. They set the speed of convergence, never the answer.
#pragma once

#include <optional>

#include "kernridge/exact/ridge_system.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"
#include "kernridge/low_rank/pivoted_cholesky.hpp"

namespace kernridge {

// A float32 Cholesky factor of A. Where A is too near singular for float32 it returns nothing, or,
// with `insist`, factors A plus a small multiple of its diagonal.
std::optional<LinearMap> single_precision_preconditioner(const RidgeSystem& system, bool insist);

// The ridge that the low-rank preconditioner uses: raised where it is so small beside K that
// Woodbury's identity would cancel to nothing.
Vector safe_ridge(const RidgeSystem& system);

// (F·Fᵀ + diag(ridge))⁻¹ by Woodbury's identity. `low_rank` must outlive the result.
std::optional<LinearMap> low_rank_preconditioner(const PivotedCholesky& low_rank,
                                                 const Vector& ridge);

}  // namespace kernridge
