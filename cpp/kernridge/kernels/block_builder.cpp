#include "kernridge/kernels/block_builder.hpp"

#include <algorithm>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/finite.hpp"
#include "kernridge/base/huge_pages.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/terms.hpp"

namespace kernridge {
namespace {

constexpr Index kMostLoadedValues = Index{1} << 19;

// An expression passes over its blocks many times, so it takes them in strips of about this many
// entries, which stay in the first cache level. Each strip reads all the loaded rows again, which
// is cheap only while they are narrow enough to stay in the second.
constexpr Index kStripEntries = 1536, kMostStripFeatures = 256;

// So many points stay in the cache, and share the work that is done on the point they meet.
constexpr Index kWidenedAtOnce = 8;

// With one column, packets run across the points. `out` has room for a whole number of them.
template <class Term>
void one_column_row(Term term, double x, const double* z, Index step, Index count, double* out) {
  using namespace simd;
  for (Index j = 0; j < count; ++j) out[j] = z[j * step];
  std::fill(out + count, out + round_up(count, kLanes), x);
  const auto first = [](const double* array) { return splat(*array); };
  for (Index j = 0; j < count; j += kLanes) {
    pstoreu(out + j, term.add(splat(0.0), splat(x), load(out + j), first));
  }
}

// The metric between one dense point and `count` others.
void metric_row(const Metric& metric, Eigen::Map<const Vector> point, const MetricColumns& cols,
                Index first_col, Index count, double* out) {
  const double* x = point.data();
  Vector direction;
  if (metric.kind == MetricKind::cosine) {
    direction = point * inverse_norm(point);
    x = direction.data();
  }
  terms::with_term(metric, [&](auto term) {
    const Index width = cols.width(), step = cols.points().dimension;
    const double* z = cols.row(first_col);
    if (width == 1) return one_column_row(term, *x, z, step, count, out);
    for (Index j = 0; j < count; ++j, z += step) out[j] = terms::dense_pair(term, x, z, width);
  });
  if (metric.kind == MetricKind::cosine) {
    for (Index j = 0; j < count; ++j) out[j] *= inverse_norm(cols[first_col + j]);
  } else if (metric.kind == MetricKind::tanimoto) {
    const double size = point.squaredNorm();
    for (Index j = 0; j < count; ++j) {
      out[j] = tanimoto_of(out[j], size + cols[first_col + j].squaredNorm());
    }
  }
}

double metric_with_itself(const Metric& metric, const Points& points, Index i) {
  switch (metric.kind) {
    case MetricKind::precomputed:
      return points.row(i)[i];
    case MetricKind::dot:
    case MetricKind::cosine: {
      const bool is_dot = metric.kind == MetricKind::dot;
      if (const auto* packed =
              points.values.are_bytes() ? packed_columns(metric, points) : nullptr) {
        return is_dot ? packed->squares[i] : packed->squares[i] > 0;
      }
      MetricColumns columns(metric, points);
      columns.focus(i, 1);
      return is_dot ? columns[i].squaredNorm() : inverse_norm(columns[i]) > 0;
    }
    case MetricKind::tanimoto:
      return 1;
    default:
      return 0;
  }
}

bool is_float_table(const Points& points) {
  return !points.is_sparse() && !points.values.are_bytes();
}

}  // namespace

BlockBuilder::BlockBuilder(const Kernel& kernel, const Points& rows, const Points& cols)
    : grouped_(is_float_table(rows) && is_float_table(cols) ? kernel.grouped() : nullptr),
      program_(grouped_ ? grouped_->program : kernel.program()),
      metrics_(metric_blocks(kernel, rows, cols, grouped_)),
      cuts_strips_(program_.scratch_blocks() > 0 && !rows.is_sparse() &&
                   rows.dimension <= kMostStripFeatures) {}

void BlockBuilder::load_rows(Index first, Index count) {
  if (first == first_row_ && count == row_count_) return;
  for (const auto& metric : metrics_) {
    if (metric) metric->load_rows(first, count);
  }
  first_row_ = first;
  row_count_ = count;
}

void BlockBuilder::fill(Index first_col, Panels<double> out) {
  const Index width =
      cuts_strips_ ? round_up(ceil_div(kStripEntries, std::max(out.rows, kPanelRows)), kTileColumns)
                   : out.cols;
  for (Index col = 0; col < out.cols; col += width) {
    const Panels<double> strip = out.col_range(col, width);
    program_.run(strip.count(), kPanelRows * strip.cols, strip.data, strip.stride, scratch_,
                 [&](Index metric, double* values, Index stride) {
                   metrics_[metric]->fill(first_col + col,
                                          {values, strip.rows, strip.cols, stride});
                 });
  }
  // Spare rows stand for the origin, where a kernel can be anything, even NaN.
  if (const Index used = out.rows % kPanelRows) {
    for (Index j = 0; j < out.cols; ++j) {
      std::fill_n(out.at(out.count() - 1, j) + used, kPanelRows - used, 0.0);
    }
  }
}

Panels<double> BlockBuilder::values(Index first_col, Index cols) {
  const auto out = Panels<double>::in(storage_, row_count_, cols);
  fill(first_col, out);
  return out;
}

BlockShape block_shape(const Points& rows, Index product_columns) {
  if (rows.is_sparse()) return {10 * kBlockUnit, 2 * kBlockUnit};
  if (rows.dimension <= kMostDirectFeatures && product_columns < 8)
    return {2 * kBlockUnit, kBlockUnit / 2};
  const Index values = rows.values.are_bytes() ? ceil_div(rows.dimension, 8) : rows.dimension;
  const Index units = std::clamp<Index>(kMostLoadedValues / values / kBlockUnit, 1, 5);
  return {units * kBlockUnit, 4 * kBlockUnit};
}

void kernel_row(const Kernel& kernel, const Points& rows, Index row, const Points& cols,
                Index first_col, Index count, double* out) {
  Buffer<double> scratch;
  kernel.program().run(count, out, scratch, [&](Index index, double* values) {
    const Metric& metric = kernel.metrics()[index];
    if (kernel.is_precomputed()) {
      std::copy_n(rows.row(row) + first_col, count, values);
      return;
    }
    MetricColumns x(metric, rows), z(metric, cols);
    x.focus(row, 1);
    const Index run = cols.values.are_bytes() ? kWidenedAtOnce : count;
    for (Index j = 0; j < count; j += run) {
      z.focus(first_col + j, std::min(run, count - j));
      metric_row(metric, x[row], z, first_col + j, std::min(run, count - j), values + j);
    }
  });
}

Vector kernel_diagonal(const Kernel& kernel, const Points& points) {
  kernel.check(points, points);
  // Every point is at no distance from itself.
  if (points.count > 1 && std::ranges::all_of(kernel.metrics(), &Metric::is_distance)) {
    Points first = points;
    first.count = 1;
    Vector diagonal = on_huge_pages<Vector>(points.count);
    diagonal.setConstant(kernel_diagonal(kernel, first)[0]);
    return diagonal;
  }
  constexpr Index kRun = 1024;
  Vector diagonal(round_up(points.count, simd::kLanes));
  Buffer<double> scratch;
  for (Index first = 0; first < points.count; first += kRun) {
    const Index count = std::min(kRun, points.count - first);
    kernel.program().run(count, &diagonal[first], scratch, [&](Index metric, double* values) {
      for (Index i = 0; i < count; ++i) {
        values[i] = metric_with_itself(kernel.metrics()[metric], points, first + i);
      }
    });
  }
  return diagonal.head(points.count);
}

void kernel_matrix(const Kernel& kernel, const Points& rows, const Points& cols, View out) {
  // Panels run down columns, so a row-major result is filled as its transpose.
  if (out.rowStride() != 1 && out.colStride() == 1 && !kernel.is_precomputed()) {
    return kernel_matrix(kernel, cols, rows, writable(out.transpose()));
  }
  const BlockShape shape = block_shape(rows, kBlockUnit);
  const Index across = ceil_div(cols.count, shape.cols);
  PerWorker<BlockBuilder> builders;
  const double flops = double(out.size()) * (kernel.flops_per_entry(rows) + 40);
  parallel_for(ceil_div(rows.count, shape.rows) * across, flops, [&](Index task) {
    const Index row = task / across * shape.rows, col = task % across * shape.cols;
    BlockBuilder& builder = builders.get(kernel, rows, cols);
    builder.load_rows(row, std::min(shape.rows, rows.count - row));
    const Panels<double> block = builder.values(col, std::min(shape.cols, cols.count - col));
    require_finite(block);
    for (Index j = 0; j < block.cols; ++j) {
      block.col_range(j, 1).visit([&](Index i, Index, double k) { out(row + i, col + j) = k; });
    }
  });
}

void require_finite(Panels<double> block) {
  for (Index p = 0; p < block.count(); ++p) {
    if (!all_finite(block.at(p), kPanelRows * block.cols)) throw kernel_overflow();
  }
}

}  // namespace kernridge
