#include "kernridge/series/state_space.hpp"

#include <cmath>

namespace kernridge::series {
namespace {

using Sum = std::vector<Component>;

// A row costs the square of this, which is more than any other solver spends on one.
constexpr Index kMostStates = 256;

double scale_of(const Metric& metric) { return metric.scales.empty() ? 1 : metric.scales[0]; }

// exp(-z·(1 - cos θ)) = e⁻ᶻ·(I₀(z) + 2·Σ Iⱼ(z)·cos jθ), as far as its terms show in float64.
std::optional<Sum> fourier_series(double z, double period, Index node) {
  // Beyond this, there are more terms than states. The ratios Iⱼ/Iⱼ₋₁ come from their continued
  // fraction, which has long forgotten its start by the terms that are kept.
  if (!(z > 0 && z < kMostStates)) return std::nullopt;
  std::vector<double> ratios(kMostStates + 1, 0.0);
  for (Index j = kMostStates - 1; j > 0; --j) ratios[j] = z / (double(2 * j) + z * ratios[j + 1]);
  Sum waves;
  double size = 1, total = 0;
  for (Index j = 0; size > kEpsilon / 16; size *= ratios[++j]) {
    const double variance = j == 0 ? 1 : 2 * size, slope = double(j) + z * (ratios[j + 1] - 1);
    total += variance;
    waves.push_back({variance, {}, {Loading::Kind::cosine, period, double(j), node, slope}});
    if (j > 0)
      waves.push_back({variance, {}, {Loading::Kind::sine, period, double(j), node, slope}});
  }
  for (Component& wave : waves) wave.variance /= total;
  return waves;
}

std::optional<Sum> of_profile(const Node& node, const Metric& metric, Index index) {
  const double gamma = node.parameters.gamma, scale = std::abs(scale_of(metric));
  const auto matern = [&](int order) {
    return Sum{{1, {order, std::sqrt(2.0 * order + 1) * gamma * scale, index}}};
  };
  if (metric.kind == MetricKind::squared_distance) {
    if (node.operation == Operation::matern12) return matern(0);
    if (node.operation == Operation::matern32) return matern(1);
    if (node.operation == Operation::matern52) return matern(2);
  } else if (node.operation == Operation::exponential) {
    if (metric.kind == MetricKind::manhattan) return matern(0);
    if (metric.kind == MetricKind::periodic)
      return fourier_series(gamma * scale * scale / 2, metric.periods[0], index);
  } else if (node.operation == Operation::identity && metric.kind == MetricKind::dot) {
    if (metric.scales.empty()) return Sum{{1, {}, {Loading::Kind::time, 0, 0, index}}};
  }
  return std::nullopt;
}

std::optional<Sum> product_of(const Sum& left, const Sum& right) {
  if (std::ssize(left) * std::ssize(right) > kMostStates) return std::nullopt;
  Sum product;
  for (const Component& a : left) {
    for (const Component& b : right) {
      Component& both = product.emplace_back(a);
      both.variance *= b.variance;
      both.constants.insert(both.constants.end(), b.constants.begin(), b.constants.end());
      if (b.decay.node != kNoNode) {
        if (a.decay.node != kNoNode) return std::nullopt;
        both.decay = b.decay;
      }
      if (b.loading.node != kNoNode) {
        if (a.loading.node != kNoNode) return std::nullopt;
        both.loading = b.loading;
      }
    }
  }
  return product;
}

}  // namespace

std::optional<StateSpace> StateSpace::of(const Kernel& kernel, const Points& points) {
  if (points.is_sparse() || points.values.are_bytes() || kernel.metrics().empty())
    return std::nullopt;
  StateSpace model;
  model.column = kernel.metrics()[0].first;
  for (const Metric& metric : kernel.metrics()) {
    if (metric.first != model.column || metric.width(points.dimension) != 1) return std::nullopt;
  }
  std::vector<Sum> waiting;
  for (Index index = 0; const Node& node : kernel.nodes()) {
    std::optional<Sum> sum;
    if (node.is_profile()) {
      sum = of_profile(node, kernel.metrics()[node.argument], index);
    } else if (node.operation == Operation::constant) {
      sum = Sum{{.variance = node.parameters.gamma, .constants = {index}}};
    } else {
      const auto first = waiting.end() - node.argument;
      sum = *first;
      for (auto operand = first + 1; sum && operand != waiting.end(); ++operand) {
        if (node.operation == Operation::product) {
          sum = product_of(*sum, *operand);
        } else {
          sum->insert(sum->end(), operand->begin(), operand->end());
        }
      }
      waiting.erase(first, waiting.end());
    }
    if (!sum) return std::nullopt;
    waiting.push_back(*std::move(sum));
    ++index;
  }
  for (Component& component : waiting[0]) {
    const double rate = component.decay.rate;
    if (!(component.variance >= 0 && rate >= 0 && std::isfinite(rate + component.variance)))
      return std::nullopt;
    if (component.variance == 0) continue;
    component.first_state = model.states;
    model.states += component.decay.order + 1;
    model.components.push_back(std::move(component));
  }
  if (model.states == 0 || model.states > kMostStates) return std::nullopt;
  return model;
}

Derivatives StateSpace::derivatives(const Kernel& kernel, const Slopes& slopes) const {
  Derivatives found;
  found.by_node = Matrix::Zero(std::ssize(kernel.nodes()), 4);
  found.by_scale.assign(kernel.metrics().size(), Vector::Zero(1));
  found.by_period = found.by_scale;
  for (Index k = 0; const Component& component : components) {
    const double by_variance = slopes.by_log_variance[k];
    for (const Index node : component.constants) found.by_node(node, 0) += by_variance;
    if (const Index node = component.decay.node; node != kNoNode) {
      found.by_node(node, 0) += slopes.by_log_rate[k];
      found.by_scale[kernel.nodes()[node].argument][0] += slopes.by_log_rate[k];
    }
    if (const Loading& loading = component.loading; loading.period != 0) {
      const Index metric = kernel.nodes()[loading.node].argument;
      found.by_node(loading.node, 0) += by_variance * loading.by_log_gamma;
      found.by_scale[metric][0] += 2 * by_variance * loading.by_log_gamma;
      found.by_period[metric][0] += slopes.by_log_period[k];
    }
    ++k;
  }
  return found;
}

}  // namespace kernridge::series
