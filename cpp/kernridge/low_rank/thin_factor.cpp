#include "kernridge/low_rank/thin_factor.hpp"

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge::thin {
namespace {

constexpr Index kRows = 5 * kBlockUnit;

// Writes block b's part of the transpose of rows [first, first + kRows) of diag(scales)·F.
void transpose_rows(const Blocks& f, Index b, Index first, const Vector& scales,
                    Panels<double> out) {
  Index col = 0;
  for (Index earlier = 0; earlier < b; ++earlier) col += f[earlier].cols;
  for (Index j = 0; j < f[b].cols; ++j) {
    double* to = &out(col + j, 0);
    f[b].row_range(first, kRows).col_range(j, 1).visit([&](Index i, Index, double value) {
      to[i * kPanelRows] = value * scales[first + i];
    });
  }
}

}  // namespace

Index rank_of(const Blocks& f) {
  Index rank = 0;
  for (const Panels<double>& block : f) rank += block.cols;
  return rank;
}

void fill_next_columns(const Kernel& kernel, const Points& points, const Blocks& f,
                       const Pivots& pivots, Panels<double> fresh, Vector& leftover) {
  const Index n = points.count, width = pivots.points.count;
  Buffer<double> tile_storage;
  const auto tile = Panels<double>::in(tile_storage, width, width);
  tile.assign([&](Index i, Index j) { return pivots.triangle(i, j); });

  constexpr Index kTaskRows = 2 * kBlockUnit;
  const double flops =
      double(n * width) * (kernel.flops_per_entry(points) + double(2 * rank_of(f) + width));
  PerWorker<BlockBuilder> builders;
  parallel_for(ceil_div(n, kTaskRows), flops, [&](Index task) {
    const Index first = task * kTaskRows;
    const Panels<double> rows = fresh.row_range(first, kTaskRows);
    BlockBuilder& builder = builders.get(kernel, points, pivots.points);
    builder.load_rows(first, rows.rows);
    builder.fill(0, rows);
    require_finite(rows);
    Index col = 0;
    for (const Panels<double>& block : f) {
      multiply(rows, Update::subtract, block.row_range(first, kTaskRows),
               Operand<double>::transpose_of(pivots.earlier.col_range(col, block.cols)));
      col += block.cols;
    }
    divide_by_tile(rows, tile);
    double* own = &leftover[first];
    rows.visit([&](Index i, Index, double value) { own[i] -= value * value; });
  });
}

LowerMatrix<double> gram(const Blocks& f, const Vector& scales, double diagonal) {
  const Index n = scales.size(), rank = rank_of(f);
  LowerMatrix<double> sum = scaled_identity(rank, diagonal);
  Buffer<double> storage;
  const auto transposed = Panels<double>::in(storage, rank, kRows);
  transposed.set_zero();
  Stage stage("preparing the preconditioner", double(n));
  for (Index first = 0; first < n; first += kRows) {
    parallel_for(std::ssize(f), 40.0 * kRows * double(rank),
                 [&](Index b) { transpose_rows(f, b, first, scales, transposed); });
    add_outer_product(sum, transposed.col_range(0, n - first));
    stage.advance(kRows);
  }
  return sum;
}

Matrix transposed_times(const Blocks& f, const Matrix& x) {
  constexpr Index kParts = 16, kStrip = 2 * kBlockUnit;
  const Index n = x.rows(), t = x.cols(), rank = rank_of(f);
  const Index span = round_up(ceil_div(n, kParts), kStrip);
  Matrix padded = Matrix::Zero(round_up(n, kPanelRows), t);
  padded.topRows(n) = x;
  std::vector<Matrix> parts(ceil_div(n, span), Matrix::Zero(rank, t));
  parallel_for(std::ssize(parts), 40 * double(padded.size() * rank), [&](Index part) {
    Index col = 0;
    for (const Panels<double>& block : f) {
      for (Index row = part * span; row < std::min(n, (part + 1) * span); row += kStrip) {
        for (Index j = 0; j < t; ++j) {
          add_transposed_product(&parts[part](col, j), 1.0, block.row_range(row, kStrip),
                                 &padded(row, j));
        }
      }
      col += block.cols;
      checkpoint();
    }
  });
  for (Index part = 1; part < std::ssize(parts); ++part) parts[0] += parts[part];
  return parts[0];
}

void subtract_product(const Blocks& f, const Matrix& w, Matrix& x) {
  PerWorker<Buffer<double>> buffers;
  parallel_for(ceil_div(x.rows(), kRows), 40 * double(x.size() * w.rows()), [&](Index task) {
    const Index first = task * kRows;
    const auto sum = Panels<double>::in(buffers.get(), std::min(kRows, x.rows() - first), x.cols());
    sum.set_zero();
    Index col = 0;
    for (const Panels<double>& block : f) {
      multiply(sum, Update::add, block.row_range(first, kRows),
               Operand<double>::of(w.middleRows(col, block.cols)));
      col += block.cols;
    }
    sum.visit([&](Index i, Index j, double value) { x(first + i, j) -= value; });
  });
}

}  // namespace kernridge::thin
