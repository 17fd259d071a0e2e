// Products on panels, on the calling thread. Instantiated for float and double.
#pragma once

#include "kernridge/tiles/register_tile.hpp"

namespace kernridge {

// c (=, +=, -=) a·b, for c: m × n, a: m × k and b: k × n.
template <class T>
void multiply(Panels<T> c, Update update, Panels<T> a, Operand<T> b);

// y += sign · aᵀx, for a: m × k. x has m entries, padded with zeros to whole panels; y has k.
template <class T>
void add_transposed_product(T* y, T sign, Panels<T> a, const T* x);

// A vector padded to whole panels is also a one-column matrix of panels.
template <class T>
Panels<T> as_column(T* data, Index rows) {
  return {data, rows, 1, kPanelRowsOf<T>};
}

}  // namespace kernridge
