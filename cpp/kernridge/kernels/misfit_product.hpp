#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

// With K = k(rows, centres) and the misfit E = K·c + offsets, returns (m + 2) × t numbers: KᵀW·E,
// then each column's Σ w·e, then its Σ w·e². Each entry of K is evaluated once and used twice.
Matrix misfit_product(const Kernel& kernel, const Points& rows, const Points& centres, ConstView c,
                      ConstView offsets, const Vector& weights);

}  // namespace kernridge
