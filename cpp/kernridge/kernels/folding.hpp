// The tree with its constants folded away, so that they cost no pass over a block.
#pragma once

#include <span>

#include "kernridge/kernels/expression.hpp"

namespace kernridge {

// offset + factor·f, where f is a profile, or the sum or product of two or more other branches.
struct Branch {
  Index node;  // that computes f
  Index top;   // the node whose value the whole branch is
  double offset, factor;
  std::vector<Index> operands;  // earlier branches
};

class FoldedTree {
 public:
  // Throws std::invalid_argument unless the nodes form one tree.
  explicit FoldedTree(std::span<const Node> nodes);

  // The last is the root. There are none if the kernel is constant.
  const std::vector<Branch>& branches() const { return branches_; }
  double constant_value() const { return folds_.back().offset; }

  // The chain rule through the folding. From the derivatives of some S in each branch's offset and
  // factor, it gives ∂S/∂value for each constant node. A constant kernel has one offset: its value.
  std::vector<double> constant_derivatives(std::span<const Node> nodes,
                                           std::span<const double> by_offset,
                                           std::span<const double> by_factor) const;

 private:
  static constexpr Index kConstant = -1;

  // A node's value, as offset + factor·f for the f of its branch.
  struct Fold {
    double offset = 0, factor = 0;
    Index branch = kConstant;
    std::vector<Index> constant_operands = {}, varying_operands = {};
  };

  void start_branch(Index node, Fold& fold);
  void combine(Index node, bool is_sum, Fold& fold);

  std::vector<Fold> folds_;
  std::vector<Branch> branches_;
};

}  // namespace kernridge
