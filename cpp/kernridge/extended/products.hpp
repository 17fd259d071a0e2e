// The kernel primitives in double-double precision.
#pragma once

#include "kernridge/extended/evaluator.hpp"
#include "kernridge/extended/wide_matrix.hpp"

namespace kernridge::extended {

// out = k(rows, cols).
void kernel_matrix(const Kernel&, const WidePoints& rows, const WidePoints& cols,
                   TwoParts<View> out);

// out(i, 0) = k(rowsᵢ, colsᵢ).
void kernel_pairs(const Kernel&, const WidePoints& rows, const WidePoints& cols,
                  TwoParts<View> out);

// out = k(rows, cols)·v, without storing the matrix.
void kernel_product(const Kernel&, const WidePoints& rows, const WidePoints& cols,
                    TwoParts<ConstView> v, TwoParts<View> out);

// out += k(rows, cols)·v, on the calling thread.
void add_block_product(const Kernel&, const WidePoints& rows, const WidePoints& cols,
                       TwoParts<ConstView> v, TwoParts<View> out);

}  // namespace kernridge::extended
