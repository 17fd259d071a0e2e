#include "kernridge/extended/cheapest_product.hpp"

#include <algorithm>

#include "kernridge/base/errors.hpp"
#include "kernridge/extended/series_product.hpp"
#include "kernridge/extended/smoothness.hpp"
#include "kernridge/extended/tree_product.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/multipole/fast_product.hpp"

namespace kernridge::extended {
namespace {

constexpr Index kSampledRows = 24;
// A tree's walk costs each point about as much as this many entries, at the least.
constexpr Index kEntriesPerPoint = 500;
// The entries' errors add up like noise. This allows for the largest sum, and for a box that is
// less smooth than it was measured to be.
constexpr double kErrorMargin = 10;
// Below this share of the kernel's peak, a series' terms are lost in their own rounding.
constexpr double kFinestShare = 1e-29;
// A tenth of the strictest promise.
constexpr double kFittedShare = 1e-14;

std::optional<multipole::SplitKernel> split_if_it_pays(const Kernel& kernel, const Points& rows,
                                                       const Points& cols, Index columns) {
  kernel.check(rows, cols);
  if (std::min(rows.count, cols.count) <= kEntriesPerPoint) return {};
  auto parts = multipole::split(kernel, cols);
  if (!parts || std::ranges::all_of(parts->stationary, can_interpolate)) return parts;
  // Blocks can only be skipped, which pays where it would over as much work in float64.
  const double products = flops_per_entry(kernel, cols) / kernel.flops_per_entry(cols);
  if (guess_product_cost(kernel, rows, cols, {columns, products}).setup_flops == 0) return {};
  return parts;
}

void add_low_rank(const multipole::SplitKernel& parts, const Points& rows, const Points& cols,
                  const WideMatrix& v, WideMatrix& out) {
  for (Index t = 0; t < v.high.cols(); ++t) {
    const Number level = times(v.column_sum(t), {parts.constant});
    for (Index i = 0; i < rows.count; ++i) out.add(i, t, level);
    for (const auto& [factor, first, count] : parts.linear) {
      for (Index k = first; k < first + count; ++k) {
        Number slope;
        for (Index j = 0; j < cols.count; ++j)
          slope = plus(slope, times(v(j, t), {cols.row(j)[k]}));
        slope = times(slope, {factor});
        for (Index i = 0; i < rows.count; ++i) out.add(i, t, times(slope, {rows.row(i)[k]}));
      }
    }
  }
}

WideMatrix fast_product(const multipole::SplitKernel& parts, const Points& rows, const Points& cols,
                        const WideMatrix& v, const Vector& allowed) {
  double entry_error = kInfinity;
  for (Index t = 0; t < v.high.cols(); ++t) {
    const double length = v.high.col(t).stableNorm();
    if (length > 0) entry_error = std::min(entry_error, allowed[t] / (kErrorMargin * length));
  }
  WideMatrix out(rows.count, v.high.cols());
  for (const multipole::StationaryKernel& part : parts.stationary) {
    add_tree_product(part, rows, cols, v, std::max(entry_error, kFinestShare * part.peak()), out);
  }
  add_low_rank(parts, rows, cols, v, out);
  return out;
}

WideMatrix plain_product(const Kernel& kernel, const Points& rows, const Points& cols,
                         const WideMatrix& v) {
  WideMatrix out(rows.count, v.high.cols());
  kernel_product(kernel, {rows}, {cols}, v.read(), out.write());
  return out;
}

}  // namespace

std::vector<Index> sample_of(Index rows) { return spread_rows(rows, std::min(rows, kSampledRows)); }

WideMatrix product_at(const Kernel& kernel, const Points& rows, std::span<const Index> chosen,
                      const Points& cols, const WideMatrix& v) {
  return plain_product(kernel, PointSubset(rows, chosen).points(), cols, v);
}

WideMatrix cheapest_product(const Kernel& kernel, const Points& rows, const Points& cols,
                            const WideMatrix& v, const Vector& allowed) {
  require(v.high.rows() == cols.count, "there must be one coefficient for each point");
  if (auto swept = series_product(kernel, rows, cols, v)) return *std::move(swept);
  const auto parts = split_if_it_pays(kernel, rows, cols, v.high.cols());
  if (!parts || !(allowed.array() > 0).all()) return plain_product(kernel, rows, cols, v);
  WideMatrix out = fast_product(*parts, rows, cols, v, allowed);
  const std::vector<Index> sample = sample_of(rows.count);
  const WideMatrix expected = product_at(kernel, rows, sample, cols, v);
  for (Index t = 0; t < v.high.cols(); ++t) {
    for (Index k = 0; k < std::ssize(sample); ++k) {
      const Number miss = plus(out(sample[k], t), times(expected(k, t), {-1}));
      if (!(std::abs(miss.high) <= allowed[t])) return plain_product(kernel, rows, cols, v);
    }
  }
  return out;
}

WideMatrix fitted_sums(const Kernel& kernel, const Points& rows, const Points& cols,
                       const WideMatrix& coefficients) {
  if (auto swept = series_product(kernel, rows, cols, coefficients)) return *std::move(swept);
  if (!split_if_it_pays(kernel, rows, cols, coefficients.high.cols())) {
    return plain_product(kernel, rows, cols, coefficients);
  }
  const Matrix sums = product_at(kernel, cols, sample_of(cols.count), cols, coefficients).high;
  Vector allowed(sums.cols());
  for (Index t = 0; t < sums.cols(); ++t) {
    const double range = sums.col(t).maxCoeff() - sums.col(t).minCoeff();
    allowed[t] = coefficients.high.col(t).isZero(0) ? kInfinity : kFittedShare * range;
  }
  return cheapest_product(kernel, rows, cols, coefficients, allowed);
}

}  // namespace kernridge::extended
