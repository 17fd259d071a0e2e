#include "kernridge/kernels/fused_products.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

// More rows than this are worth a panel of their own.
constexpr Index kFewRows = 4;
// Short products are also split along the sum, until there are this many tasks.
constexpr Index kEnoughTasks = 16;
// One row meets this many points at a time, and every split is a multiple of it.
constexpr Index kRowRun = 8 * kBlockUnit;
constexpr Index kShortestSplit = 2 * kRowRun;
static_assert(kRowRun % TurnedPoints::kGroup == 0);

struct Worker {
  Worker(const Kernel& kernel, const Points& rows, const Points& cols)
      : builder(kernel, rows, cols) {}
  BlockBuilder builder;
  Buffer<double> sums;
};

// Calls part(first row, first column, end column, destination) for blocks of `height` rows. Each
// call sums over its columns, and the parts of a block are then added in order.
template <class Part>
void sum_in_parts(Index height, Index cols, double flops, View out, const Part& part) {
  const Index blocks = ceil_div(out.rows(), height);
  const Index span =
      std::max(kShortestSplit, round_up(ceil_div(cols, ceil_div(kEnoughTasks, blocks)), kRowRun));
  const Index splits = ceil_div(cols, span);
  Matrix later_parts(out.rows(), out.cols() * (splits - 1));
  Stage stage("multiplying", double(blocks * splits));
  parallel_for(blocks * splits, flops, [&](Index task) {
    const Index row = task / splits * height, split = task % splits;
    const Index count = std::min(height, out.rows() - row);
    part(row, split * span, std::min(cols, (split + 1) * span),
         split == 0
             ? writable(out.middleRows(row, count))
             : writable(later_parts.block(row, (split - 1) * out.cols(), count, out.cols())));
    stage.advance(1);
  });
  for (Index j = 0; j < later_parts.cols(); j += out.cols()) {
    out += later_parts.middleCols(j, out.cols());
  }
}

// sum += kᵀ·v, reading v in the order that it is stored.
void add_row_product(const double* k, ConstView v, Vector& sum) {
  using Run = Eigen::Map<const Vector>;
  if (v.rowStride() == 1) {
    for (Index t = 0; t < v.cols(); ++t) {
      sum[t] += Run(k, v.rows()).dot(Run(v.col(t).data(), v.rows()));
    }
  } else if (v.colStride() == 1) {
    for (Index j = 0; j < v.rows(); ++j) sum += k[j] * Run(v.row(j).data(), v.cols());
  } else {
    for (Index j = 0; j < v.rows(); ++j) sum += k[j] * v.row(j).transpose();
  }
}

// False if there is nothing to sum, and so `out` is zero.
bool starts_product(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                    View out) {
  kernel.check(rows, cols);
  require(v.rows() == cols.count && out.rows() == rows.count && out.cols() == v.cols(),
          "the coefficients do not match the points");
  if (cols.count == 0) out.setZero();
  return out.size() > 0 && cols.count > 0;
}

double whole_product_flops(const Kernel& kernel, const Points& points, Index columns) {
  return kernel.flops_per_entry(points) + 2.2 * double(columns);
}

double triangle_product_flops(const Kernel& kernel, const Points& points, Index columns) {
  return kernel.flops_per_entry(points) / 2 + triangle_entry_flops(columns);
}

}  // namespace

void few_rows_product(const Kernel& kernel, const Points& rows, const Points& cols,
                      const TurnedPoints* turned, ConstView v, View out) {
  if (!starts_product(kernel, rows, cols, v, out)) return;
  require(!rows.is_sparse() && (!turned || turned->has_shape_of(cols)),
          "the points must be dense, and match their turned copy");
  if (!TurnedPoints::can_evaluate(kernel)) turned = nullptr;
  // Along one point's features, a metric runs at about a third of the speed of a block.
  const double flops = double(rows.count) * double(cols.count) * (turned ? 1.5 : 3) *
                       whole_product_flops(kernel, {cols.count, cols.dimension}, v.cols());
  sum_in_parts(1, cols.count, flops, out, [&](Index row, Index first, Index end, View to) {
    alignas(64) double k[kRowRun];
    Buffer<double> scratch;
    Vector sum = Vector::Zero(v.cols());
    for (Index col = first; col < end; col += kRowRun) {
      const Index count = std::min(kRowRun, end - col);
      if (turned) {
        turned->kernel_row(kernel, rows.row(row), col, count, k, scratch);
      } else {
        kernel_row(kernel, rows, row, cols, col, count, k);
      }
      add_row_product(k, view(v.middleRows(col, count)), sum);
      checkpoint();
    }
    to = sum.transpose();
  });
}

void kernel_product(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                    View out) {
  if (rows.count <= kFewRows && !rows.is_sparse()) {
    return few_rows_product(kernel, rows, cols, nullptr, v, out);
  }
  if (!starts_product(kernel, rows, cols, v, out)) return;
  const auto flops_as_on = [&](const Points& points) {
    return double(rows.count) * double(cols.count) * whole_product_flops(kernel, points, v.cols());
  };
  // Asking also packs whole numbers, on all threads.
  const double flops = std::max(flops_as_on(rows), flops_as_on(cols));
  const BlockShape shape = block_shape(rows, v.cols());
  PerWorker<Worker> workers;
  sum_in_parts(shape.rows, cols.count, flops, out, [&](Index row, Index first, Index end, View to) {
    Worker& worker = workers.get(kernel, rows, cols);
    worker.builder.load_rows(row, to.rows());
    const auto sums = Panels<double>::in(worker.sums, to.rows(), to.cols());
    for (Index col = first, done = 1; col < end; col += shape.cols, ++done) {
      const Index count = std::min(shape.cols, end - col);
      multiply(sums, col == first ? Update::assign : Update::add, worker.builder.values(col, count),
               Operand<double>::of(v.middleRows(col, count)));
      if (done % 8 == 0) checkpoint();
    }
    sums.visit([&](Index i, Index t, double sum) { to(i, t) = sum; });
  });
}

double symmetric_product_flops(const Kernel& kernel, const Points& points, Index columns) {
  return double(points.count) * double(points.count) *
         std::min(whole_product_flops(kernel, points, columns),
                  triangle_product_flops(kernel, points, columns));
}

Matrix symmetric_kernel_product(const Kernel& kernel, const Points& points, ConstView v,
                                Share share) {
  const Index n = points.count, columns = v.cols();
  require(v.rows() == n, "the coefficients do not match the points");
  require(0 <= share.first && share.first <= share.end && share.end <= share.of && share.of > 0,
          "the share must lie within the whole");
  const bool by_triangle = triangle_product_flops(kernel, points, columns) <
                           whole_product_flops(kernel, points, columns);
  if (!by_triangle && share.end - share.first == share.of) {
    Matrix out(n, columns);
    kernel_product(kernel, points, points, v, writable(out));
    return out;
  }
  PerWorker<BlockBuilder> builders;
  const BlockSource<double> source = [&](Index row, Index rows, Index col, Index cols) {
    BlockBuilder& builder = builders.get(kernel, points, points);
    builder.load_rows(row, rows);
    return builder.values(col, cols);
  };
  const BlockShape shape = block_shape(points, columns);
  return triangle_product(source, shape.rows, shape.cols, v,
                          symmetric_product_flops(kernel, points, columns), share);
}

}  // namespace kernridge
