// The product with a sum of Matérn kernels on one column, right to all 32 digits, in linear time.
#pragma once

#include <optional>

#include "kernridge/extended/products.hpp"

namespace kernridge::extended {

// k(rows, cols)·v. Nothing if the kernel has no state-space form, if it has a cycle, whose Fourier
// series is cut for float64, or if the plain product is cheaper.
std::optional<WideMatrix> series_product(const Kernel& kernel, const Points& rows,
                                         const Points& cols, const WideMatrix& v);

}  // namespace kernridge::extended
