// The kernel primitives in double-double precision.
#pragma once

#include "kernridge/extended/evaluator.hpp"

namespace kernridge::extended {

// A matrix as the sum of two of one shape.
template <class Part>
struct TwoParts {
  Part high, low;

  Number operator()(Index row, Index col) const { return {high(row, col), low(row, col)}; }
  void set(Index row, Index col, Number number) {
    high(row, col) = number.high;
    low(row, col) = number.low;
  }
};

// out = k(rows, cols).
void kernel_matrix(const Kernel&, const WidePoints& rows, const WidePoints& cols,
                   TwoParts<View> out);

// out(i, 0) = k(rowsᵢ, colsᵢ).
void kernel_pairs(const Kernel&, const WidePoints& rows, const WidePoints& cols,
                  TwoParts<View> out);

// out = k(rows, cols)·v, without storing the matrix.
void kernel_product(const Kernel&, const WidePoints& rows, const WidePoints& cols,
                    TwoParts<ConstView> v, TwoParts<View> out);

}  // namespace kernridge::extended
