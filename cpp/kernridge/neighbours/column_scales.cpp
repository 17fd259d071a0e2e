#include "kernridge/neighbours/column_scales.hpp"

#include <cmath>
#include <numbers>

namespace kernridge {
namespace {

// The metric's value, near enough, at which the profile has fallen to 1/e is one over this.
double rate(const Node& node) {
  const double gamma = node.parameters.gamma;
  const bool reads_root = node.operation == Operation::matern12 ||
                          node.operation == Operation::matern32 ||
                          node.operation == Operation::matern52;
  return reads_root ? gamma * gamma : gamma;
}

double column_scale(const Metric& metric, Index column, double rate) {
  const double own = metric.scales.empty() ? 1 : metric.scales[column];
  switch (metric.kind) {
    case MetricKind::squared_distance:
      return own * std::sqrt(rate);
    case MetricKind::periodic:
      return own * std::sqrt(rate) * std::numbers::pi / metric.periods[column];
    case MetricKind::manhattan:
    case MetricKind::mismatch:
      return own * rate;
    default:
      return 0;
  }
}

}  // namespace

Vector column_scales(const Kernel& kernel, Index dimension) {
  Vector scales = Vector::Zero(dimension);
  for (const Node& node : kernel.nodes()) {
    if (!node.is_profile()) continue;
    const Metric& metric = kernel.metrics()[node.argument];
    if (!metric.is_distance()) continue;
    for (Index k = 0; k < metric.width(dimension); ++k) {
      double& scale = scales[metric.first + k];
      scale = std::max(scale, column_scale(metric, k, rate(node)));
    }
  }
  // An infinite scale times a difference of zero would be no number.
  return scales.cwiseMin(std::numeric_limits<double>::max());
}

}  // namespace kernridge
