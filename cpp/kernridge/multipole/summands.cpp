#include "kernridge/multipole/summands.hpp"

#include <algorithm>

namespace kernridge::multipole {
namespace {

using Tree = std::span<const Node>;

Index operand_count(const Node& node) {
  return node.operation > Operation::constant ? node.argument : 0;
}

// The operands of the root, last first.
std::vector<Tree> operands(Tree tree) {
  std::vector<Tree> found;
  for (std::size_t end = tree.size() - 1, first = end; end > 0; end = first) {
    for (Index missing = 1; missing > 0;) missing += operand_count(tree[--first]) - 1;
    found.push_back(tree.subspan(first, end - first));
  }
  return found;
}

void collect(Tree tree, double factor, std::vector<Summand>& found) {
  std::vector<Tree> branches = operands(tree);
  if (tree.back().operation == Operation::sum) {
    for (const Tree branch : branches) collect(branch, factor, found);
    return;
  }
  const auto is_number = [](Tree branch) { return branch.back().operation == Operation::constant; };
  double numbers = 1;
  for (const Tree branch : branches)
    numbers *= is_number(branch) ? branch.back().parameters.gamma : 1;
  std::erase_if(branches, is_number);
  if (branches.size() == 1) return collect(branches[0], factor * numbers, found);
  found.push_back({factor, tree});
}

}  // namespace

std::vector<Summand> summands(const Kernel& kernel) {
  std::vector<Summand> found;
  collect(kernel.nodes(), 1, found);
  return found;
}

}  // namespace kernridge::multipole
