// A metric is the sum of each point's metric to the origin and a correction for each feature that
// the two share. The loaded rows are indexed by feature, so only shared features cost anything.
#include <bit>
#include <numeric>

#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/metric_block.hpp"
#include "kernridge/kernels/terms.hpp"

namespace kernridge {
namespace {

class SparseBlock final : public MetricBlock {
 public:
  using MetricBlock::MetricBlock;

  void load_rows(Index first, Index count) override {
    first_row_ = first;
    const Points& rows = rows_.points();
    const Index begin = rows.start(first), end = rows.start(first + count);
    mask_ = Index(std::bit_ceil(std::size_t(2 * (end - begin) + 1))) - 1;
    // A counting sort by bucket. Placing the entries moves each start down to its final slot.
    bucket_starts_.assign(mask_ + 3, 0);
    for (Index a = begin; a < end; ++a) ++bucket_starts_[(rows.features[a] & mask_) + 2];
    std::partial_sum(bucket_starts_.begin(), bucket_starts_.end(), bucket_starts_.begin());
    entries_.resize(end - begin);
    row_sizes_.resize(count);
    for (Index i = 0; i < count; ++i) {
      const double factor = normaliser(rows_, first + i);
      for (Index a = rows.start(first + i); a < rows.start(first + i + 1); ++a) {
        const Index feature = rows.features[a];
        entries_[bucket_starts_[(feature & mask_) + 1]++] = {feature, i, factor * rows.values[a]};
      }
      terms::with_sparse_term(metric_,
                              [&](auto term) { row_sizes_[i] = size(term, rows, first + i); });
    }
  }

  void fill(Index first_col, Panels<double> out) override {
    out.set_zero();
    terms::with_sparse_term(metric_, [&](auto term) {
      for (Index j = 0; j < out.cols; ++j) fill_column(term, first_col + j, out.col_range(j, 1));
    });
    checkpoint();
  }

 private:
  struct Entry {
    Index feature, row;
    double value;
  };

  double normaliser(const MetricColumns& points, Index i) const {
    return metric_.kind == MetricKind::cosine ? inverse_norm(points[i]) : 1;
  }

  // The metric between a point and the origin.
  template <class Term>
  double size(Term term, const Points& points, Index i) const {
    double total = 0;
    for (Index a = points.start(i); a < points.start(i + 1); ++a) {
      total = terms::add_one(term, total, points.values[a], 0, points.features[a]);
    }
    return total;
  }

  template <class Term>
  void fill_column(Term term, Index col, Panels<double> out) const {
    constexpr bool kIsDistance = !std::is_same_v<Term, terms::Product>;
    const Points& cols = cols_.points();
    const double factor = normaliser(cols_, col);
    for (Index b = cols.start(col); b < cols.start(col + 1); ++b) {
      const Index k = cols.features[b], bucket = k & mask_;
      const double z = factor * cols.values[b];
      for (Index e = bucket_starts_[bucket]; e < bucket_starts_[bucket + 1]; ++e) {
        const auto [feature, row, x] = entries_[e];
        if (feature != k) continue;
        double& sum = out(row, 0);
        sum = terms::add_one(term, sum, x, z, k);
        if constexpr (kIsDistance) {
          sum -= terms::add_one(term, terms::add_one(term, 0, x, 0, k), z, 0, k);
        }
      }
    }
    if constexpr (kIsDistance) {
      const double col_size = size(term, cols, col);
      out.visit([&](Index i, Index, double& value) {
        const double both = row_sizes_[i] + col_size;
        value += both;
        if (value > kTrustedShare * both) return;
        value = terms::sparse_pair(term, rows_.points(), first_row_ + i, cols, col);
      });
    }
  }

  Index first_row_ = 0, mask_ = 0;
  std::vector<Index> bucket_starts_;
  std::vector<Entry> entries_;
  std::vector<double> row_sizes_;
};

}  // namespace

std::unique_ptr<MetricBlock> sparse_block(const Metric& metric, const Points& rows,
                                          const Points& cols) {
  return std::make_unique<SparseBlock>(metric, rows, cols);
}

}  // namespace kernridge
