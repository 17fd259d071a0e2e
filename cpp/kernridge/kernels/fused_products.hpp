// The second kernel primitive: multiply by K without storing it. Each block is built, used and
// dropped while it is in cache.
#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

// out = k(rows, cols)·v, for v: cols.count × t and out: rows.count × t.
void kernel_product(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                    View out);

// k(points, points)·v, evaluating only one triangle where that is faster.
Matrix symmetric_kernel_product(const Kernel& kernel, const Points& points, ConstView v);

// Its cost in flops.
double symmetric_product_flops(const Kernel& kernel, const Points& points, Index columns);

}  // namespace kernridge
