// Derivatives of kernel sums, a block at a time. Dense points only, and no cosine metric.
#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

// out(i, k) = ∂/∂x_k Σⱼ cⱼ·k(x, colsⱼ) at x = rowsᵢ.
void kernel_gradient(const Kernel& kernel, const Points& rows, const Points& cols, const Vector& c,
                     View out);

// The gradient of Σᵢⱼ Mᵢⱼ·Kᵢⱼ in the logarithm of each feature's scale, for a distance kernel.
// M = dense + left·rightᵀ, where `dense` is n × n or empty.
Vector scale_gradient(const Kernel& kernel, const Points& points, ConstView dense, ConstView left,
                      ConstView right);

}  // namespace kernridge
