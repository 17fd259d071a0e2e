#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/metric_block.hpp"
#include "kernridge/kernels/terms.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

using namespace simd;
using Row = Eigen::Map<const Eigen::ArrayXd>;

// Not a power of two, so that neighbouring points fall in different cache sets.
constexpr Index kFeatureBlock = 248;

class ExpandedBlock final : public MetricBlock {
 public:
  ExpandedBlock(const Metric& metric, const Points& rows, const Points& cols, double harmless_size)
      : MetricBlock(metric, rows, cols),
        centre_(robust_centre(cols_)),
        scales_(Eigen::ArrayXd::Ones(cols_.width())),
        harmless_size_(harmless_size) {
    if (!metric.scales.empty()) scales_ = Row(metric.scales.data(), cols_.width());
  }

  void load_rows(Index first, Index count) override {
    first_row_ = first;
    rows_.focus(first, count);
    loaded_ = Panels<double>::in(row_storage_, count, rows_.width());
    const Index step = rows_.points().dimension;
    const double* values = rows_.row(first);
    loaded_.assign(
        [&](Index i, Index k) { return (values[i * step + k] - centre_[k]) * scales_[k]; });
    row_sizes_.setZero(round_up(count, kPanelRows));
    for (Index i = 0; i < count; ++i) {
      row_sizes_[i] = ((rows_[first + i].array() - centre_) * scales_).square().sum();
    }
  }

  void fill(Index first_col, Panels<double> out) override {
    cols_.focus(first_col, out.cols);
    double* centred = col_storage_.reserve(out.cols * kFeatureBlock);
    col_sizes_.setZero(out.cols);
    for (Index k = 0; k < loaded_.cols; k += kFeatureBlock) {
      const Index depth = std::min(kFeatureBlock, loaded_.cols - k);
      for (Index j = 0; j < out.cols; ++j) {
        // Each point's run is too short for the processor to fetch ahead by itself.
        const double* later = cols_.row(first_col + std::min(j + 2, out.cols - 1)) + k;
        for (Index i = 0; i < depth; i += 8) prefetch(later + i);
        Eigen::Map<Eigen::ArrayXd> z(centred + j * kFeatureBlock, depth);
        z = (Row(cols_.row(first_col + j) + k, depth) - centre_.segment(k, depth)) *
            scales_.segment(k, depth);
        col_sizes_[j] += z.square().sum();
      }
      multiply(out, k == 0 ? Update::assign : Update::add, loaded_.col_range(k, depth),
               Operand<double>(centred, 1, kFeatureBlock));
    }
    for (Index p = 0; p < out.count(); ++p) to_distances(p, first_col, out);
    checkpoint();
  }

 private:
  // Even where cancellation is harmless, equal points must be exactly zero apart.
  static constexpr double kEqualShare = 0x1p-30;
  // Above this size a dot product may have overflowed.
  static constexpr double kLargestSize = 1e300;

  // Turns one panel from dot products into distances.
  void to_distances(Index panel, Index first_col, Panels<double> out) const {
    const auto own_sizes = row_sizes_.segment<kPanelRows>(panel * kPanelRows);
    const double largest = own_sizes.maxCoeff(), harmless = harmless_size_;
    Packet sizes[kTilePackets];
    for (int i = 0; i < kTilePackets; ++i) sizes[i] = load(own_sizes.data() + i * kLanes);
    const double* col_sizes = col_sizes_.data();
    for (Index j = 0; j < out.cols; ++j) {
      double* values = out.at(panel, j);
      const double col_size = col_sizes[j], bound = largest + col_size;
      const Packet share = splat(bound < harmless ? kEqualShare : kTrustedShare);
      Packet margin = splat(1.0);
      KERNRIDGE_UNROLL
      for (int i = 0; i < kTilePackets; ++i) {
        const Packet size = padd(sizes[i], splat(col_size));
        const Packet distance = pnmadd(splat(2.0), load(values + i * kLanes), size);
        pstoreu(values + i * kLanes, distance);
        margin = pmin(margin, pnmadd(share, size, distance));
      }
      if (!(bound < kLargestSize) || predux_any(pcmp_lt(margin, splat(0.0)))) {
        mend(panel * kPanelRows, first_col + j, col_size, values);
      }
    }
  }

  // Computes again those distances in one column of a panel that cannot be trusted.
  EIGEN_DONT_INLINE void mend(Index first_row, Index col, double col_size, double* values) const {
    for (Index i = 0; i < kPanelRows; i += kLanes) {
      const Packet size = padd(load(&row_sizes_[first_row + i]), splat(col_size));
      const Packet share =
          pselect(pcmp_lt(size, splat(harmless_size_)), splat(kEqualShare), splat(kTrustedShare));
      const Packet distance = load(values + i),
                   doubtful = pcmp_lt_or_nan(distance, pmul(share, size));
      if (!predux_any(doubtful)) continue;
      pstoreu(values + i, pselect(doubtful, splat(-1.0), distance));
      for (Index lane = i; lane < i + kLanes; ++lane) {
        if (values[lane] < 0) values[lane] = recompute(first_row + lane, col);
      }
    }
  }

  double recompute(Index row, Index col) const {
    if (row >= loaded_.rows) return 0;
    return terms::dense_pair(terms::SquaredDifference<true>{{scales_.data()}},
                             rows_.row(first_row_ + row), cols_.row(col), rows_.width());
  }

  Eigen::ArrayXd centre_, scales_, row_sizes_, col_sizes_;
  double harmless_size_;
  Index first_row_ = 0;
  Buffer<double> row_storage_, col_storage_;
  Panels<double> loaded_;
};

}  // namespace

std::unique_ptr<MetricBlock> expanded_block(const Metric& metric, const Points& rows,
                                            const Points& cols, double harmless_size) {
  return std::make_unique<ExpandedBlock>(metric, rows, cols, harmless_size);
}

}  // namespace kernridge
