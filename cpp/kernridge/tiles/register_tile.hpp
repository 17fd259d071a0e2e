// The one tuned inner kernel. Matrix products and distances differ only in the term they sum.
#pragma once

#include <type_traits>

#include "kernridge/tiles/panels.hpp"

namespace kernridge {

enum class Update { assign, add, subtract };

// c[i, j] (=, +=, -=) the sum over k < depth of term(a[i, k], b[k, j]), for one panel of rows and
// Columns columns. `accumulate(sum, a, b, k)` returns sum + term.
template <int Columns, class T, class Accumulate>
KERNRIDGE_INLINE void register_tile(Index depth, const T* a, const T* b, Index depth_step,
                                    Index col_step, T* c, Update update,
                                    const Accumulate& accumulate) {
  using namespace simd;
  constexpr int kWidth = kLanesOf<T>;
  PacketOf<T> sum[Columns][kTilePackets];
  KERNRIDGE_UNROLL
  for (int j = 0; j < Columns; ++j) {
    KERNRIDGE_UNROLL
    for (int i = 0; i < kTilePackets; ++i) sum[j][i] = splat(T(0));
  }
  for (Index k = 0; k < depth; ++k, a += kPanelRowsOf<T>, b += depth_step) {
    PacketOf<T> left[kTilePackets];
    KERNRIDGE_UNROLL
    for (int i = 0; i < kTilePackets; ++i) left[i] = load(a + i * kWidth);
    KERNRIDGE_UNROLL
    for (int j = 0; j < Columns; ++j) {
      const PacketOf<T> right = splat(b[j * col_step]);
      KERNRIDGE_UNROLL
      for (int i = 0; i < kTilePackets; ++i) sum[j][i] = accumulate(sum[j][i], left[i], right, k);
    }
  }
  const auto store = [&](const auto& combine) {
    KERNRIDGE_UNROLL
    for (int j = 0; j < Columns; ++j) {
      KERNRIDGE_UNROLL
      for (int i = 0; i < kTilePackets; ++i) {
        T* to = c + (j * kTilePackets + i) * kWidth;
        pstoreu(to, combine(to, sum[j][i]));
      }
    }
  };
  if (update == Update::assign) {
    store([](const T*, const PacketOf<T>& value) { return value; });
  } else {
    const PacketOf<T> sign = splat(T(update == Update::add ? 1 : -1));
    store([&](const T* old, const PacketOf<T>& value) { return pmadd(sign, value, load(old)); });
  }
}

// Covers `cols` columns with tiles of width Widest and then of halved widths, calling
// tile(first column, width as a compile-time constant).
template <int Widest, class Tile>
KERNRIDGE_INLINE void for_column_tiles(Index cols, const Tile& tile, Index first = 0) {
  for (; first + Widest <= cols; first += Widest) {
    tile(first, std::integral_constant<int, Widest>{});
  }
  if constexpr (Widest > 1) for_column_tiles<Widest / 2>(cols, tile, first);
}

}  // namespace kernridge
