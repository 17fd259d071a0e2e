// Reverse mode through the tree, for S = Σ weight·k over entries whose metrics are known.
#pragma once

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge {

// What a part of S adds to the derivatives of each branch, in neighbouring columns.
enum BranchSum { kByOffset, kByFactor, kByLogGamma, kByExtra, kBranchSums };

class TreeAdjoint {
 public:
  explicit TreeAdjoint(const Kernel& kernel);

  // How many sums there are for each row.
  static Index sum_count(const Kernel& kernel);

  // Takes a block that is stored without gaps. It adds to each row's `sums`, and writes ∂S/∂metric
  // for each entry into those of `by_metric` that are not null.
  void add(Panels<double> weights, std::span<double* const> metrics,
           std::span<double* const> by_metric, Panels<double> sums);

 private:
  // What is kept of a branch offset + factor·f for one run of entries.
  enum Kept { kInner, kSlope, kAdjoint, kKept };
  double* kept(Index branch, Kept which) const;

  void forward(Index first, Index count, std::span<double* const> metrics);
  void backward(Index first, Index count, const double* weights, std::span<double* const> metrics,
                std::span<double* const> by_metric, double* sums);

  const Kernel& kernel_;
  Index run_length_;
  Buffer<double> storage_;
  std::vector<const double*> adjoints_;  // ∂S/∂branch, once multiplied by its scale
  std::vector<double> adjoint_scales_;
  std::vector<bool> is_last_reader_;  // of its metric
};

// The table of Derivatives::by_node, which is linear in the sums.
Matrix node_derivatives(const Kernel& kernel, const Vector& sums);

}  // namespace kernridge
