#include "kernridge/extended/evaluator.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "kernridge/kernels/integer_block.hpp"

namespace kernridge::extended {
namespace {

// A distance or radius is capped where every profile has long been zero, so that its overflow
// cannot give NaN.
constexpr double kFarthest = 1e290, kLargestRadius = 1000;

Wide capped(const Wide& x, double most) { return if_less(x.high, most, x, Wide(most)); }

// A rounded gamma or scale is only a slightly different kernel, and does no harm. A rounded
// coefficient within a profile would make it no kernel at all.
Wide profile(const Node& node, const Wide& metric) {
  const auto& [gamma, degree, coef0, shape] = node.parameters;
  const auto radius = [&](double twice_smoothness) {
    return capped(sqrt(metric) * (node.parameters.gamma * std::sqrt(twice_smoothness)),
                  kLargestRadius);
  };
  switch (node.operation) {
    case Operation::negation:
      return 0 - metric;
    case Operation::exponential:
      return exp(if_less(metric.high * gamma, kLargestRadius, metric * -gamma, -kLargestRadius));
    case Operation::matern12:
      return exp(0 - radius(1));
    case Operation::matern32: {
      const Wide r = radius(3);
      return (1 + r) * exp(0 - r);
    }
    case Operation::matern52: {
      constexpr Number kThird{1.0 / 3, 0x1p-54 / 3};
      const Wide r = radius(5);
      return (1 + r * (1 + r * kThird)) * exp(0 - r);
    }
    case Operation::rational_quadratic:
      return exp(log(1 + capped(metric * (gamma / shape), kFarthest)) * -shape);
    case Operation::polynomial:
      return power(metric * gamma + coef0, degree);
    case Operation::sigmoid: {
      const Wide argument = metric * gamma + coef0, decay = exp(abs(argument) * -2);
      return if_less(argument.high, 0, decay - 1, 1 - decay) / (1 + decay);
    }
    case Operation::wave:
      return (1 - squared_sine(metric) * 2) * gamma;
    case Operation::square_root:
      return sqrt(metric);
    default:
      return metric;
  }
}

// Sparse points have only metrics of all the columns.
template <class Coordinates>
auto read_by(const Metric& metric, const Coordinates& all, const Points& points) {
  const std::span span(all);
  return points.is_sparse() ? span : span.subspan(metric.first, metric.width(points.dimension));
}

Wide normalised_product(MetricKind kind, const Wide& dot, const Wide& of_rows, const Wide& of_col) {
  const bool cosine = kind == MetricKind::cosine;
  const Wide size = cosine ? sqrt(of_rows) * sqrt(of_col) : of_rows + of_col - dot;
  return if_less(0, size.high, dot / size, Wide(cosine ? 0.0 : 1.0));
}

}  // namespace

double flops_per_entry(const Kernel& kernel, const Points& points) {
  constexpr double kSlowdown = 12;
  return kSlowdown * kernel.flops_per_entry(points);
}

Evaluator::Evaluator(const Kernel& kernel, const WidePoints& rows, const WidePoints& cols)
    : kernel_(kernel),
      rows_(rows),
      cols_(cols),
      metrics_(kernel.metrics().size()),
      stack_(kernel.nodes().size()) {
  if (rows.low || cols.low || !rows.values.packing()) return;
  for (const Metric& metric : kernel.metrics()) {
    const MetricKind kind = metric.is_inner_product() ? MetricKind::dot : metric.kind;
    ExactSum sum{std::make_unique<Metric>(Metric{kind, metric.first, metric.count}), nullptr,
                 packed_columns(metric, rows), packed_columns(metric, cols)};
    if (!sum.rows || !sum.cols) {
      exact_.clear();
      return;
    }
    sum.block = integer_block(*sum.plain, rows, cols);
    exact_.push_back(std::move(sum));
  }
}

Wide Evaluator::from_exact_sum(Index index, Index col) const {
  const Metric& metric = kernel_.metrics()[index];
  const ExactSum& exact = exact_[index];
  const Index count = std::min(Run::kLength, rows_.count - first_row_);
  Run::Values sums, sizes;
  exact.block->fill(col, {sums.data(), count, 1, kPanelRows});
  std::fill(sums.begin() + count, sums.end(), sums[count - 1]);
  const Wide sum{Run(sums), 0};
  if (metric.kind == MetricKind::cosine || metric.kind == MetricKind::tanimoto) {
    for (Index lane = 0; lane < Run::kLength; ++lane)
      sizes[lane] = exact.rows->squares[row_in(lane)];
    return normalised_product(metric.kind, sum, {Run(sizes), 0}, exact.cols->squares[col]);
  }
  if (metric.scales.empty()) return sum;
  const double scale = metric.scales[0];
  return capped(sum * scale * (metric.kind == MetricKind::squared_distance ? scale : 1), kFarthest);
}

void Evaluator::load_rows(Index first) {
  first_row_ = first;
  for (const ExactSum& sum : exact_) {
    sum.block->load_rows(first, std::min(Run::kLength, rows_.count - first));
  }
  if (kernel_.is_precomputed() || !exact_.empty()) return;
  if (rows_.is_sparse()) {
    features_.assign(rows_.features + rows_.start(first),
                     rows_.features + rows_.start(row_in(Run::kLength - 1) + 1));
    std::sort(features_.begin(), features_.end());
    features_.erase(std::unique(features_.begin(), features_.end()), features_.end());
  } else {
    features_.resize(rows_.dimension);
    std::iota(features_.begin(), features_.end(), 0);
  }
  loaded_.assign(features_.size(), zero_);
  for (Index lane = 0; lane < Run::kLength; ++lane) {
    const Index start = rows_.start(row_in(lane));
    for (Index k = 0, place = 0; k < rows_.stored(row_in(lane)); ++k, ++place) {
      while (rows_.is_sparse() && features_[place] < rows_.features[start + k]) ++place;
      loaded_[place].set(lane, {rows_.values[start + k], rows_.low ? rows_.low[start + k] : 0});
    }
  }
}

// Lists every feature that the rows or the column store, with its value in both.
void Evaluator::pair_coordinates(Index col) {
  coordinates_.clear();
  const Index start = cols_.start(col), loaded = std::ssize(features_);
  Index place = 0;
  const auto add_those_before = [&](Index feature) {
    for (; place < loaded && features_[place] < feature; ++place) {
      coordinates_.push_back({features_[place], &loaded_[place], {}});
    }
  };
  for (Index k = 0; k < cols_.stored(col); ++k) {
    const Index feature = cols_.is_sparse() ? cols_.features[start + k] : k;
    add_those_before(feature);
    const bool shared = place < loaded && features_[place] == feature;
    const Number z{cols_.values[start + k], cols_.low ? cols_.low[start + k] : 0};
    coordinates_.push_back({feature, shared ? &loaded_[place++] : &zero_, z});
  }
  add_those_before(cols_.dimension);
}

Wide Evaluator::inner_product(const Metric& metric) const {
  const auto coordinates = read_by(metric, coordinates_, cols_);
  Wide dot = 0;
  for (const auto& [feature, x, z] : coordinates) accumulate(dot, loose_product(*x, z));
  dot = normalised(dot);
  if (metric.kind == MetricKind::dot) return dot;
  Wide of_rows = 0, of_col = 0;
  for (const auto& [feature, x, z] : coordinates) {
    of_rows = of_rows + *x * *x;
    of_col = of_col + Wide(z) * z;
  }
  return normalised_product(metric.kind, dot, of_rows, of_col);
}

Wide Evaluator::distance(const Metric& metric) const {
  const bool has_low = rows_.low || cols_.low;
  Wide total = 0;
  for (const auto& [feature, x, z] : read_by(metric, coordinates_, cols_)) {
    Wide gap = exact_sum(x->high, -z.high);
    if (has_low) gap = gap + exact_sum(x->low, -z.low);
    const double scale = metric.scales.empty() ? 1 : metric.scales[feature - metric.first];
    if (metric.kind == MetricKind::squared_distance) {
      if (scale != 1) gap = loose_product(gap, scale);
      accumulate(total, loose_product(gap, gap));
    } else if (metric.kind == MetricKind::manhattan) {
      total = total + abs(gap) * scale;
    } else if (metric.kind == MetricKind::mismatch) {
      total = total + if_less(0, abs(gap).high, Wide(scale), zero_);
    } else if (metric.kind == MetricKind::periodic) {
      total = total + squared_sine(gap / metric.periods[feature - metric.first]) * scale * scale;
    } else {
      const Wide both = *x + z;
      total = total + if_less(0, both.high, gap * gap / both, zero_);
    }
  }
  return capped(normalised(total), kFarthest);
}

Wide Evaluator::stored_values(Index col) const {
  Run::Values values;
  for (Index lane = 0; lane < Run::kLength; ++lane) values[lane] = rows_.row(row_in(lane))[col];
  return {Run(values), 0};
}

Wide Evaluator::values(Index col) {
  if (!kernel_.is_precomputed() && exact_.empty()) pair_coordinates(col);
  for (Index m = 0; m < std::ssize(metrics_); ++m) {
    const Metric& metric = kernel_.metrics()[m];
    metrics_[m] = !exact_.empty()             ? from_exact_sum(m, col)
                  : metric.is_distance()      ? distance(metric)
                  : metric.is_inner_product() ? inner_product(metric)
                                              : stored_values(col);
  }
  Index depth = 0;
  for (const Node& node : kernel_.nodes()) {
    if (node.is_profile()) {
      stack_[depth++] = profile(node, metrics_[node.argument]);
    } else if (node.operation == Operation::constant) {
      stack_[depth++] = node.parameters.gamma;
    } else {
      for (Index k = 1; k < node.argument; ++k, --depth) {
        const Wide &left = stack_[depth - 2], &right = stack_[depth - 1];
        stack_[depth - 2] = node.operation == Operation::sum ? left + right : left * right;
      }
    }
  }
  return stack_[0];
}

}  // namespace kernridge::extended
