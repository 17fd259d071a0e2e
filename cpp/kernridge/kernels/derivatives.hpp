// Derivatives of sums over a kernel matrix, by reverse mode on one block at a time. Those in
// scales, periods and inputs need dense points.
#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

// out(i, k) = ∂/∂x_k Σⱼ cⱼ·k(x, colsⱼ) at x = rowsᵢ.
void kernel_gradient(const Kernel& kernel, const Points& rows, const Points& cols, const Vector& c,
                     View out);

struct Derivatives {
  // One row for each node: ∂/∂log(gamma), 0, ∂/∂coef0 and ∂/∂log(shape).
  Matrix by_node;
  // For each metric, in the logarithms of its scales and of its periods.
  std::vector<Vector> by_scale, by_period;
  // Points × columns, or empty.
  Matrix by_input;
};

// The derivatives of Σᵢⱼ Mᵢⱼ·Kᵢⱼ, for M = dense + left·rightᵀ, where `dense` is n × n or empty.
Derivatives contract_derivatives(const Kernel& kernel, const Points& points, ConstView dense,
                                 ConstView left, ConstView right, bool with_inputs);

}  // namespace kernridge
