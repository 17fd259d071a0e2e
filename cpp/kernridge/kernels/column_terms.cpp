#include "kernridge/kernels/column_terms.hpp"

#include <cmath>

namespace kernridge {
namespace {

class Grouping {
 public:
  Grouping(std::span<const Metric> metrics, std::span<const Node> nodes, const FoldedTree& tree)
      : reads_metric(metrics.size()), metrics_(metrics), given_(nodes), tree_(tree) {}

  void write(Index index) {
    const Branch& branch = tree_.branches()[index];
    const Node& node = given_[branch.node];
    if (node.is_profile()) {
      reads_metric[node.argument] = true;
      nodes.push_back(node);
    } else {
      write_operands(branch, node.operation);
    }
    for (const auto& [value, operation] :
         {std::pair(branch.factor, Operation::product), std::pair(branch.offset, Operation::sum)}) {
      nodes.push_back({Operation::constant, 0, {value}});
      nodes.push_back({operation, 2});
    }
  }

  std::vector<Node> nodes;
  std::vector<ColumnTerms> groups;
  std::vector<bool> reads_metric;

 private:
  // The group comes first, where its block needs no blending.
  void write_operands(const Branch& branch, Operation operation) {
    ColumnTerms group{operation == Operation::sum, {}};
    std::vector<Index> others;
    for (const Index operand : branch.operands) {
      if (!joins(tree_.branches()[operand], group)) others.push_back(operand);
    }
    // Categories that multiply one profile are cheaper as a part of its exponent.
    if (!group.is_sum && branch.operands.size() == 2 && others.size() == 1 &&
        group.terms[0].shape == ColumnTerm::category && group.terms[0].offset == 0) {
      group.terms.clear();
      others = branch.operands;
    }
    const bool has_group = !group.terms.empty();
    if (has_group) {
      nodes.push_back({Operation::identity, std::ssize(metrics_) + std::ssize(groups)});
      groups.push_back(std::move(group));
    }
    for (const Index operand : others) write(operand);
    nodes.push_back({operation, std::ssize(others) + has_group});
  }

  bool joins(const Branch& leaf, ColumnTerms& group) const {
    const Node& node = given_[leaf.node];
    // The weight multiplies eᵘ before the lesser is taken, so it must keep its order and its range.
    if (!node.is_profile() || !(leaf.factor > 1e-250 && leaf.factor < 1e250)) return false;
    const Metric& metric = metrics_[node.argument];
    const auto add = [&](ColumnTerm::Shape shape, Index k, double factor = 1) {
      const double scale = metric.scales.empty() ? 1 : metric.scales[k];
      group.terms.push_back({shape, metric.first + k, factor * node.parameters.gamma * scale,
                             leaf.offset, k == 0 ? leaf.factor : 1});
      return true;
    };
    if (!metric.scales.empty() && std::ssize(metric.scales) != metric.count) return false;
    const bool is_exponential = node.operation == Operation::exponential;
    // Several categories are a product of one for each.
    if (is_exponential && metric.kind == MetricKind::mismatch &&
        (metric.count == 1 || (metric.count > 1 && !group.is_sum && leaf.offset == 0))) {
      for (Index k = 0; k < metric.count; ++k) add(ColumnTerm::category, k);
      return true;
    }
    // The square of a rate must be in range too.
    const double rate = node.parameters.gamma * (metric.scales.empty() ? 1 : metric.scales[0]);
    if (metric.count != 1 || !(rate > 1e-140 && rate < 1e140)) return false;
    if (is_exponential && metric.kind == MetricKind::manhattan) return add(ColumnTerm::laplace, 0);
    if (metric.kind != MetricKind::squared_distance) return false;
    switch (node.operation) {
      case Operation::matern12:
        return add(ColumnTerm::laplace, 0);
      case Operation::matern32:
        return add(ColumnTerm::matern32, 0, std::sqrt(3.0));
      case Operation::matern52:
        return add(ColumnTerm::matern52, 0, std::sqrt(5.0));
      default:
        return false;
    }
  }

  std::span<const Metric> metrics_;
  std::span<const Node> given_;
  const FoldedTree& tree_;
};

}  // namespace

std::shared_ptr<const GroupedKernel> GroupedKernel::of(std::span<const Metric> metrics,
                                                       std::span<const Node> nodes,
                                                       const FoldedTree& tree) {
  if (tree.branches().size() < 2) return nullptr;
  Grouping found(metrics, nodes, tree);
  found.write(std::ssize(tree.branches()) - 1);
  if (found.groups.empty()) return nullptr;
  Program program(std::ssize(metrics) + std::ssize(found.groups), found.nodes,
                  FoldedTree(found.nodes));
  return std::make_shared<GroupedKernel>(
      GroupedKernel{std::move(found.groups), std::move(found.reads_metric), std::move(program)});
}

}  // namespace kernridge
