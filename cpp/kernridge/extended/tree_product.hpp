// A stationary kernel's product by a walk over pairs of boxes of two k-d trees. The kernel between
// two boxes is negligible, or is summed directly, or is smooth, and then grids of nodes stand in
// for their points.
#pragma once

#include "kernridge/extended/products.hpp"
#include "kernridge/multipole/stationary_kernel.hpp"

namespace kernridge::extended {

// out += k(rows, cols)·v, with each entry of the matrix right to about `entry_error`.
void add_tree_product(const multipole::StationaryKernel& kernel, const Points& rows,
                      const Points& cols, const WideMatrix& v, double entry_error, WideMatrix& out);

}  // namespace kernridge::extended
