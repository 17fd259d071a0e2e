// The terms of a sum or product that each read one column, such as the factors of Π (1 + w·k).
// They are evaluated together in registers, with no pass over a block and no exponential for each
// entry: exp(-|u - v|) is the lesser of eᵘ·e⁻ᵛ and eᵛ·e⁻ᵘ, and a category has only two values.
#pragma once

#include "kernridge/kernels/program.hpp"

namespace kernridge {

// offset + weight·k, with r = rate·|x - z|.
struct ColumnTerm {
  enum Shape {
    laplace,   // exp(-r)
    matern32,  // (1 + r)·exp(-r)
    matern52,  // (1 + r + r²/3)·exp(-r)
    category,  // exp(-rate), or 1 where x = z
  } shape;
  Index column;
  double rate, offset, weight;
};

struct ColumnTerms {
  bool is_sum;
  std::vector<ColumnTerm> terms;
};

// A kernel in which each such group stands as one more metric, numbered after the kernel's own.
struct GroupedKernel {
  std::vector<ColumnTerms> groups;
  std::vector<bool> reads_metric;  // for each of the kernel's own
  Program program;

  // Null if there is no group.
  static std::shared_ptr<const GroupedKernel> of(std::span<const Metric> metrics,
                                                 std::span<const Node> nodes,
                                                 const FoldedTree& tree);
};

}  // namespace kernridge
