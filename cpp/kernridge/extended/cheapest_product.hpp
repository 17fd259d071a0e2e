// Products in double-double precision, in less than n² time wherever float64 has a fast product.
#pragma once

#include <span>

#include "kernridge/extended/products.hpp"

namespace kernridge::extended {

// k(rows, cols)·v, with the sums of each column right to within its `allowed` error. A fast product
// is checked on a few rows, and gives way to the plain one if it misses.
WideMatrix cheapest_product(const Kernel& kernel, const Points& rows, const Points& cols,
                            const WideMatrix& v, const Vector& allowed);

// The same for the coefficients of a fit at `cols`, to nearly all of float64's digits of how much
// the sums vary there.
WideMatrix fitted_sums(const Kernel& kernel, const Points& rows, const Points& cols,
                       const WideMatrix& coefficients);

// The plain product at some of the rows.
WideMatrix product_at(const Kernel& kernel, const Points& rows, std::span<const Index> chosen,
                      const Points& cols, const WideMatrix& v);

// As many rows as are evaluated at once, on any processor, spread over all of them.
std::vector<Index> sample_of(Index rows);

}  // namespace kernridge::extended
