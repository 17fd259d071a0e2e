#pragma once

#include "kernridge/tiles/panels.hpp"

namespace kernridge {

// How many columns x and y have, and how far apart they start.
struct SeveralColumns {
  Index count, x_step, y_step;
};

// y += sign · aᵀx on the calling thread, for a: m × k. x has m rows, padded with zeros to whole
// panels; y has k. Instantiated for float and double.
template <class T>
void add_transposed_product(T* y, T sign, Panels<T> a, const T* x, SeveralColumns columns);

}  // namespace kernridge
