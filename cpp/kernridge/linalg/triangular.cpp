#include "kernridge/linalg/triangular.hpp"

#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

using namespace simd;

// Fewer right-hand sides than this would leave most of a panel empty.
constexpr Index kManyColumns = 6;

// Column `target` of a panel ← (itself - Σ column k · weight(k), for k in [first, end)) / pivot.
template <class T, class Weight>
KERNRIDGE_INLINE void eliminate(T* panel, Index target, Index first, Index end, T pivot,
                                const Weight& weight) {
  constexpr Index kHeight = kPanelRowsOf<T>;
  PacketOf<T> value[kTilePackets];
  KERNRIDGE_UNROLL
  for (int i = 0; i < kTilePackets; ++i)
    value[i] = load(panel + target * kHeight + i * kLanesOf<T>);
  for (Index k = first; k < end; ++k) {
    const PacketOf<T> factor = splat(weight(k));
    KERNRIDGE_UNROLL
    for (int i = 0; i < kTilePackets; ++i) {
      value[i] = pnmadd(load(panel + k * kHeight + i * kLanesOf<T>), factor, value[i]);
    }
  }
  const PacketOf<T> inverse = splat(1 / pivot);
  KERNRIDGE_UNROLL
  for (int i = 0; i < kTilePackets; ++i) {
    pstoreu(panel + target * kHeight + i * kLanesOf<T>, pmul(value[i], inverse));
  }
}

// x ← x·L⁻¹.
template <class T>
void back_substitute_rows(Panels<T> x, const LowerMatrix<T>& factor) {
  constexpr Index kHeight = kPanelRowsOf<T>;
  for (Index first = (x.cols - 1) / kHeight * kHeight; first >= 0; first -= kHeight) {
    const T* l = factor.rows_from(first).data;
    const Panels<T> block = x.col_range(first, kHeight);
    for (Index p = 0; p < x.count(); ++p) {
      for (Index j = block.cols - 1; j >= 0; --j) {
        const T* column = l + (first + j) * kHeight;
        eliminate(block.at(p), j, j + 1, block.cols, column[j], [&](Index k) { return column[k]; });
      }
    }
    multiply(x.col_range(0, first), Update::subtract, block, Operand<T>(l, 1, kHeight));
    checkpoint();
  }
}

template <class T>
void solve_many(const LowerMatrix<T>& factor, View b, Sweep sweep) {
  const Index n = factor.size();
  const Index group = std::min(4 * kBlockUnit, round_up(ceil_div(b.cols(), 4), kPanelRowsOf<T>));
  PerWorker<Buffer<T>> buffers;
  parallel_for(ceil_div(b.cols(), group), 2.0 * double(n) * double(b.size()), [&](Index task) {
    const Index first = task * group;
    const auto x = Panels<T>::in(buffers.get(), std::min(group, b.cols() - first), n);
    x.assign([&](Index i, Index j) { return b(j, first + i); });
    if (sweep != Sweep::backward) whiten_rows(x, factor);
    if (sweep != Sweep::forward) back_substitute_rows(x, factor);
    x.visit([&](Index i, Index j, T value) { b(j, first + i) = value; });
  });
}

template <class T>
void forward_within_tile(Panels<T> tile, T* x) {
  for (Index first = 0; first < tile.rows; first += tile.kHeight) {
    const Panels<T> panel = tile.row_range(first, tile.kHeight);
    multiply(as_column(x + first, panel.rows), Update::subtract, panel.col_range(0, first),
             Operand<T>(x, 1, 0));
    for (Index j = 0; j < panel.rows; ++j) {
      const T* column = panel.at(0, first + j);
      const T solved = x[first + j] /= column[j];
      for (Index i = j + 1; i < panel.rows; ++i) x[first + i] -= column[i] * solved;
    }
  }
}

template <class T>
void backward_within_tile(Panels<T> tile, T* x) {
  for (Index first = (tile.count() - 1) * tile.kHeight; first >= 0; first -= tile.kHeight) {
    const Panels<T> panel = tile.row_range(first, tile.kHeight);
    for (Index j = panel.rows - 1; j >= 0; --j) {
      const T* column = panel.at(0, first + j);
      T value = x[first + j];
      for (Index i = j + 1; i < panel.rows; ++i) value -= column[i] * x[first + i];
      x[first + j] = value / column[j];
    }
    add_transposed_product(x, T(-1), panel.col_range(0, first), x + first);
  }
}

// Bound by memory, so threads share the factor and not the columns: each task solves one tile's
// unknowns, and follows just behind the task before it.
template <class T>
void solve_few(const LowerMatrix<T>& factor, View b, Sweep sweep) {
  const Index n = factor.size(), tiles = factor.tiles(), size = factor.tile_size();
  const double flops = 10.0 * double(n) * double(b.size());
  Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> x(round_up(n, kPanelRowsOf<T>), b.cols());
  x.topRows(n) = b.cast<T>();
  x.bottomRows(x.rows() - n).setZero();
  if (sweep != Sweep::backward) {
    Milestone solved{0};
    parallel_for(tiles, flops, [&](Index i) {
      for (Index j = 0; j < i; ++j) {
        wait_until(solved, j + 1);
        const Panels<T> tile = factor.tile(i, j);
        for (Index t = 0; t < x.cols(); ++t) {
          multiply(as_column(&x(i * size, t), tile.rows), Update::subtract, tile,
                   Operand<T>(&x(j * size, t), 1, 0));
        }
      }
      for (Index t = 0; t < x.cols(); ++t) forward_within_tile(factor.tile(i, i), &x(i * size, t));
      solved = i + 1;
    });
    x.bottomRows(x.rows() - n).setZero();
  }
  if (sweep != Sweep::forward) {
    Milestone solved{0};
    parallel_for(tiles, flops, [&](Index task) {
      const Index j = tiles - 1 - task;
      for (Index i = tiles - 1; i > j; --i) {
        wait_until(solved, tiles - i);
        const Panels<T> tile = factor.tile(i, j);
        // A few panels at a time: the prefetcher follows only so many streams.
        for (Index first = 0; first < tile.rows; first += 2 * kBlockUnit) {
          for (Index t = 0; t < x.cols(); ++t) {
            add_transposed_product(&x(j * size, t), T(-1), tile.row_range(first, 2 * kBlockUnit),
                                   &x(i * size + first, t));
          }
        }
      }
      for (Index t = 0; t < x.cols(); ++t) backward_within_tile(factor.tile(j, j), &x(j * size, t));
      solved = task + 1;
    });
  }
  b = x.topRows(n).template cast<double>();
}

}  // namespace

template <class T>
void divide_by_tile(Panels<T> x, Panels<T> tile) {
  constexpr Index kHeight = kPanelRowsOf<T>;
  for (Index row = 0; row < x.rows; row += 2 * kBlockUnit) {
    const Panels<T> rows = x.row_range(row, 2 * kBlockUnit);
    for (Index first = 0; first < x.cols; first += kTileColumns) {
      const Panels<T> block = rows.col_range(first, kTileColumns);
      const T* l = &tile(first, 0);
      multiply(block, Update::subtract, rows.col_range(0, first), Operand<T>(l, kHeight, 1));
      for (Index j = 0; j < block.cols; ++j) {
        const auto weight = [&](Index k) { return l[(first + k) * kHeight + j]; };
        for (Index p = 0; p < rows.count(); ++p) eliminate(block.at(p), j, 0, j, weight(j), weight);
      }
    }
  }
}

template <class T>
void whiten_rows(Panels<T> x, const LowerMatrix<T>& factor, Index first_tile) {
  const Index size = factor.tile_size();
  for (Index j = first_tile; j < factor.tiles(); ++j) {
    const Panels<T> block = x.col_range((j - first_tile) * size, size);
    for (Index k = first_tile; k < j; ++k) {
      multiply(block, Update::subtract, x.col_range((k - first_tile) * size, size),
               Operand<T>::transpose_of(factor.tile(j, k)));
      checkpoint();
    }
    divide_by_tile(block, factor.tile(j, j));
  }
}

template <class T>
void solve_in_place(const LowerMatrix<T>& factor, View b, Sweep sweep) {
  if (b.size() == 0) return;
  if (b.cols() < kManyColumns) {
    solve_few(factor, b, sweep);
  } else {
    solve_many(factor, b, sweep);
  }
}

template void divide_by_tile(Panels<float>, Panels<float>);
template void divide_by_tile(Panels<double>, Panels<double>);
template void whiten_rows(Panels<float>, const LowerMatrix<float>&, Index);
template void whiten_rows(Panels<double>, const LowerMatrix<double>&, Index);
template void solve_in_place(const LowerMatrix<float>&, View, Sweep);
template void solve_in_place(const LowerMatrix<double>&, View, Sweep);

}  // namespace kernridge
