// The second kernel primitive: multiply by K without storing it. Each block is built, used and
// dropped while it is in cache.
#pragma once

#include "kernridge/kernels/turned_points.hpp"
#include "kernridge/tiles/triangle_product.hpp"

namespace kernridge {

// out = k(rows, cols)·v, for v: cols.count × t and out: rows.count × t.
void kernel_product(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                    View out);

// The same one row at a time, which suits a few dense rows. `turned` is null, or a copy of `cols`.
void few_rows_product(const Kernel& kernel, const Points& rows, const Points& cols,
                      const TurnedPoints* turned, ConstView v, View out);

// k(points, points)·v, evaluating only one triangle where that is faster. The products of shares
// that cover the work add up to that, whichever kinds of processor computed them.
Matrix symmetric_kernel_product(const Kernel& kernel, const Points& points, ConstView v,
                                Share share = {});

// Its cost in flops.
double symmetric_product_flops(const Kernel& kernel, const Points& points, Index columns);

}  // namespace kernridge
