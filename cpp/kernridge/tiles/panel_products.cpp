#include "kernridge/tiles/panel_products.hpp"

#include "kernridge/tiles/transposed_product.hpp"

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

// The dot products of Width columns of a with Count columns of x.
template <int Width, int Count, class T>
KERNRIDGE_INLINE void dot_tile(T* y, T sign, Panels<T> a, const T* x, SeveralColumns columns) {
  PacketOf<T> sum[Count][Width];
  KERNRIDGE_UNROLL
  for (int t = 0; t < Count; ++t) {
    KERNRIDGE_UNROLL
    for (int j = 0; j < Width; ++j) sum[t][j] = splat(T(0));
  }
  for (Index p = 0, panels = a.count(); p < panels; ++p, x += a.kHeight) {
    KERNRIDGE_UNROLL
    for (int i = 0; i < a.kHeight; i += kLanesOf<T>) {
      PacketOf<T> factor[Count];
      KERNRIDGE_UNROLL
      for (int t = 0; t < Count; ++t) factor[t] = load(x + t * columns.x_step + i);
      KERNRIDGE_UNROLL
      for (int j = 0; j < Width; ++j) {
        const PacketOf<T> entry = load(a.at(p, j) + i);
        KERNRIDGE_UNROLL
        for (int t = 0; t < Count; ++t) sum[t][j] = pmadd(entry, factor[t], sum[t][j]);
      }
    }
  }
  KERNRIDGE_UNROLL
  for (int t = 0; t < Count; ++t) {
    KERNRIDGE_UNROLL
    for (int j = 0; j < Width; ++j) y[t * columns.y_step + j] += sign * predux(sum[t][j]);
  }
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
void add_transposed_product(T* y, T sign, Panels<T> a, const T* x, SeveralColumns columns) {
  for_column_tiles<kTilePackets>(columns.count, [&](Index t, auto count) {
    for_column_tiles<count() == 1 ? 8 : kTileColumns>(a.cols, [&](Index col, auto width) {
      dot_tile<width(), decltype(count)::value>(y + col + t * columns.y_step, sign,
                                                a.col_range(col, width()), x + t * columns.x_step,
                                                columns);
    });
  });
}

template <class T>
void add_transposed_product(T* y, T sign, Panels<T> a, const T* x) {
  add_transposed_product(y, sign, a, x, {1, 0, 0});
}

template void add_transposed_product(float*, float, Panels<float>, const float*);
template void add_transposed_product(double*, double, Panels<double>, const double*);
template void multiply(Panels<float>, Update, Panels<float>, Operand<float>);
template void multiply(Panels<double>, Update, Panels<double>, Operand<double>);
template void add_transposed_product(float*, float, Panels<float>, const float*, SeveralColumns);
template void add_transposed_product(double*, double, Panels<double>, const double*,
                                     SeveralColumns);

}  // namespace kernridge
