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
    const Index begin = rows_.start(first), end = rows_.start(first + count);
    mask_ = Index(std::bit_ceil(std::size_t(2 * (end - begin) + 1))) - 1;
    // A counting sort by bucket. Placing the entries moves each start down to its final slot.
    bucket_starts_.assign(mask_ + 3, 0);
    for (Index a = begin; a < end; ++a) ++bucket_starts_[(rows_.features[a] & mask_) + 2];
    std::partial_sum(bucket_starts_.begin(), bucket_starts_.end(), bucket_starts_.begin());
    entries_.resize(end - begin);
    row_sizes_.resize(count);
    for (Index i = 0; i < count; ++i) {
      const double factor = normaliser(rows_, first + i);
      for (Index a = rows_.start(first + i); a < rows_.start(first + i + 1); ++a) {
        const Index feature = rows_.features[a];
        entries_[bucket_starts_[(feature & mask_) + 1]++] = {feature, i, factor * rows_.values[a]};
      }
      terms::with_term(kernel_, [&](auto term) { row_sizes_[i] = size(term, rows_, first + i); });
    }
  }

  void fill(Index first_col, Panels<double> out) override {
    out.set_zero();
    terms::with_term(kernel_, [&](auto term) {
      for (Index j = 0; j < out.cols; ++j) fill_column(term, first_col + j, out.col_range(j, 1));
    });
    checkpoint();
  }

 private:
  struct Entry {
    Index feature, row;
    double value;
  };

  double normaliser(const Points& points, Index i) const {
    return kernel_.metric() == Metric::cosine ? inverse_norm(points, i) : 1;
  }

  // The metric between a point and the origin.
  template <class Term>
  double size(Term, const Points& points, Index i) const {
    double total = 0;
    for (Index a = points.start(i); a < points.start(i + 1); ++a) {
      total =
          terms::add_one<Term>(total, points.values[a], 0, kernel_.scales(), points.features[a]);
    }
    return total;
  }

  template <class Term>
  void fill_column(Term term, Index col, Panels<double> out) const {
    constexpr bool kIsDistance = !std::is_same_v<Term, terms::Product>;
    const double* scales = kernel_.scales();
    const double factor = normaliser(cols_, col);
    for (Index b = cols_.start(col); b < cols_.start(col + 1); ++b) {
      const Index k = cols_.features[b], bucket = k & mask_;
      const double z = factor * cols_.values[b];
      for (Index e = bucket_starts_[bucket]; e < bucket_starts_[bucket + 1]; ++e) {
        const auto [feature, row, x] = entries_[e];
        if (feature != k) continue;
        double& sum = out(row, 0);
        sum = terms::add_one<Term>(sum, x, z, scales, k);
        if constexpr (kIsDistance) {
          sum -= terms::add_one<Term>(terms::add_one<Term>(0, x, 0, scales, k), z, 0, scales, k);
        }
      }
    }
    if constexpr (kIsDistance) {
      const double col_size = size(term, cols_, col);
      out.visit([&](Index i, Index, double& value) {
        const double both = row_sizes_[i] + col_size;
        value += both;
        if (value > kTrustedShare * both) return;
        value = terms::sparse_pair<Term>(rows_, first_row_ + i, cols_, col, scales);
      });
    }
  }

  Index first_row_ = 0, mask_ = 0;
  std::vector<Index> bucket_starts_;
  std::vector<Entry> entries_;
  std::vector<double> row_sizes_;
};

}  // namespace

std::unique_ptr<MetricBlock> sparse_block(const Kernel& kernel, const Points& rows,
                                          const Points& cols) {
  return std::make_unique<SparseBlock>(kernel, rows, cols);
}

}  // namespace kernridge
