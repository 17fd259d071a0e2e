#include "kernridge/kernels/fused_products.hpp"

#include <cmath>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

// More rows than this are worth a panel of their own.
constexpr Index kFewRows = 4;
// Short products are also split along the sum, until there are this many tasks.
constexpr Index kEnoughTasks = 16;
constexpr Index kShortestSplit = 16 * kBlockUnit;
// One entry times one vector, without a register tile's reuse.
constexpr double kVectorFlops = 5;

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
  const Index span = std::max(kShortestSplit, ceil_div(cols, ceil_div(kEnoughTasks, blocks)));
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

void few_rows_product(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                      double flops, View out) {
  constexpr Index kRun = 512;
  sum_in_parts(1, cols.count, 3 * flops, out, [&](Index row, Index first, Index end, View to) {
    alignas(64) double k[kRun];
    Vector sum = Vector::Zero(v.cols());
    for (Index col = first; col < end; col += kRun) {
      const Index count = std::min(kRun, end - col);
      kernel_row(kernel, rows, row, cols, col, count, k);
      add_row_product(k, view(v.middleRows(col, count)), sum);
      checkpoint();
    }
    to = sum.transpose();
  });
}

double whole_product_flops(const Kernel& kernel, const Points& points, Index columns) {
  return kernel.flops_per_entry(points) + 2.2 * double(columns);
}

double triangle_product_flops(const Kernel& kernel, const Points& points, Index columns) {
  return kernel.flops_per_entry(points) / 2 + kVectorFlops * double(columns);
}

// Adds what the entries in rows [row, row_end) and columns [col, col_end) of the lower triangle,
// and their mirror images, contribute to out. v and out are padded to whole panels.
void add_triangle_part(BlockBuilder& builder, BlockShape shape, Index row, Index row_end, Index col,
                       Index col_end, const Matrix& v, Matrix& out) {
  for (; row < row_end; row += shape.rows) {
    const Index height = std::min(shape.rows, row_end - row);
    builder.load_rows(row, height);
    const auto sweep = [&](Index first, Index end, bool mirrored) {
      for (Index j = first; j < end; j += shape.cols) {
        const Panels<double> block = builder.values(j, std::min(shape.cols, end - j));
        for (Index t = 0; t < v.cols(); ++t) {
          multiply(as_column(&out(row, t), height), Update::add, block,
                   Operand<double>(&v(j, t), 1, 0));
          if (mirrored) add_transposed_product(&out(j, t), 1.0, block, &v(row, t));
        }
      }
    };
    sweep(col, std::min(col_end, row), true);
    if (col_end > row) sweep(row, row + height, false);
    checkpoint();
  }
}

// The pair of groups (i, j) adds to both groups' rows. In round r the pairs with i + j ≡ r touch
// each group once, so every row is summed in one order with no lock and no copy for each thread.
// A share is a run of these pairs.
struct Pairs {
  struct Pair {
    Index i, j;
    Index turn_of_i, turn_of_j;  // how many earlier pairs of the share touch that group
  };

  Pairs(Index rows, Index unit, Share share) : rows(rows) {
    // These give each part of the work about 32 pairs or more, so that the parts are nearly equal.
    const Index most_groups = std::max<Index>(48, Index(8 * std::sqrt(double(share.of))));
    size = round_up(std::max(ceil_div(rows, most_groups), std::min<Index>(rows / 8, 768)), unit);
    groups = ceil_div(rows, size);
    const Index count = groups * (groups + 1) / 2;
    const Index first = count * share.first / share.of, end = count * share.end / share.of;
    std::vector<Index> turns(groups);
    for (Index round = 0, place = 0; round < groups; ++round) {
      for (Index i = 0; i < groups; ++i) {
        const Index j = (round + groups - i) % groups;
        if (j > i || place++ < first || place > end) continue;
        list.push_back({i, j, turns[i], turns[j]});
        ++turns[i];
        if (j != i) ++turns[j];
      }
    }
  }

  Index start(Index group) const { return std::min(rows, group * size); }

  Index rows, size, groups;
  std::vector<Pair> list;
};

// For many columns, where evaluating an entry twice is quicker than using it twice.
Matrix product_by_rectangles(const Kernel& kernel, const Points& points, ConstView v,
                             const Pairs& pairs) {
  const std::vector<Index> all = every(points.count);
  const auto group = [&](Index i) {
    return PointSubset(points, {all.begin() + pairs.start(i), all.begin() + pairs.start(i + 1)});
  };
  Matrix out = Matrix::Zero(v.rows(), v.cols()), part;
  const auto add = [&](const Points& rows, Index i, const Points& cols, Index j) {
    part.resize(rows.count, v.cols());
    kernel_product(kernel, rows, cols, view(v.middleRows(pairs.start(j), cols.count)),
                   writable(part));
    out.middleRows(pairs.start(i), rows.count) += part;
  };
  for (const Pairs::Pair& pair : pairs.list) {
    const PointSubset first = group(pair.i), second = group(pair.j);
    add(first.points(), pair.i, second.points(), pair.j);
    if (pair.i != pair.j) add(second.points(), pair.j, first.points(), pair.i);
    checkpoint();
  }
  return out;
}

}  // namespace

void kernel_product(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                    View out) {
  kernel.check(rows, cols);
  require(v.rows() == cols.count && out.rows() == rows.count && out.cols() == v.cols(),
          "the coefficients do not match the points");
  if (out.size() == 0 || cols.count == 0) {
    out.setZero();
    return;
  }
  const double flops =
      double(rows.count) * double(cols.count) * whole_product_flops(kernel, cols, v.cols());
  if (rows.count <= kFewRows && !rows.is_sparse()) {
    return few_rows_product(kernel, rows, cols, v, flops, out);
  }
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
  const BlockShape shape = block_shape(points);
  const Pairs pairs(n, shape.rows, share);
  if (!by_triangle) return product_by_rectangles(kernel, points, v, pairs);

  Matrix padded = Matrix::Zero(round_up(n, kPanelRows), columns), out = padded;
  padded.topRows(n) = v;
  const double flops = symmetric_product_flops(kernel, points, columns) *
                       double(share.end - share.first) / double(share.of);
  std::vector<Milestone> turns_taken(pairs.groups);
  PerWorker<BlockBuilder> builders;
  parallel_for(std::ssize(pairs.list), flops, [&](Index task) {
    const auto [i, j, turn_of_i, turn_of_j] = pairs.list[task];
    wait_until(turns_taken[i], turn_of_i);
    wait_until(turns_taken[j], turn_of_j);
    add_triangle_part(builders.get(kernel, points, points), shape, pairs.start(i),
                      pairs.start(i + 1), pairs.start(j), pairs.start(j + 1), padded, out);
    turns_taken[i] = turn_of_i + 1;
    if (j != i) turns_taken[j] = turn_of_j + 1;
  });
  return out.topRows(n);
}

}  // namespace kernridge
