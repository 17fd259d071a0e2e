#include "kernridge/kernels/derivatives.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/metric_adjoint.hpp"
#include "kernridge/kernels/tree_adjoint.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

// Of one entry, the derivatives cost about this many times the value.
constexpr double kDerivativeCost = 3;

// What one strip of rows adds to the derivatives in the parameters.
struct StripSums {
  explicit StripSums(const Kernel& kernel)
      : by_branch(
            Matrix::Zero(std::max<Index>(std::ssize(kernel.folded().branches()), 1), kBranchSums)) {
    for (const Metric& metric : kernel.metrics()) {
      by_scale.push_back(Vector::Zero(std::ssize(metric.scales)));
      by_period.push_back(Vector::Zero(std::ssize(metric.periods)));
    }
  }

  void add(double factor, const StripSums& other) {
    by_branch += factor * other.by_branch;
    for (std::size_t m = 0; m < by_scale.size(); ++m) {
      by_scale[m] += factor * other.by_scale[m];
      by_period[m] += factor * other.by_period[m];
    }
  }

  Matrix by_branch;
  std::vector<Vector> by_scale, by_period;
};

// Reverse mode through a whole kernel, for Σ weight·k over a strip of rows, on one thread.
class StripAdjoint {
 public:
  StripAdjoint(const Kernel& kernel, const Points& rows, const Points& cols,
               MetricAdjoint::Wanted wanted)
      : kernel_(kernel),
        dimension_(rows.dimension),
        blocks_(metric_blocks(kernel, rows, cols)),
        adjoints_(blocks_.size()),
        tree_(kernel),
        values_(blocks_.size()),
        by_metric_(blocks_.size()) {
    for (const Node& node : kernel.nodes()) {
      if (!node.is_profile() || adjoints_[node.argument]) continue;
      adjoints_[node.argument] =
          metric_adjoint(kernel.metrics()[node.argument], rows, cols, wanted);
    }
  }

  void load_rows(Index first, Index count) {
    for (std::size_t m = 0; m < blocks_.size(); ++m) {
      blocks_[m]->load_rows(first, count);
      if (adjoints_[m]) adjoints_[m]->load_rows(first, count);
    }
  }

  // `weights` is stored without gaps, and its spare rows are zero.
  void add(Index first_col, Panels<double> weights, StripSums& sums) {
    const Index size = weights.count() * weights.stride;
    const auto block = [&](double* data) {
      return Panels<double>{data, weights.rows, weights.cols, weights.stride};
    };
    double* next = storage_.reserve(2 * std::ssize(blocks_) * size);
    for (std::size_t m = 0; m < blocks_.size(); ++m) {
      values_[m] = next, next += size;
      if (adjoints_[m]) by_metric_[m] = next, next += size;
      blocks_[m]->fill(first_col, block(values_[m]));
      repeat_last_row(block(values_[m]));
    }
    tree_.add(size, weights.data, values_, by_metric_, sums.by_branch);
    for (std::size_t m = 0; m < blocks_.size(); ++m) {
      if (adjoints_[m]) adjoints_[m]->add(first_col, block(values_[m]), block(by_metric_[m]));
    }
    checkpoint();
  }

  // `by_input` has the loaded rows, or none if they are not wanted.
  void finish(StripSums& sums, View by_input) {
    for (std::size_t m = 0; m < blocks_.size(); ++m) {
      if (!adjoints_[m]) continue;
      const Metric& metric = kernel_.metrics()[m];
      adjoints_[m]->finish(sums.by_scale[m], sums.by_period[m],
                           writable(by_input.middleCols(metric.first, metric.width(dimension_))));
    }
  }

 private:
  // Spare rows stand for the origin, where a kernel can be NaN, which no zero weight would cancel.
  static void repeat_last_row(Panels<double> block) {
    const Index used = block.rows % kPanelRows;
    for (Index j = 0; j < block.cols && used > 0; ++j) {
      double* column = block.at(block.count() - 1, j);
      std::fill(column + used, column + kPanelRows, column[used - 1]);
    }
  }

  const Kernel& kernel_;
  Index dimension_;
  std::vector<std::unique_ptr<MetricBlock>> blocks_;
  std::vector<std::unique_ptr<MetricAdjoint>> adjoints_;
  TreeAdjoint tree_;
  std::vector<double*> values_, by_metric_;
  Buffer<double> storage_;
};

struct DerivativeWorker {
  DerivativeWorker(const Kernel& kernel, const Points& rows, const Points& cols,
                   MetricAdjoint::Wanted wanted)
      : strip(kernel, rows, cols, wanted) {}
  StripAdjoint strip;
  Buffer<double> weights, factors;
};

// Two blocks for each metric wait in the second cache level. Taller strips reuse more of what they
// load, but a triangle cut into few strips wastes much above its diagonal.
BlockShape strip_shape(const Kernel& kernel, Index row_count) {
  constexpr Index kWaitingValues = 1 << 15, kEnoughStrips = 10, kMostUnits = 4;
  const Index metrics = std::max<Index>(std::ssize(kernel.metrics()), 1);
  const Index rows =
      kBlockUnit *
      std::clamp<Index>(row_count / kEnoughStrips / kBlockUnit / metrics, 1, kMostUnits);
  const Index cols = round_up(ceil_div(kWaitingValues, 2 * metrics * rows), kTileColumns);
  return {rows, std::min(cols, 2 * kBlockUnit)};
}

}  // namespace

void kernel_gradient(const Kernel& kernel, const Points& rows, const Points& cols, const Vector& c,
                     View out) {
  kernel.check(rows, cols);
  require(c.size() == cols.count, "the coefficients do not match the points");
  out.setZero();
  const BlockShape shape = strip_shape(kernel, rows.count);
  const double flops =
      kDerivativeCost * double(rows.count * cols.count) * kernel.flops_per_entry(rows);
  PerWorker<DerivativeWorker> workers;
  parallel_for(ceil_div(rows.count, shape.rows), flops, [&](Index task) {
    DerivativeWorker& worker = workers.get(kernel, rows, cols, MetricAdjoint::Wanted{false, true});
    const Index first = task * shape.rows, count = std::min(shape.rows, rows.count - first);
    StripSums unused(kernel);
    worker.strip.load_rows(first, count);
    for (Index col = 0; col < cols.count; col += shape.cols) {
      const auto weights =
          Panels<double>::in(worker.weights, count, std::min(shape.cols, cols.count - col));
      weights.assign([&](Index, Index j) { return c[col + j]; });
      worker.strip.add(col, weights, unused);
    }
    worker.strip.finish(unused, writable(out.middleRows(first, count)));
  });
}

SymmetricPart symmetric_part(ConstView dense) {
  return [dense](Index row, Index col, Panels<double> block) {
    block.assign(
        [&](Index i, Index j) { return (dense(row + i, col + j) + dense(col + j, row + i)) / 2; });
  };
}

Derivatives contract_derivatives(const Kernel& kernel, const Points& points,
                                 const SymmetricPart& dense, ConstView left, ConstView right,
                                 bool with_inputs) {
  kernel.check(points, points);
  const Index n = points.count, rank = left.cols();
  require(left.rows() == n && right.rows() == n && right.cols() == rank,
          "the weights do not match the points");
  // K is symmetric, so only the symmetric part of M counts. Each entry below the diagonal stands
  // for two, but an input's derivative is twice the sum over its whole row.
  Matrix swapped(n, 2 * rank);
  swapped.leftCols(rank) = right, swapped.rightCols(rank) = left;
  Matrix by_input = Matrix::Zero(with_inputs ? n : 0, points.dimension);
  const BlockShape shape = strip_shape(kernel, n);
  const Index strips = ceil_div(n, shape.rows);
  std::vector<StripSums> sums(strips, StripSums(kernel));
  const double flops = kDerivativeCost * double(n * n) / 2 * kernel.flops_per_entry(points);
  PerWorker<DerivativeWorker> workers;
  parallel_for(strips, flops, [&](Index task) {
    DerivativeWorker& worker =
        workers.get(kernel, points, points, MetricAdjoint::Wanted{true, with_inputs});
    const Index first = (strips - 1 - task) * shape.rows;  // longest first
    const Index count = std::min(shape.rows, n - first);
    const auto factors = Panels<double>::in(worker.factors, count, 2 * rank);
    factors.assign(
        [&](Index i, Index j) { return swapped(first + i, (j + rank) % (2 * rank)) / 2; });
    worker.strip.load_rows(first, count);
    const auto sweep = [&](Index begin, Index end, double share) {
      for (Index col = begin; col < end; col += shape.cols) {
        const auto m = Panels<double>::in(worker.weights, count, std::min(shape.cols, end - col));
        if (dense) dense(first, col, m);
        multiply(m, dense ? Update::add : Update::assign, factors,
                 Operand<double>::of(swapped.middleRows(col, m.cols).transpose()));
        if (share != 1) Vector::Map(m.data, m.count() * m.stride) *= share;
        worker.strip.add(col, m, sums[task]);
      }
    };
    sweep(0, with_inputs ? n : first, 1);
    if (!with_inputs) sweep(first, first + count, 0.5);
    worker.strip.finish(sums[task], writable(by_input.middleRows(with_inputs ? first : 0,
                                                                 with_inputs ? count : 0)));
  });
  StripSums total(kernel);
  for (const StripSums& strip : sums) total.add(with_inputs ? 1 : 2, strip);
  by_input *= 2;
  return {node_derivatives(kernel, total.by_branch), std::move(total.by_scale),
          std::move(total.by_period), std::move(by_input)};
}

}  // namespace kernridge
