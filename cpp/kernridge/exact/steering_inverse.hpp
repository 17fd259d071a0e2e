// All that one step of a search for parameters needs of A = K + diag(ridge).
#pragma once

#include <optional>

#include "kernridge/exact/ridge_system.hpp"
#include "kernridge/linalg/symmetric_matrix.hpp"

namespace kernridge {

struct SteeringInverse {
  double log_determinant;
  SymmetricMatrix inverse;
};

// Overwrites `columns` with A⁻¹·columns. In single precision it takes half the time, and is good
// for choosing a direction but not for an answer. Empty where A cannot be factored, or where single
// precision would not even give a direction.
std::optional<SteeringInverse> steering_inverse(const RidgeSystem& system, View columns,
                                                bool single);

}  // namespace kernridge
