#include "kernridge/low_rank/thin_factor.hpp"

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"
#include "kernridge/tiles/precision.hpp"
#include "kernridge/tiles/transposed_product.hpp"

namespace kernridge::thin {
namespace {

constexpr Index kRows = 5 * kBlockUnit;

template <class T>
Index columns_in(const BlocksOf<T>& blocks) {
  Index count = 0;
  for (const Panels<T>& block : blocks) count += block.cols;
  return count;
}

// rows -= (the blocks' rows from `first` on)·earlierᵀ.
template <class T>
void subtract_earlier(Panels<T> rows, const BlocksOf<T>& blocks, Index first, Panels<T> earlier) {
  Index col = 0;
  for (const Panels<T>& block : blocks) {
    multiply(rows, Update::subtract, block.row_range(first, rows.rows),
             Operand<T>::transpose_of(earlier.col_range(col, block.cols)));
    col += block.cols;
  }
}

// Writes the transpose of diag(scales)·block into the rows of `out` from `row` on.
template <class From, class To>
void write_transposed(Panels<From> block, const double* scales, Index row, Panels<To> out) {
  for (Index p = 0; p < block.count(); ++p, scales += block.kHeight) {
    const Index height = block.rows_in(p);
    for (Index j = 0; j < block.cols; ++j) {
      const From* from = block.at(p, j);
      To* to = &out(row + j, p * block.kHeight);
      for (Index i = 0; i < height; ++i) to[i * out.kHeight] = To(from[i] * scales[i]);
    }
  }
}

template <class T>
LowerMatrix<T> gram_in(const Factor& f, const Vector& scales, double diagonal) {
  const Index n = scales.size(), rank = rank_of(f), leading = std::ssize(f.leading);
  std::vector<Index> starts{0};
  for (const auto& block : f.leading) starts.push_back(starts.back() + block.cols);
  for (const auto& block : f.trailing) starts.push_back(starts.back() + block.cols);
  LowerMatrix<T> sum = scaled_identity<T>(rank, diagonal);
  Buffer<T> storage;
  const auto transposed = Panels<T>::in(storage, rank, kRows);
  transposed.set_zero();
  Stage stage("preparing the preconditioner", double(n));
  for (Index first = 0; first < n; first += kRows) {
    parallel_for(std::ssize(starts) - 1, 40.0 * kRows * double(rank), [&](Index b) {
      const auto write = [&](auto block) {
        write_transposed(block.row_range(first, kRows), &scales[first], starts[b], transposed);
      };
      b < leading ? write(f.leading[b]) : write(f.trailing[b - leading]);
    });
    add_outer_product(sum, transposed.col_range(0, n - first));
    stage.advance(kRows);
  }
  return sum;
}

template <class T>
Matrix transposed_product(const BlocksOf<T>& blocks, ConstView x) {
  constexpr Index kParts = 16, kStrip = 8 * kPanelRowsOf<T>;
  const Index n = x.rows(), t = x.cols(), rank = columns_in(blocks);
  const Index span = round_up(ceil_div(n, kParts), kStrip), parts = ceil_div(n, span);
  const ScaledColumns<T> padded(x);
  typename ScaledColumns<T>::Values sums(rank, t * parts);
  sums.setZero();
  parallel_for(parts, 40 * double(x.size() * rank), [&](Index part) {
    Index col = 0;
    for (const Panels<T>& block : blocks) {
      for (Index row = part * span; row < std::min(n, (part + 1) * span); row += kStrip) {
        add_transposed_product(&sums(col, part * t), T(1), block.row_range(row, kStrip),
                               &padded.values(row, 0), {t, padded.values.rows(), rank});
      }
      col += block.cols;
      checkpoint();
    }
  });
  Matrix total = Matrix::Zero(rank, t);
  for (Index j = 0; j < sums.cols(); ++j) {
    for (Index i = 0; i < rank; ++i) total(i, j % t) += padded.units[j % t] * sums(i, j);
  }
  return total;
}

template <class T>
void subtract_blocks(const BlocksOf<T>& blocks, ConstView w, Matrix& x) {
  if (blocks.empty()) return;
  const ScaledColumns<T> weights(w);
  PerWorker<Buffer<T>> buffers;
  parallel_for(ceil_div(x.rows(), kRows), 40 * double(x.size() * w.rows()), [&](Index task) {
    const Index first = task * kRows;
    const auto sum = Panels<T>::in(buffers.get(), std::min(kRows, x.rows() - first), x.cols());
    sum.set_zero();
    Index col = 0;
    for (const Panels<T>& block : blocks) {
      multiply(sum, Update::add, block.row_range(first, kRows),
               Operand<T>::of(weights.values.middleRows(col, block.cols)));
      col += block.cols;
    }
    sum.visit([&](Index i, Index j, T value) { x(first + i, j) -= weights.units[j] * value; });
  });
}

}  // namespace

Index rank_of(const Factor& f) { return columns_in(f.leading) + columns_in(f.trailing); }

template <class T>
void fill_next_columns(const Kernel& kernel, const Points& points, const Factor& f,
                       const Pivots& pivots, Panels<T> fresh, Vector& leftover) {
  const Index n = points.count, width = pivots.points.count;
  Buffer<T> tile_storage;
  const auto tile = Panels<T>::in(tile_storage, width, width);
  tile.assign([&](Index i, Index j) { return pivots.triangle(i, j); });
  Buffer<float> trailing_storage;
  const auto trailing = Panels<float>::in(trailing_storage, width, columns_in(f.trailing));
  copy_panels(pivots.earlier.col_range(columns_in(f.leading), trailing.cols), trailing);

  constexpr Index kTaskRows = 16 / sizeof(T) * kBlockUnit;
  const double flops =
      double(n * width) * (kernel.flops_per_entry(points) + double(2 * rank_of(f) + width));
  PerWorker<BlockBuilder> builders;
  parallel_for(ceil_div(n, kTaskRows), flops, [&](Index task) {
    const Index first = task * kTaskRows;
    const Panels<T> rows = fresh.row_range(first, kTaskRows);
    BlockBuilder& builder = builders.get(kernel, points, pivots.points);
    builder.load_rows(first, rows.rows);
    const Panels<double> values = builder.values(0, width);
    require_finite(values);
    subtract_earlier(values, f.leading, first, pivots.earlier);
    copy_panels(values, rows);
    if constexpr (std::is_same_v<T, float>) subtract_earlier(rows, f.trailing, first, trailing);
    divide_by_tile(rows, tile);
    double* own = &leftover[first];
    rows.visit([&](Index i, Index, double value) { own[i] -= value * value; });
  });
}

template void fill_next_columns(const Kernel&, const Points&, const Factor&, const Pivots&,
                                Panels<float>, Vector&);
template void fill_next_columns(const Kernel&, const Points&, const Factor&, const Pivots&,
                                Panels<double>, Vector&);

LowerMatrix<double> gram(const Factor& f, const Vector& scales, double diagonal) {
  LowerMatrix<double> leading = gram_in<double>(f.leading, scales, diagonal);
  if (f.trailing.empty()) return leading;
  const LowerMatrix<float> rough = gram_in<float>(f, scales, diagonal);
  LowerMatrix<double> sum(rough.size());
  parallel_for(sum.tiles(), 20 * double(sum.size() * sum.size()), [&](Index i) {
    sum.tile_row(i).assign(
        [&, from = rough.tile_row(i)](Index row, Index col) { return from(row, col); });
  });
  for (Index i = 0; i < leading.size(); ++i) {
    for (Index j = 0; j <= i; ++j) sum(i, j) = leading(i, j);
  }
  return sum;
}

Matrix transposed_times(const Factor& f, const Matrix& x) {
  Matrix product(rank_of(f), x.cols());
  const Index leading = columns_in(f.leading), trailing = columns_in(f.trailing);
  if (leading > 0) product.topRows(leading) = transposed_product(f.leading, view(x));
  if (trailing > 0) product.bottomRows(trailing) = transposed_product(f.trailing, view(x));
  return product;
}

void subtract_product(const Factor& f, const Matrix& w, Matrix& x) {
  subtract_blocks(f.leading, view(w.topRows(columns_in(f.leading))), x);
  subtract_blocks(f.trailing, view(w.bottomRows(columns_in(f.trailing))), x);
}

}  // namespace kernridge::thin
