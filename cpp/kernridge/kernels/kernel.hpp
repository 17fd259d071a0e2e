#pragma once

#include <string_view>
#include <vector>

#include "kernridge/kernels/column_terms.hpp"
#include "kernridge/kernels/expression.hpp"
#include "kernridge/kernels/folding.hpp"
#include "kernridge/kernels/points.hpp"
#include "kernridge/kernels/program.hpp"

namespace kernridge {

// An expression, checked and made ready to evaluate.
class Kernel {
 public:
  // Throws std::invalid_argument unless the nodes form one tree over these metrics.
  Kernel(std::vector<Metric> metrics, std::vector<Node> nodes);

  // One profile of one metric on all columns, such as "rbf". Throws std::invalid_argument for an
  // unknown name.
  explicit Kernel(std::string_view name, KernelParameters parameters = {},
                  std::vector<double> scales = {});

  const std::vector<Metric>& metrics() const { return metrics_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const FoldedTree& folded() const { return folded_; }
  const Program& program() const { return program_; }
  // A quicker program for blocks of float64 points, or null.
  const GroupedKernel* grouped() const { return grouped_.get(); }

  // If one metric is precomputed, all are.
  bool is_precomputed() const {
    return !metrics_.empty() && metrics_[0].kind == MetricKind::precomputed;
  }

  // Whether every kernel matrix is known to be positive semidefinite.
  bool is_definite() const;

  // The cost of one entry, in the flops that a matrix product does in the same time.
  double flops_per_entry(const Points& points) const;

  // Throws std::invalid_argument unless k(rows, cols) can be evaluated.
  void check(const Points& rows, const Points& cols) const;

 private:
  std::vector<Metric> metrics_;
  std::vector<Node> nodes_;
  FoldedTree folded_;
  Program program_;
  std::shared_ptr<const GroupedKernel> grouped_;
};

}  // namespace kernridge
