// Derivatives of sums over a kernel matrix, by reverse mode on one block at a time. Those in
// scales, periods and inputs need dense points.
#pragma once

#include <functional>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/tiles/panels.hpp"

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

// The same for each row's Σⱼ cⱼ·Kᵢⱼ, which makes each column a product (∂K/∂θ)·c.
struct DerivativeProducts {
  // Each has a row for each point. That of `by_node` is Derivatives::by_node, row after row.
  Matrix by_node;
  std::vector<Matrix> by_scale, by_period;
  // For each metric m that was asked for, Σⱼ cⱼ·(∂Kᵢⱼ/∂m)·featuresⱼ.
  std::vector<Matrix> by_metric;
};

// `features` has a matrix for each metric, with a row for each point, and most have no columns.
DerivativeProducts derivative_products(const Kernel& kernel, const Points& points, const Vector& c,
                                       const std::vector<Matrix>& features);

// Writes the block of (D + Dᵀ)/2 whose first entry is at (row, col), with zeros in its spare rows.
// `row` is a multiple of kBlockUnit.
using SymmetricPart = std::function<void(Index row, Index col, Panels<double> block)>;

// Of an n × n matrix, which must outlive it.
SymmetricPart symmetric_part(ConstView dense);

// The derivatives of Σᵢⱼ Mᵢⱼ·Kᵢⱼ, for M = D + left·rightᵀ. An empty `dense` stands for D = 0.
Derivatives contract_derivatives(const Kernel& kernel, const Points& points,
                                 const SymmetricPart& dense, ConstView left, ConstView right,
                                 bool with_inputs);

}  // namespace kernridge
