#include "kernridge/kernels/metric_block.hpp"

#include <numbers>

#include "kernridge/kernels/integer_block.hpp"

namespace kernridge {
namespace {

using namespace simd;

class PrecomputedBlock final : public MetricBlock {
 public:
  using MetricBlock::MetricBlock;
  void load_rows(Index first, Index) override { first_row_ = first; }
  void fill(Index first_col, Panels<double> out) override {
    const Points& rows = rows_.points();
    const double* corner = rows.row(first_row_) + first_col;
    out.assign([&](Index i, Index j) { return corner[i * rows.dimension + j]; });
  }

 private:
  Index first_row_ = 0;
};

// Turns another block's dot products into Tanimoto's ratio.
class TanimotoBlock final : public MetricBlock {
 public:
  TanimotoBlock(const Metric& metric, const Points& rows, const Points& cols)
      : MetricBlock(metric, rows, cols),
        dots_(rows.is_sparse() ? sparse_block(metric, rows, cols)
                               : direct_block(metric, rows, cols)) {}

  void load_rows(Index first, Index count) override {
    dots_->load_rows(first, count);
    rows_.focus(first, count);
    row_sizes_.assign(round_up(count, kPanelRows), 0.0);
    for (Index i = 0; i < count; ++i) row_sizes_[i] = rows_[first + i].squaredNorm();
  }

  void fill(Index first_col, Panels<double> out) override {
    dots_->fill(first_col, out);
    for (Index j = 0; j < out.cols; ++j) {
      cols_.focus(first_col + j, 1);
      const Packet col_size = splat(cols_[first_col + j].squaredNorm());
      for (Index i = 0; i < out.count() * kPanelRows; i += kLanes) {
        const Packet sizes = padd(load(&row_sizes_[i]), col_size);
        pstoreu(&out(i, j), tanimoto_of(load(&out(i, j)), sizes));
      }
    }
  }

 private:
  std::unique_ptr<MetricBlock> dots_;
  std::vector<double> row_sizes_;
};

// A wide rbf kernel is so flat near zero that the lost digits do not reach its value.
double harmless_size(const Kernel& kernel, Index metric) {
  double size = kInfinity;
  for (const Node& node : kernel.nodes()) {
    if (!node.is_profile() || node.argument != metric) continue;
    if (node.operation != Operation::exponential) return 0;
    size = std::min(size, 1 / kTrustedShare / std::numbers::e / node.parameters.gamma);
  }
  return size;
}

// Scaling a coordinate rounds it. Within a few length scales of the centre, that changes the kernel
// by no more than its own rounding does.
double scaling_reach(const Kernel& kernel, Index metric) {
  constexpr double kLengthScales = 4;
  double rate = 0;
  for (const Node& node : kernel.nodes()) {
    if (!node.is_profile() || node.argument != metric) continue;
    const int power = profile_loops(node.operation).gamma_power;
    if (power == 0) return 0;
    rate = std::max(rate, std::pow(node.parameters.gamma, power / 2.0));
  }
  return kLengthScales / rate;
}

std::unique_ptr<MetricBlock> metric_block(const Kernel& kernel, Index index, const Points& rows,
                                          const Points& cols) {
  const Metric& metric = kernel.metrics()[index];
  if (kernel.is_precomputed()) return std::make_unique<PrecomputedBlock>(metric, rows, cols);
  if (auto exact = integer_block(metric, rows, cols)) return exact;
  if (metric.kind == MetricKind::tanimoto)
    return std::make_unique<TanimotoBlock>(metric, rows, cols);
  if (rows.is_sparse()) return sparse_block(metric, rows, cols);
  if (metric.kind != MetricKind::squared_distance) return direct_block(metric, rows, cols);
  const Index width = metric.width(rows.dimension);
  const double harmless = harmless_size(kernel, index);
  // Close pairs must be computed twice under a rough profile, and are many where scales differ.
  const bool is_often_mended = harmless == 0 || !metric.scales.empty();
  if (width > kMostDirectFeatures * (is_often_mended ? 2 : 1)) {
    return expanded_block(metric, rows, cols, harmless);
  }
  // On fewer features the profile takes nearly all the time.
  const bool scales_first = !metric.scales.empty() && width > 3;
  return direct_block(metric, rows, cols, scales_first ? scaling_reach(kernel, index) : 0);
}

}  // namespace

double inverse_norm(Eigen::Map<const Vector> x) {
  double norm = x.norm();
  if (!(norm > 1e-140 && norm < 1e140)) norm = x.stableNorm();
  return norm > 0 ? 1 / norm : 0;
}

void MetricColumns::focus(Index first, Index count) {
  if (!points_.values.are_bytes()) return;
  const Bytes bytes = points_.values.packing()->bytes().columns(first_, width_);
  in_focus_.resize(std::max(std::ssize(in_focus_), points_.start(count)));
  for (Index i = 0; i < count; ++i) bytes.widen(first + i, &in_focus_[points_.start(i)]);
  focus_first_ = first, focus_end_ = first + count;
}

Eigen::ArrayXd robust_centre(MetricColumns columns) {
  const Index count = columns.points().count, size = std::min<Index>(15, count);
  Matrix sample(size, columns.width());
  for (Index i = 0; i < size; ++i) {
    columns.focus(i * count / size, 1);
    sample.row(i) = columns[i * count / size];
  }
  Eigen::ArrayXd centre = Eigen::ArrayXd::Zero(columns.width());
  for (Index k = 0; k < columns.width() && size > 0; ++k) {
    double* values = sample.col(k).data();
    std::nth_element(values, values + size / 2, values + size);
    centre[k] = values[size / 2];
  }
  return centre;
}

std::vector<std::unique_ptr<MetricBlock>> metric_blocks(const Kernel& kernel, const Points& rows,
                                                        const Points& cols,
                                                        const GroupedKernel* grouped) {
  kernel.check(rows, cols);
  std::vector<std::unique_ptr<MetricBlock>> blocks;
  for (Index m = 0; m < std::ssize(kernel.metrics()); ++m) {
    const bool is_read = !grouped || grouped->reads_metric[m];
    blocks.push_back(is_read ? metric_block(kernel, m, rows, cols) : nullptr);
  }
  if (!grouped) return blocks;
  for (const ColumnTerms& group : grouped->groups) {
    blocks.push_back(column_terms_block(group, rows, cols));
  }
  return blocks;
}

}  // namespace kernridge
