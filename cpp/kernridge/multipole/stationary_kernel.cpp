#include "kernridge/multipole/stationary_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernridge/kernels/block_builder.hpp"

namespace kernridge::multipole {
namespace {

// On a box this many periods wide, or as many widths of a narrower peak, each peak still spans
// several of the 85 samples along an axis.
constexpr double kSampledPeriods = 4;

bool is_matern(Operation operation) {
  using enum Operation;
  return operation == matern12 || operation == matern32 || operation == matern52;
}

// Whether the node is a profile that falls from one as a distance grows, or keeps that property.
bool is_decaying(const Node& node, const std::vector<Metric>& metrics) {
  if (node.operation > Operation::constant) return true;
  if (!(node.parameters.gamma >= 0)) return false;
  if (node.operation == Operation::constant) return true;
  const Metric& metric = metrics[node.argument];
  const bool falls = is_matern(node.operation) || node.operation == Operation::exponential ||
                     (node.operation == Operation::rational_quadratic && node.parameters.shape > 0);
  return falls && metric.is_distance() && metric.kind != MetricKind::chi2 &&
         std::ranges::all_of(metric.scales, [](double scale) { return scale >= 0; });
}

// The factor on feature k's difference, or on its sine, at which the profile falls by about e.
double steepness(const Node& node, const Metric& metric, Index k) {
  const double gamma = node.parameters.gamma, scale = metric.scales.empty() ? 1 : metric.scales[k];
  if (metric.kind == MetricKind::manhattan || metric.kind == MetricKind::mismatch) {
    return scale * (is_matern(node.operation) ? gamma * gamma : gamma);
  }
  return scale * (is_matern(node.operation) ? gamma : std::sqrt(gamma));
}

// The metric on points that have only these columns. Its scale is zero on any that it loses.
Metric narrowed(const Metric& metric, const std::vector<Index>& columns, Index dimension) {
  const auto first = std::ranges::lower_bound(columns, metric.first);
  const auto end = std::ranges::lower_bound(columns, metric.first + metric.width(dimension));
  Metric narrow{metric.kind, first - columns.begin(), end - first};
  for (const Index column : std::span(first, end)) {
    if (!metric.scales.empty()) narrow.scales.push_back(metric.scales[column - metric.first]);
    if (!metric.periods.empty()) narrow.periods.push_back(metric.periods[column - metric.first]);
  }
  return narrow;
}

// The kernel with one in place of each periodic profile, so that it never rises with a difference.
Kernel envelope_of(const Kernel& kernel) {
  std::vector<Node> nodes = kernel.nodes();
  for (Node& node : nodes) {
    if (node.is_profile() && kernel.metrics()[node.argument].kind == MetricKind::periodic) {
      node.parameters.gamma = 0;
    }
  }
  return {kernel.metrics(), std::move(nodes)};
}

Kernel with_unshared_columns(const Kernel& kernel) {
  std::vector<Metric> metrics = kernel.metrics();
  for (Index first = 0; Metric& metric : metrics) {
    metric.first = first;
    first += metric.count;
  }
  return {std::move(metrics), kernel.nodes()};
}

Vector from_origin(const Kernel& kernel, const Matrix& differences) {
  const Vector origin = Vector::Zero(differences.rows());
  Vector values(differences.cols());
  kernel_matrix(kernel, {differences.cols(), differences.rows(), differences.data()},
                {1, origin.size(), origin.data()}, writable(values));
  return values;
}

}  // namespace

std::optional<StationaryKernel> StationaryKernel::of(const Kernel& whole, const Summand& summand,
                                                     Index dimension) {
  if (!(summand.factor >= 0)) return {};
  std::vector<double> inverse_lengths(dimension), widest(dimension, kInfinity);
  for (const Node& node : summand.nodes) {
    if (!is_decaying(node, whole.metrics())) return {};
    if (!node.is_profile()) continue;
    const Metric& metric = whole.metrics()[node.argument];
    for (Index k = 0, column = metric.first; k < metric.width(dimension); ++k, ++column) {
      double inverse_length = steepness(node, metric, k);
      if (metric.kind == MetricKind::periodic && inverse_length > 0) {
        const double peak_width = std::abs(metric.periods[k]) / std::max(1.0, inverse_length);
        widest[column] = std::min(widest[column], kSampledPeriods * peak_width);
        inverse_length = std::numbers::pi / peak_width;
      }
      inverse_lengths[column] = std::max(inverse_lengths[column], inverse_length);
    }
  }
  Axes axes;
  for (Index column = 0; column < dimension; ++column) {
    if (inverse_lengths[column] == 0) continue;
    axes.columns.push_back(column);
    axes.inverse_lengths.push_back(inverse_lengths[column]);
    axes.widest_sampled_boxes.push_back(widest[column]);
  }
  if (axes.columns.empty()) return {};

  std::vector<Metric> metrics;
  std::vector<Node> nodes(summand.nodes.begin(), summand.nodes.end());
  for (Node& node : nodes) {
    if (!node.is_profile()) continue;
    metrics.push_back(narrowed(whole.metrics()[node.argument], axes.columns, dimension));
    node.argument = std::ssize(metrics) - 1;
  }
  nodes.push_back({Operation::constant, 0, {summand.factor}});
  nodes.push_back({Operation::product, 2});
  return StationaryKernel({std::move(metrics), std::move(nodes)}, std::move(axes));
}

StationaryKernel::StationaryKernel(Kernel kernel, Axes axes)
    : kernel_(std::move(kernel)),
      envelope_(envelope_of(kernel_)),
      unshared_(with_unshared_columns(kernel_)),
      axes_(std::move(axes)),
      peak_(from_origin(kernel_, Matrix::Zero(std::ssize(axes_.columns), 1))[0]) {}

bool StationaryKernel::has_categories() const {
  return std::ranges::count(kernel_.metrics(), MetricKind::mismatch, &Metric::kind) > 0;
}

Vector StationaryKernel::values_around(const Vector& centre, const Matrix& shifts) const {
  const Metric& last = unshared_.metrics().back();
  Matrix differences(last.first + last.count, shifts.cols());
  Index row = 0;
  for (const Metric& metric : kernel_.metrics()) {
    for (Index k = 0; k < metric.count; ++k) {
      const double whole = centre[metric.first + k];
      const double rest = metric.periods.empty() ? whole : std::remainder(whole, metric.periods[k]);
      differences.row(row++) = shifts.row(metric.first + k).array() + rest;
    }
  }
  return from_origin(unshared_, differences);
}

Vector StationaryKernel::bounds_beyond(const Matrix& gaps) const {
  return from_origin(envelope_, gaps);
}

}  // namespace kernridge::multipole
