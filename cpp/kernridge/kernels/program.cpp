#include "kernridge/kernels/program.hpp"

#include <algorithm>

#include "kernridge/base/errors.hpp"

namespace kernridge {
namespace {

void fill_with_offset(const KernelParameters&, const Blend& blend, const double*, double* to,
                      Index count) {
  std::fill_n(to, count, blend.offset);
}

}  // namespace

class Program::Writer {
 public:
  Writer(Program& program, Index metrics, std::span<const Node> nodes, const FoldedTree& tree)
      : program_(program), nodes_(nodes), tree_(tree), kept_in_(metrics), is_filled_(metrics) {
    std::vector<int> readers(metrics);
    for (const Node& node : nodes) {
      if (!node.is_profile()) continue;
      require(node.argument >= 0 && node.argument < metrics, "a profile names a missing metric");
      if (++readers[node.argument] == 2) kept_in_[node.argument] = program.blocks_++;
    }
  }

  // Blends a branch into block `to`. Blocks from `unused` on may be overwritten.
  void write(Index index, Blend blend, Index to, Index unused) {
    const Branch& branch = tree_.branches()[index];
    const Node& node = nodes_[branch.node];
    blend.offset += blend.factor * branch.offset;
    blend.factor *= branch.factor;
    const Index own_block = blend.mode == Blend::assign ? to : unused;
    if (node.is_profile()) {
      add_profile(node, blend, own_block, to);
      return;
    }
    const bool is_sum = node.operation == Operation::sum;
    if (!is_sum && branch.operands.size() == 2) {
      const Branch &a = tree_.branches()[branch.operands[0]],
                   &b = tree_.branches()[branch.operands[1]];
      if (can_damp(a, b)) return write_damped(a, b, blend, to, unused);
      if (can_damp(b, a)) return write_damped(b, a, blend, to, unused);
    }
    if (is_sum ? blend.mode != Blend::multiply : blend.mode != Blend::add && blend.offset == 0) {
      return write_operands(branch, is_sum, blend, to, unused);
    }
    write_operands(branch, is_sum, {}, own_block, unused + 1);
    add_pass(kNoMetric, {Operation::identity}, blend, own_block, to);
  }

 private:
  // Its metric goes in block `spare`, unless others read it too.
  void add_profile(const Node& node, const Blend& blend, Index spare, Index to) {
    const Index metric = node.argument, from = kept_in_[metric] ? kept_in_[metric] : spare;
    add_pass(is_filled_[metric] ? kNoMetric : metric, node, blend, from, to);
    is_filled_[metric] = true;
  }

  bool can_damp(const Branch& leaf, const Branch& damper) const {
    const Node& node = nodes_[leaf.node];
    return nodes_[damper.node].operation == Operation::exponential && damper.offset == 0 &&
           node.is_profile() && profile_loops(node.operation).decays && leaf.offset == 0;
  }

  // A product such as Matern × Categorical takes one exponential and one pass.
  void write_damped(const Branch& leaf, const Branch& damper, Blend blend, Index to, Index unused) {
    const Node& other = nodes_[damper.node];
    const Index block = kept_in_[other.argument] ? kept_in_[other.argument] : unused;
    add_profile({Operation::identity, other.argument}, {}, block, block);
    blend.factor *= leaf.factor * damper.factor;
    blend.damping = other.parameters.gamma;
    add_profile(nodes_[leaf.node], blend, blend.mode == Blend::assign ? to : unused + 1, to);
    program_.passes_.back().damped_by = block;
  }

  void write_operands(const Branch& branch, bool is_sum, Blend blend, Index to, Index unused) {
    for (const Index operand : branch.operands) {
      write(operand, blend, to, unused);
      blend = is_sum ? Blend{Blend::add, 0, blend.factor} : Blend{Blend::multiply};
    }
  }

  void add_pass(Index metric, const Node& node, const Blend& blend, Index from, Index to) {
    const bool changes_nothing =
        node.operation == Operation::identity && blend.is_plain() && from == to;
    program_.passes_.push_back({metric, from, to,
                                changes_nothing ? nullptr : profile_loops(node.operation).apply,
                                node.parameters, blend});
    program_.blocks_ = std::max(program_.blocks_, std::max(from, to) + 1);
  }

  Program& program_;
  std::span<const Node> nodes_;
  const FoldedTree& tree_;
  std::vector<Index> kept_in_;  // the block of a metric that several profiles read, or else zero
  std::vector<bool> is_filled_;
};

Program::Program(Index metrics, std::span<const Node> nodes, const FoldedTree& tree) {
  if (tree.branches().empty()) {
    passes_.push_back(
        {kNoMetric, 0, 0, fill_with_offset, {}, {Blend::assign, tree.constant_value(), 0}});
    return;
  }
  Writer writer(*this, metrics, nodes, tree);
  writer.write(std::ssize(tree.branches()) - 1, {}, 0, blocks_);
}

}  // namespace kernridge
