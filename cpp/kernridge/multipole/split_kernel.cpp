#include "kernridge/multipole/split_kernel.hpp"

namespace kernridge::multipole {

std::optional<SplitKernel> split(const Kernel& kernel, const Points& points) {
  if (points.is_sparse() || points.values.are_bytes()) return {};
  SplitKernel found;
  for (const Summand& summand : summands(kernel)) {
    const Node& root = summand.nodes.back();
    if (root.operation == Operation::constant) {
      found.constant += summand.factor * root.parameters.gamma;
    } else if (root.operation == Operation::identity &&
               kernel.metrics()[root.argument].kind == MetricKind::dot) {
      const Metric& metric = kernel.metrics()[root.argument];
      found.linear.push_back({summand.factor, metric.first, metric.width(points.dimension)});
    } else if (auto stationary = StationaryKernel::of(kernel, summand, points.dimension)) {
      found.stationary.push_back(std::move(*stationary));
    } else {
      return {};
    }
  }
  if (found.stationary.empty()) return {};
  return found;
}

}  // namespace kernridge::multipole
