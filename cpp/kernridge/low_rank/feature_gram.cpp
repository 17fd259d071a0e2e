#include "kernridge/low_rank/feature_gram.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

using Run = Eigen::Array<double, kPanelRows, 1>;

// Each row goes into this many rows of the sketch, so that two rare rows never cancel each other.
constexpr Index kCopies = 4;
// A row's copies fall within one group of this many rows of the sketch, which is chosen at random.
// Rows are mixed group by group, so that their destinations stay in the first cache level.
constexpr Index kGroup = 128;

struct Destination {
  Index column;
  double factor;
};

// Adds each column of the block into its destinations' columns of the sketch.
void scatter(Panels<double> block, const Destination* destinations, Panels<double> sketch) {
  for (Index p = 0; p < block.count(); ++p) {
    for (Index j = 0; j < block.cols; ++j) {
      const Run column = Run::Map(block.at(p, j));
      for (Index copy = 0; copy < kCopies; ++copy) {
        const auto [to, factor] = destinations[j * kCopies + copy];
        Run::Map(sketch.at(p, to)) += factor * column;
      }
    }
  }
}

}  // namespace

FeatureGram::FeatureGram(const Kernel& kernel, const Points& centres,
                         const LowerMatrix<double>* factor, Index extra, Index sketch_rows)
    : kernel_(kernel),
      own_centres_(centres),
      centres_(own_centres_.points()),
      factor_(factor),
      gram_(scaled_identity(centres.count + extra, 0)),
      sketch_(Panels<double>::in(sketch_storage_, centres.count, round_up(sketch_rows, kGroup))),
      extra_sketch_(Panels<double>::in(extra_storage_, extra, sketch_.cols)) {
  require(!factor || factor->size() == centres.count, "the factor does not match the centres");
}

void FeatureGram::clear_sketch() {
  parallel_for(sketch_.count(), 40.0 * double(sketch_.rows * sketch_.cols),
               [&](Index p) { sketch_.row_range(p * kPanelRows, kPanelRows).set_zero(); });
  extra_sketch_.set_zero();
}

template <class Fetch>
void FeatureGram::add_rows(Index count, const Fetch& fetch) {
  constexpr Index kBlock = 2 * kBlockUnit;
  const Index m = centres_.count, chunk = kBlock * std::max(10, 2 * max_threads());
  Buffer<double> storage;
  const auto transposed = Panels<double>::in(storage, size(), std::min(chunk, count));
  transposed.row_range((transposed.count() - 1) * kPanelRows, kPanelRows).set_zero();
  PerWorker<Buffer<double>> buffers;
  Stage stage("summing rows", double(count));
  for (Index start = 0; start < count; start += chunk) {
    const Index taken = std::min(chunk, count - start);
    parallel_for(ceil_div(taken, kBlock), double(taken * m) * double(m + 100), [&](Index task) {
      const Index first = task * kBlock;
      const auto block = Panels<double>::in(buffers.get(), std::min(kBlock, taken - first), size());
      fetch(start + first, block);
      if (factor_) whiten_rows(block.col_range(0, m), *factor_);
      for (Index p = 0; p < block.count(); ++p) {
        for (Index j = 0; j < block.cols; ++j) {
          double* to = &transposed(j, first + p * kPanelRows);
          for (Index i = 0; i < block.rows_in(p); ++i) to[i * kPanelRows] = block.at(p, j)[i];
        }
      }
    });
    // A fixed depth, so that the order of the sum does not depend on the number of threads.
    for (Index k = 0; k < taken; k += 2 * kBlock) {
      add_outer_product(gram_, transposed.col_range(k, std::min(2 * kBlock, taken - k)));
    }
    stage.advance(double(taken));
  }
}

void FeatureGram::add(const Points& rows, ConstView extra, const Vector& weights) {
  const Index m = centres_.count;
  require(extra.rows() == rows.count && extra.cols() == size() - m && weights.size() == rows.count,
          "the extra values and weights do not match the rows");
  Vector roots = Vector::Zero(round_up(rows.count, kPanelRows));
  roots.head(rows.count) = weights.cwiseSqrt();
  if (sketch_.cols > 0) return add_to_sketch(rows, extra, roots);
  PerWorker<BlockBuilder> builders;
  add_rows(rows.count, [&](Index first, Panels<double> block) {
    BlockBuilder& builder = builders.get(kernel_, rows, centres_);
    builder.load_rows(first, block.rows);
    const Index width = block_shape(rows).cols;
    for (Index col = 0; col < m; col += width) {
      builder.fill(col, block.col_range(col, std::min(width, m - col)));
    }
    block.col_range(m, extra.cols()).assign([&](Index i, Index j) { return extra(first + i, j); });
    require_finite(block);
    for (Index p = 0; p < block.count(); ++p) {
      const Run scales = Run::Map(&roots[first + p * kPanelRows]);
      for (Index j = 0; j < block.cols; ++j) Run::Map(block.at(p, j)) *= scales;
    }
  });
}

void FeatureGram::add_to_sketch(const Points& given, ConstView extra, const Vector& roots) {
  if (std::exchange(sketch_is_empty_, false)) clear_sketch();
  std::vector<Index> groups(given.count), order = every(given.count);
  for (Index& group : groups) group = Index(random_() % std::uint64_t(sketch_.cols / kGroup));
  std::ranges::stable_sort(order, {}, [&](Index row) { return groups[row]; });
  const PointSubset grouped(given, order);
  const Points rows = grouped.points();
  constexpr Index kBand = kGroup / kCopies;
  std::vector<Destination> destinations(rows.count * kCopies);
  for (Index i = 0; i < std::ssize(destinations); ++i) {
    const std::uint64_t bits = random_();
    const Index row = order[i / kCopies];
    const double size = roots[row] / std::sqrt(double(kCopies));
    destinations[i] = {groups[row] * kGroup + i % kCopies * kBand + Index((bits >> 1) % kBand),
                       bits & 1 ? size : -size};
  }
  // One task takes a strip of centres past every row, so its strip of the sketch stays in cache.
  // Rows that are costly to load are given a taller strip to pay for it.
  const Index width = block_shape(rows).cols;
  const Index height = width > kBlockUnit ? 2 * kBlockUnit : kPanelRows;
  const Index strips = ceil_div(centres_.count, height);
  const double flops = double(rows.count * centres_.count) * kernel_.flops_per_entry(rows);
  PerWorker<BlockBuilder> builders;
  parallel_for(strips + 1, 2 * flops, [&](Index strip) {
    Buffer<double> storage;
    BlockBuilder& builder = builders.get(kernel_, centres_, rows);
    const Panels<double> sums =
        strip < strips ? sketch_.row_range(strip * height, height) : extra_sketch_;
    if (strip < strips) builder.load_rows(strip * height, sums.rows);
    for (Index first = 0; first < rows.count; first += width) {
      const auto block =
          Panels<double>::in(storage, sums.rows, std::min(width, rows.count - first));
      if (strip < strips) {
        builder.fill(first, block);
      } else {
        block.assign([&](Index i, Index j) { return extra(order[first + j], i); });
      }
      scatter(block, &destinations[first * kCopies], sums);
      if (first % (64 * width) == 0) checkpoint();
    }
  });
}

void FeatureGram::flush() {
  if (std::exchange(sketch_is_empty_, true)) return;
  const Index m = centres_.count;
  add_rows(sketch_.cols, [&](Index first, Panels<double> block) {
    block.assign([&](Index i, Index j) {
      return j < m ? sketch_(j, first + i) : extra_sketch_(j - m, first + i);
    });
    require_finite(block);
  });
}

void FeatureGram::finish(View out) {
  flush();
  to_dense(gram_, out);
}

}  // namespace kernridge
