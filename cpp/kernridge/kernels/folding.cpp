#include "kernridge/kernels/folding.hpp"

#include "kernridge/base/errors.hpp"

namespace kernridge {

FoldedTree::FoldedTree(std::span<const Node> nodes) : folds_(nodes.size()) {
  std::vector<Index> waiting;
  for (Index i = 0; i < std::ssize(nodes); ++i) {
    const Node& node = nodes[i];
    Fold& fold = folds_[i];
    if (node.is_profile()) {
      fold.factor = 1;
      start_branch(i, fold);
    } else if (node.operation == Operation::constant) {
      fold.offset = node.parameters.gamma;
    } else {
      require(node.argument > 0 && node.argument <= std::ssize(waiting),
              "a sum or product lacks operands");
      for (const Index operand : std::span(waiting).last(node.argument)) {
        const bool is_constant = folds_[operand].branch == kConstant;
        (is_constant ? fold.constant_operands : fold.varying_operands).push_back(operand);
      }
      waiting.resize(waiting.size() - node.argument);
      combine(i, node.operation == Operation::sum, fold);
    }
    if (fold.branch != kConstant) {
      Branch& branch = branches_[fold.branch];
      branch.top = i, branch.offset = fold.offset, branch.factor = fold.factor;
    }
    waiting.push_back(i);
  }
  require(waiting.size() == 1, "a kernel's nodes must form one tree");
}

void FoldedTree::start_branch(Index node, Fold& fold) {
  fold.branch = std::ssize(branches_);
  branches_.push_back({node, node, 0, 1, {}});
  for (const Index operand : fold.varying_operands) {
    branches_.back().operands.push_back(folds_[operand].branch);
  }
}

void FoldedTree::combine(Index node, bool is_sum, Fold& fold) {
  if (fold.varying_operands.empty()) {
    fold.offset = is_sum ? 0 : 1;
  } else if (fold.varying_operands.size() == 1) {
    const Fold& only = folds_[fold.varying_operands[0]];
    fold.offset = only.offset, fold.factor = only.factor, fold.branch = only.branch;
  } else {
    fold.factor = 1;
    start_branch(node, fold);
  }
  for (const Index operand : fold.constant_operands) {
    const double value = folds_[operand].offset;
    if (is_sum) {
      fold.offset += value;
    } else {
      fold.offset *= value, fold.factor *= value;
    }
  }
}

std::vector<double> FoldedTree::constant_derivatives(std::span<const Node> nodes,
                                                     std::span<const double> by_offset,
                                                     std::span<const double> by_factor) const {
  std::vector<double> on_offset(nodes.size()), on_factor(nodes.size());
  if (branches_.empty()) on_offset.back() = by_offset[0];
  for (Index b = 0; b < std::ssize(branches_); ++b) {
    on_offset[branches_[b].top] = by_offset[b], on_factor[branches_[b].top] = by_factor[b];
  }
  for (Index i = std::ssize(nodes) - 1; i >= 0; --i) {
    const Fold& fold = folds_[i];
    const bool is_sum = nodes[i].operation == Operation::sum;
    const auto constants_except = [&](Index skipped) {
      double product = 1;
      for (const Index c : fold.constant_operands) product *= c == skipped ? 1 : folds_[c].offset;
      return product;
    };
    // The derivative in the product of the constant operands.
    double on_constants = fold.varying_operands.empty() ? on_offset[i] : on_factor[i];
    if (fold.varying_operands.size() == 1) {
      const Index only = fold.varying_operands[0];
      const double scale = is_sum ? 1 : constants_except(kConstant);
      on_offset[only] = scale * on_offset[i], on_factor[only] = scale * on_factor[i];
      on_constants = on_offset[i] * folds_[only].offset + on_factor[i] * folds_[only].factor;
    }
    for (const Index c : fold.constant_operands) {
      on_offset[c] = is_sum ? on_offset[i] : on_constants * constants_except(c);
    }
  }
  return on_offset;
}

}  // namespace kernridge
