#include "kernridge/kernels/block_builder.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/finite.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/terms.hpp"

namespace kernridge {
namespace {

// Up to here direct differences are as fast as the expansion.
constexpr Index kMostDirectFeatures = 16;
constexpr Index kMostLoadedValues = Index{1} << 19;

class PrecomputedBlock final : public MetricBlock {
 public:
  using MetricBlock::MetricBlock;
  void load_rows(Index first, Index) override { first_row_ = first; }
  void fill(Index first_col, Panels<double> out) override {
    const double* corner = rows_.row(first_row_) + first_col;
    out.assign([&](Index i, Index j) { return corner[i * rows_.dimension + j]; });
  }

 private:
  Index first_row_ = 0;
};

std::unique_ptr<MetricBlock> metric_block(const Kernel& kernel, const Points& rows,
                                          const Points& cols) {
  kernel.check(rows, cols);
  if (kernel.metric() == Metric::precomputed) {
    return std::make_unique<PrecomputedBlock>(kernel, rows, cols);
  }
  if (rows.is_sparse()) return sparse_block(kernel, rows, cols);
  if (kernel.metric() == Metric::squared_distance && rows.dimension > kMostDirectFeatures) {
    return expanded_block(kernel, rows, cols);
  }
  return direct_block(kernel, rows, cols);
}

void apply_profile(const Kernel& kernel, double* values, Index count) {
  const Index padded = round_up(count, simd::kLanes);
  std::fill(values + count, values + padded, 0.0);
  kernel.family().value(kernel.parameters(), values, padded);
}

}  // namespace

BlockBuilder::BlockBuilder(const Kernel& kernel, const Points& rows, const Points& cols)
    : kernel_(kernel), metric_(metric_block(kernel, rows, cols)) {}

void BlockBuilder::load_rows(Index first, Index count) {
  if (first == first_row_ && count == row_count_) return;
  metric_->load_rows(first, count);
  first_row_ = first;
  row_count_ = count;
}

void BlockBuilder::fill(Index first_col, Panels<double> out, KernelFamily::Profile profile) {
  metric_->fill(first_col, out);
  const Index panel_size = kPanelRows * out.cols;
  if (out.stride == panel_size) {
    profile(kernel_.parameters(), out.data, panel_size * out.count());
  } else {
    for (Index p = 0; p < out.count(); ++p) profile(kernel_.parameters(), out.at(p), panel_size);
  }
  // Spare rows stand for the origin, where a kernel can be anything, even NaN.
  if (const Index used = out.rows % kPanelRows) {
    for (Index j = 0; j < out.cols; ++j) {
      std::fill_n(out.at(out.count() - 1, j) + used, kPanelRows - used, 0.0);
    }
  }
}

void BlockBuilder::fill(Index first_col, Panels<double> out) {
  fill(first_col, out, kernel_.family().value);
}

Panels<double> BlockBuilder::values(Index first_col, Index cols) {
  const auto out = Panels<double>::in(storage_, row_count_, cols);
  fill(first_col, out, kernel_.family().value);
  return out;
}

Panels<double> BlockBuilder::slopes(Index first_col, Index cols) {
  const auto out = Panels<double>::in(storage_, row_count_, cols);
  fill(first_col, out, kernel_.family().slope);
  return out;
}

BlockShape block_shape(const Points& rows, Index product_columns) {
  if (rows.is_sparse()) return {10 * kBlockUnit, 2 * kBlockUnit};
  if (rows.dimension <= kMostDirectFeatures && product_columns < 8) return {2 * kBlockUnit, 32};
  const Index units = std::clamp<Index>(kMostLoadedValues / rows.dimension / kBlockUnit, 1, 5);
  return {units * kBlockUnit, 4 * kBlockUnit};
}

void kernel_row(const Kernel& kernel, const Points& rows, Index row, const Points& cols,
                Index first_col, Index count, double* out) {
  const double* x = rows.row(row);
  const Index dimension = rows.dimension;
  if (kernel.metric() == Metric::precomputed) {
    std::copy_n(x + first_col, count, out);
    return;
  }
  Vector unit;
  if (kernel.metric() == Metric::cosine) {
    unit = Eigen::Map<const Vector>(x, dimension) * inverse_norm(rows, row);
    x = unit.data();
  }
  terms::with_term(kernel, [&](auto term) {
    const double *z = cols.row(first_col), *scales = kernel.scales();
    for (Index j = 0; j < count; ++j, z += dimension) {
      out[j] = terms::dense_pair<decltype(term)>(x, z, dimension, scales);
    }
  });
  if (kernel.metric() == Metric::cosine) {
    for (Index j = 0; j < count; ++j) out[j] *= inverse_norm(cols, first_col + j);
  }
  apply_profile(kernel, out, count);
}

Vector kernel_diagonal(const Kernel& kernel, const Points& points) {
  kernel.check(points, points);
  Vector diagonal = Vector::Zero(round_up(points.count, simd::kLanes));
  for (Index i = 0; i < points.count; ++i) {
    if (kernel.metric() == Metric::precomputed) {
      diagonal[i] = points.row(i)[i];
    } else if (kernel.metric() == Metric::cosine) {
      diagonal[i] = inverse_norm(points, i) > 0;
    } else if (kernel.metric() == Metric::dot) {
      diagonal[i] = Eigen::Map<const Vector>(points.row(i), points.stored(i)).squaredNorm();
    }
  }
  apply_profile(kernel, diagonal.data(), points.count);
  return diagonal.head(points.count);
}

void kernel_matrix(const Kernel& kernel, const Points& rows, const Points& cols, View out) {
  // Panels run down columns, so a row-major result is filled as its transpose.
  if (out.rowStride() != 1 && out.colStride() == 1 && kernel.metric() != Metric::precomputed) {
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
