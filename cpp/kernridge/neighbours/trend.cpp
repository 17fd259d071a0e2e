#include "kernridge/neighbours/trend.hpp"

#include <map>

#include "kernridge/multipole/summands.hpp"

namespace kernridge {

TrendSplit split_trend(const Kernel& kernel, Index dimension) {
  double constant = 0;
  Vector slopes = Vector::Zero(dimension);
  std::vector<Metric> metrics;
  std::map<Index, Index> kept_as;
  std::vector<Node> nodes;
  Index terms = 0;
  for (const auto& [factor, tree] : multipole::summands(kernel)) {
    const Node& root = tree.back();
    if (root.operation == Operation::constant) {
      constant += factor * root.parameters.gamma;
    } else if (root.operation == Operation::identity &&
               kernel.metrics()[root.argument].kind == MetricKind::dot) {
      const Metric& metric = kernel.metrics()[root.argument];
      slopes.segment(metric.first, metric.width(dimension)).array() += factor;
    } else {
      for (Node node : tree) {
        if (node.is_profile()) {
          const auto [place, is_new] = kept_as.try_emplace(node.argument, std::ssize(metrics));
          if (is_new) metrics.push_back(kernel.metrics()[node.argument]);
          node.argument = place->second;
        }
        nodes.push_back(node);
      }
      nodes.push_back({Operation::constant, 0, {factor}});
      nodes.push_back({Operation::product, 2});
      ++terms;
    }
  }
  if (terms > 1) nodes.push_back({Operation::sum, terms});
  return {{std::move(metrics), std::move(nodes)}, constant, std::move(slopes)};
}

}  // namespace kernridge
