#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

using namespace simd;

// A strip of b this deep stays in the first cache level while a block of a streams from the second.
constexpr Index kDepthBlock = 256;
constexpr Index kRowBlockBytes = 1024;

template <int Columns, class T>
EIGEN_DONT_INLINE void product_tile(Index depth, const T* a, const T* b, Index depth_step,
                                    Index col_step, T* c, Update update) {
  // The tile is far away in cache, and is not needed until the sum is done.
  constexpr int kLine = 64 / sizeof(T);
  for (int i = 0; i < Columns * kPanelRowsOf<T>; i += kLine) prefetch(c + i);
  const auto fused = [](auto sum, auto left, auto right, Index) { return pmadd(left, right, sum); };
  if (col_step == 1) {
    register_tile<Columns>(depth, a, b, depth_step, 1, c, update, fused);
  } else {
    register_tile<Columns>(depth, a, b, depth_step, col_step, c, update, fused);
  }
}

// A single column has too few sums in one panel to hide the latency of adding to them.
constexpr int kColumnPanels = kTileColumns / 2;

// The same sums as product_tile<1>, in the same order, for several panels at once.
template <int Count, class T>
EIGEN_DONT_INLINE void column_tile(Index depth, const T* a, Index a_stride, const T* b,
                                   Index depth_step, T* c, Index c_stride, Update update) {
  PacketOf<T> sum[Count][kTilePackets];
  const auto each = [&](const auto& work) {
    KERNRIDGE_UNROLL
    for (int p = 0; p < Count; ++p) {
      KERNRIDGE_UNROLL
      for (int i = 0; i < kTilePackets; ++i) work(sum[p][i], p, i * kLanesOf<T>);
    }
  };
  each([](PacketOf<T>& s, int, int) { s = splat(T(0)); });
  for (Index k = 0; k < depth; ++k, a += kPanelRowsOf<T>, b += depth_step) {
    const PacketOf<T> right = splat(*b);
    each([&](PacketOf<T>& s, int p, int i) { s = pmadd(load(a + p * a_stride + i), right, s); });
  }
  const PacketOf<T> sign = splat(T(update == Update::subtract ? -1 : 1));
  each([&](PacketOf<T>& s, int p, int i) {
    T* to = c + p * c_stride + i;
    pstoreu(to, update == Update::assign ? s : pmadd(sign, s, load(to)));
  });
}

}  // namespace

template <class T>
void multiply(Panels<T> c, Update update, Panels<T> a, Operand<T> b) {
  if (a.cols == 0) {
    if (update == Update::assign) c.set_zero();
    return;
  }
  const Index depth_block = ceil_div(a.cols, ceil_div(a.cols, kDepthBlock));
  const Index panel_block = kRowBlockBytes / Index(sizeof(T) * c.kHeight);
  for (Index k = 0; k < a.cols; k += depth_block) {
    const Index depth = std::min(depth_block, a.cols - k);
    for (Index first = 0; first < c.count(); first += panel_block) {
      const Index last = std::min(c.count(), first + panel_block);
      for_column_tiles<kTileColumns>(c.cols, [&](Index col, auto width) {
        const T* strip = b.at(k, col);
        if constexpr (width() == 1) {
          for_column_tiles<kColumnPanels>(
              last,
              [&](Index p, auto panels) {
                column_tile<panels()>(depth, a.at(p, k), a.stride, strip, b.depth_step,
                                      c.at(p, col), c.stride, update);
              },
              first);
        } else {
          for (Index p = first; p < last; ++p) {
            product_tile<width()>(depth, a.at(p, k), strip, b.depth_step, b.col_step, c.at(p, col),
                                  update);
          }
        }
      });
    }
    if (update == Update::assign) update = Update::add;
  }
}

template <class T>
void add_transposed_product(T* y, T sign, Panels<T> a, const T* x) {
  const Index panels = a.count();
  for_column_tiles<8>(a.cols, [&](Index col, auto width) {
    constexpr int kWidth = decltype(width)::value;
    PacketOf<T> sum[kWidth];
    KERNRIDGE_UNROLL
    for (int j = 0; j < kWidth; ++j) sum[j] = splat(T(0));
    for (Index p = 0; p < panels; ++p) {
      KERNRIDGE_UNROLL
      for (int i = 0; i < a.kHeight; i += kLanesOf<T>) {
        const PacketOf<T> factor = load(x + p * a.kHeight + i);
        KERNRIDGE_UNROLL
        for (int j = 0; j < kWidth; ++j) sum[j] = pmadd(load(a.at(p, col + j) + i), factor, sum[j]);
      }
    }
    KERNRIDGE_UNROLL
    for (int j = 0; j < kWidth; ++j) y[col + j] += sign * predux(sum[j]);
  });
}

template void multiply(Panels<float>, Update, Panels<float>, Operand<float>);
template void multiply(Panels<double>, Update, Panels<double>, Operand<double>);
template void add_transposed_product(float*, float, Panels<float>, const float*);
template void add_transposed_product(double*, double, Panels<double>, const double*);

}  // namespace kernridge
