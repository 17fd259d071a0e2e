// Multiplying by a symmetric matrix of which only the lower triangle is visited, block by block.
#pragma once

#include <functional>

#include "kernridge/tiles/panels.hpp"

namespace kernridge {

// Parts [first, end) of some work that is cut into `of` equal ones.
struct Share {
  Index first = 0, end = 1, of = 1;
};

// Gives the block with so many rows and columns from (row, col). It is called inside tasks, and
// the block must last until the same thread's next call.
template <class T>
using BlockSource = std::function<Panels<T>(Index row, Index rows, Index col, Index cols)>;

// For one vector v, padded with zeros, and a block that is never stored: sums += block·v, and
// unless it is null, mirrored += blockᵀ·v. Both start at the block's corner, and v at its own first
// entry.
template <class T>
using BlockProduct = std::function<void(Index row, Index rows, Index col, Index cols, const T* v,
                                        T* sums, T* mirrored)>;

// The matrix times v. Blocks have at most this size, and start at multiples of it. The
// squares on the diagonal are asked for whole. In float32, only short sums are taken in float32.
template <class T>
Matrix triangle_product(const BlockSource<T>& source, Index block_rows, Index block_cols,
                        ConstView v, double flops, Share share = {},
                        const BlockProduct<T>& fused = {});

// What it spends on each of the n² entries in float64, besides getting the blocks. The first column
// has no reuse of what it loads.
inline double triangle_entry_flops(Index columns) { return 2.2 + 2.8 * double(columns); }

}  // namespace kernridge
