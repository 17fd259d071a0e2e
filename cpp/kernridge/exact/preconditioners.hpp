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

// A pivoted factor of K that has yet to grow, for a system with this ridge.
PivotedCholesky low_rank_factor(const Kernel& kernel, const Points& points, const Vector& ridge);

// (F·Fᵀ + diag(ridge))⁻¹ by Woodbury's identity, for F in blocks of columns, which must outlive it.
std::optional<LinearMap> low_rank_preconditioner(const thin::Factor& f, const Vector& ridge);

}  // namespace kernridge
