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

// The derivatives in the parameters, for each of some rows, or as one row of totals.
struct Sums {
  Sums(const Kernel& kernel, Index rows)
      : by_branch(Matrix::Zero(rows, TreeAdjoint::sum_count(kernel))) {
    for (const Metric& metric : kernel.metrics()) {
      by_scale.push_back(Matrix::Zero(rows, std::ssize(metric.scales)));
      by_period.push_back(Matrix::Zero(rows, std::ssize(metric.periods)));
    }
  }

  Matrix by_branch;
  std::vector<Matrix> by_scale, by_period;
};

// Reverse mode through a whole kernel, for Σ weight·k over a strip of rows, on one thread.
class StripAdjoint {
 public:
  StripAdjoint(const Kernel& kernel, const Points& rows, const Points& cols,
               MetricAdjoint::Wanted wanted, std::span<const Matrix> features)
      : kernel_(kernel),
        features_(features),
        dimension_(rows.dimension),
        blocks_(metric_blocks(kernel, rows, cols)),
        adjoints_(blocks_.size()),
        tree_(kernel),
        values_(blocks_.size()),
        by_metric_(blocks_.size()),
        product_storage_(features.size()),
        products_(features.size()) {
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
    by_branch_ = Panels<double>::in(branch_storage_, count, TreeAdjoint::sum_count(kernel_));
    by_branch_.set_zero();
    for (std::size_t m = 0; m < features_.size(); ++m) {
      products_[m] = Panels<double>::in(product_storage_[m], count, features_[m].cols());
      products_[m].set_zero();
    }
  }

  // `weights` is stored without gaps, and its spare rows are zero.
  void add(Index first_col, Panels<double> weights) {
    const Index size = weights.count() * weights.stride;
    const auto block = [&](double* data) {
      return Panels<double>{data, weights.rows, weights.cols, weights.stride};
    };
    double* next = storage_.reserve(2 * std::ssize(blocks_) * size);
    for (std::size_t m = 0; m < blocks_.size(); ++m) {
      values_[m] = next, next += size;
      if (adjoints_[m] || has_features(m)) by_metric_[m] = next, next += size;
      blocks_[m]->fill(first_col, block(values_[m]));
      repeat_last_row(block(values_[m]));
    }
    tree_.add(weights, values_, by_metric_, by_branch_);
    for (std::size_t m = 0; m < blocks_.size(); ++m) {
      if (has_features(m)) {
        multiply(products_[m], Update::add, block(by_metric_[m]),
                 Operand<double>::of(features_[m].middleRows(first_col, weights.cols)));
      }
      if (adjoints_[m]) adjoints_[m]->add(first_col, block(values_[m]), block(by_metric_[m]));
    }
    checkpoint();
  }

  // Adds the loaded rows' sums to those from `first` on, or to the one row of totals. `by_input`
  // has the loaded rows, or none if they are not wanted.
  void finish(Sums& sums, Index first, View by_input) {
    const Index step = sums.by_branch.rows() > 1, count = step ? by_branch_.rows : 1;
    by_branch_.visit(
        [&](Index i, Index k, double sum) { sums.by_branch(first + i * step, k) += sum; });
    for (std::size_t m = 0; m < blocks_.size(); ++m) {
      if (!adjoints_[m]) continue;
      const Metric& metric = kernel_.metrics()[m];
      adjoints_[m]->finish(writable(sums.by_scale[m].middleRows(first, count)),
                           writable(sums.by_period[m].middleRows(first, count)),
                           writable(by_input.middleCols(metric.first, metric.width(dimension_))));
    }
  }

  // For the loaded rows, the sums of ∂S/∂metric times that metric's features.
  Panels<double> products(std::size_t metric) const { return products_[metric]; }

 private:
  bool has_features(std::size_t m) const { return m < features_.size() && features_[m].cols() > 0; }

  // Spare rows stand for the origin, where a kernel can be NaN, which no zero weight would cancel.
  static void repeat_last_row(Panels<double> block) {
    const Index used = block.rows % kPanelRows;
    for (Index j = 0; j < block.cols && used > 0; ++j) {
      double* column = block.at(block.count() - 1, j);
      std::fill(column + used, column + kPanelRows, column[used - 1]);
    }
  }

  const Kernel& kernel_;
  std::span<const Matrix> features_;
  Index dimension_;
  std::vector<std::unique_ptr<MetricBlock>> blocks_;
  std::vector<std::unique_ptr<MetricAdjoint>> adjoints_;
  TreeAdjoint tree_;
  std::vector<double*> values_, by_metric_;
  Buffer<double> storage_, branch_storage_;
  std::vector<Buffer<double>> product_storage_;
  Panels<double> by_branch_;
  std::vector<Panels<double>> products_;
};

struct DerivativeWorker {
  DerivativeWorker(const Kernel& kernel, const Points& rows, const Points& cols,
                   MetricAdjoint::Wanted wanted, std::span<const Matrix> features = {})
      : strip(kernel, rows, cols, wanted, features) {}

  // Takes Σⱼ cⱼ·Kᵢⱼ for each row i of a strip.
  void add_products(Index first, Index count, const Vector& c, Index block_cols) {
    strip.load_rows(first, count);
    for (Index col = 0; col < c.size(); col += block_cols) {
      const auto block = Panels<double>::in(weights, count, std::min(block_cols, c.size() - col));
      block.assign([&](Index, Index j) { return c[col + j]; });
      strip.add(col, block);
    }
  }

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
    Sums unused(kernel, 1);
    worker.add_products(first, count, c, shape.cols);
    worker.strip.finish(unused, 0, writable(out.middleRows(first, count)));
  });
}

DerivativeProducts derivative_products(const Kernel& kernel, const Points& points, const Vector& c,
                                       const std::vector<Matrix>& features) {
  kernel.check(points, points);
  const Index n = points.count;
  require(c.size() == n && features.size() == kernel.metrics().size(),
          "the coefficients or the features do not match");
  Sums sums(kernel, n);
  std::vector<Matrix> by_metric;
  double entry_flops = kDerivativeCost * kernel.flops_per_entry(points);
  for (const Matrix& own : features) {
    require(own.rows() == n, "the features do not match the points");
    by_metric.emplace_back(n, own.cols());
    entry_flops += 2 * double(own.cols());
  }
  const BlockShape shape = strip_shape(kernel, n);
  Matrix no_inputs(0, points.dimension);
  PerWorker<DerivativeWorker> workers;
  parallel_for(ceil_div(n, shape.rows), double(n * n) * entry_flops, [&](Index task) {
    DerivativeWorker& worker =
        workers.get(kernel, points, points, MetricAdjoint::Wanted{true, false, true}, features);
    const Index first = task * shape.rows;
    worker.add_products(first, std::min(shape.rows, n - first), c, shape.cols);
    worker.strip.finish(sums, first, writable(no_inputs));
    for (std::size_t m = 0; m < features.size(); ++m) {
      worker.strip.products(m).visit(
          [&](Index i, Index k, double sum) { by_metric[m](first + i, k) = sum; });
    }
  });
  // Few entries of the map from branches to nodes are not zero.
  const Index count = sums.by_branch.cols();
  Matrix by_node;
  for (Index k = 0; k < count; ++k) {
    const Vector shares =
        node_derivatives(kernel, Vector::Unit(count, k)).reshaped<Eigen::RowMajor>();
    if (k == 0) by_node.setZero(n, shares.size());
    for (Index j = 0; j < shares.size(); ++j) {
      if (shares[j] != 0) by_node.col(j) += shares[j] * sums.by_branch.col(k);
    }
  }
  return {std::move(by_node), std::move(sums.by_scale), std::move(sums.by_period),
          std::move(by_metric)};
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
  std::vector<Sums> sums(std::max<Index>(strips, 1), Sums(kernel, 1));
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
        worker.strip.add(col, m);
      }
    };
    sweep(0, with_inputs ? n : first, 1);
    if (!with_inputs) sweep(first, first + count, 0.5);
    worker.strip.finish(
        sums[task], 0,
        writable(by_input.middleRows(with_inputs ? first : 0, with_inputs ? count : 0)));
  });
  const auto total = [&](const auto& part) {
    Vector sum = part(sums[0]).row(0);
    for (Index s = 1; s < strips; ++s) sum += part(sums[s]).row(0);
    return Vector((with_inputs ? 1.0 : 2.0) * sum);
  };
  Derivatives found{node_derivatives(kernel, total([](Sums& s) -> Matrix& { return s.by_branch; })),
                    {},
                    {},
                    2 * by_input};
  for (std::size_t m = 0; m < kernel.metrics().size(); ++m) {
    found.by_scale.push_back(total([m](Sums& s) -> Matrix& { return s.by_scale[m]; }));
    found.by_period.push_back(total([m](Sums& s) -> Matrix& { return s.by_period[m]; }));
  }
  return found;
}

}  // namespace kernridge
