#include "kernridge/neighbours/sparse_likelihood.hpp"

#include <cmath>
#include <map>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/neighbours/local_factor.hpp"
#include "kernridge/neighbours/maximin.hpp"

namespace kernridge {
namespace {

constexpr Index kRowsInBlock = 24, kNeighboursOfRow = 8;
// A short block, of which the coarsest spacings have one each, still gets about this many.
constexpr Index kNeighboursOfBlock = 64;
constexpr Index kBlocksPerTask = 16;
// Finding one neighbour.
constexpr double kSearchFlops = 1e4;

// The positions of each spacing, in the order of the tree, which keeps neighbours together.
using Layers = std::map<double, std::vector<Index>>;

// The most rows of any one layer, so that all together give about `most_rows`.
Index layer_limit(const Layers& layers, Index most_rows) {
  std::vector<Index> sizes;
  for (const auto& [spacing, positions] : layers) sizes.push_back(std::ssize(positions));
  std::ranges::sort(sizes);
  for (Index left = std::ssize(sizes); const Index size : sizes) {
    if (size * left > most_rows) return std::max(most_rows / left, kRowsInBlock);
    most_rows -= size;
    --left;
  }
  return sizes.back();
}

std::vector<std::span<const Index>> scored_blocks(const Layers& layers, Index most_rows) {
  const Index limit = layer_limit(layers, most_rows);
  std::vector<std::span<const Index>> blocks;
  for (const auto& [spacing, positions] : layers) {
    const Index size = std::ssize(positions), all = ceil_div(size, kRowsInBlock);
    const Index kept = std::min(all, ceil_div(limit, kRowsInBlock));
    for (Index k = 0; k < kept; ++k) {
      const Index block = (2 * k + 1) * all / (2 * kept);
      blocks.emplace_back(positions.data() + block * size / all,
                          positions.data() + (block + 1) * size / all);
    }
  }
  return blocks;
}

void add(Derivatives& total, const Derivatives& part) {
  if (total.by_node.size() == 0) {
    total = {part.by_node, part.by_scale, part.by_period, {}};
    return;
  }
  total.by_node += part.by_node;
  for (std::size_t m = 0; m < total.by_scale.size(); ++m) {
    total.by_scale[m] += part.by_scale[m];
    total.by_period[m] += part.by_period[m];
  }
}

}  // namespace

SparseLikelihood::SparseLikelihood(const Points& points, const Vector& scales, Index most_rows)
    : size_(points.count) {
  require(!points.is_sparse() && points.count > 0 && scales.size() == points.dimension,
          "a sparse likelihood needs dense points, and a scale for each column");
  const KdTree tree(points, scales);
  const MaximinOrder order(tree, MaximinOrder::Spacings::rounded);
  Layers layers;
  for (Index at = 0; at < size_; ++at) layers[order.spacings()[at]].push_back(at);
  const auto scored = scored_blocks(layers, most_rows);

  std::vector<std::vector<Index>> given(scored.size());
  const double flops = kSearchFlops * double(scored.size() * kRowsInBlock * kNeighboursOfRow);
  parallel_for(std::ssize(scored), flops, [&](Index b) {
    const KdTree::Filter earlier = order.before(scored[b].front());
    const Index count = std::max(kNeighboursOfRow, kNeighboursOfBlock / std::ssize(scored[b]));
    std::vector<Neighbour> found;
    std::vector<Index> all;
    for (const Index at : scored[b]) {
      tree.nearest(tree.points().row(at), count, found, &earlier);
      for (const Neighbour& neighbour : found) all.push_back(neighbour.position);
    }
    std::ranges::sort(all);
    given[b].assign(all.begin(), std::unique(all.begin(), all.end()));
  });
  for (std::size_t b = 0; b < scored.size(); ++b) {
    const Index known = std::ssize(given[b]), own = std::ssize(scored[b]);
    blocks_.push_back({std::ssize(rows_), known, known + own});
    for (const Index at : given[b]) rows_.push_back(tree.rows()[at]);
    for (const Index at : scored[b]) rows_.push_back(tree.rows()[at]);
    count_ += own;
  }
}

double SparseLikelihood::bytes(Index count, Index dimension, Index most_rows) {
  const double entries = double(std::min(count, most_rows) * (kNeighboursOfRow + 1));
  return KdTree::bytes(count, dimension) + 2 * MaximinOrder::bytes(count) +
         8 * entries * double(dimension + 3);
}

double SparseLikelihood::flops(const Kernel& kernel, const Points& points) const {
  double sum = 0;
  for (const Block& block : blocks_) sum += LocalFactor::flops(kernel, points, block.size);
  return sum;
}

// A block's factor L, and L⁻¹ times its rows of the columns.
struct SparseLikelihood::Factored {
  Factored(const Kernel& kernel, const Points& points, const Vector& ridge)
      : local(kernel, points, ridge) {}
  LocalFactor local;
  Matrix whitened;
};

template <class Work>
void SparseLikelihood::for_each_block(const Kernel& kernel, const Points& points,
                                      const Vector& ridge, ConstView columns,
                                      const Work& work) const {
  kernel.check(points, points);
  require(!points.is_sparse() && points.count == size_ && ridge.size() == size_ &&
              columns.rows() == size_,
          "the points, the ridge and the columns must have the likelihood's rows");
  const Index count = std::ssize(blocks_);
  PerWorker<Factored> workers;
  parallel_for(ceil_div(count, kBlocksPerTask), flops(kernel, points), [&](Index task) {
    Factored& own = workers.get(kernel, points, ridge);
    for (Index b = task * kBlocksPerTask; b < std::min(count, (task + 1) * kBlocksPerTask); ++b) {
      const Block& block = blocks_[b];
      const std::span<const Index> rows(rows_.data() + block.first, block.size);
      own.local.factor(rows);
      own.whitened.resize(block.size, columns.cols());
      for (Index i = 0; i < block.size; ++i) own.whitened.row(i) = columns.row(rows[i]);
      for (auto column : own.whitened.colwise()) own.local.forward(column.data(), block.size);
      work(task, block, own);
    }
  });
}

SparseLikelihood::Value SparseLikelihood::evaluate(const Kernel& kernel, const Points& points,
                                                   const Vector& ridge, ConstView columns) const {
  Value total{0, Matrix::Zero(columns.cols(), columns.cols())};
  std::vector<Value> parts(ceil_div(std::ssize(blocks_), kBlocksPerTask), total);
  for_each_block(kernel, points, ridge, columns,
                 [&](Index task, const Block& block, const Factored& own) {
                   for (Index i = block.given; i < block.size; ++i) {
                     parts[task].log_determinant += 2 * std::log(own.local(i, i));
                   }
                   const auto scored = own.whitened.bottomRows(block.size - block.given);
                   parts[task].gram += scored.transpose().lazyProduct(scored);
                 });
  for (const Value& part : parts) {
    total.log_determinant += part.log_determinant;
    total.gram += part.gram;
  }
  return total;
}

// For one row u of U, with z = u·columns and a = A⁻¹·columns on the rows before it,
//   d(-2·log uᵢ) = uᵀ·dA·u  and  dz = -uᵀ·dA·a - (z/2)·uᵀ·dA·u.
// So the row adds uᵀ·dA·v, for v = (1 - z·S·zᵀ)·u - 2·a·S·zᵀ and the shares S.
SparseLikelihood::Gradient SparseLikelihood::gradient(const Kernel& kernel, const Points& points,
                                                      const Vector& ridge, ConstView columns,
                                                      const Matrix& shares,
                                                      bool with_inputs) const {
  require(shares.rows() == columns.cols() && shares.cols() == columns.cols(),
          "the shares do not match the columns");
  Gradient total{{}, 0};
  std::vector<Gradient> parts(ceil_div(std::ssize(blocks_), kBlocksPerTask), total);
  Matrix by_entry(with_inputs ? std::ssize(rows_) : 0, points.dimension);
  const auto add_block = [&](Index task, const Block& block, const Factored& own) {
    const auto& [first, given, size] = block;
    Matrix solved = own.whitened, u = Matrix::Zero(size, size - given), v(size, size - given);
    solved.bottomRows(size - given).setZero();
    for (auto column : solved.colwise()) own.local.backward(column.data(), given);
    for (Index i = given, k = 0; i < size; ++i, ++k) {
      u(i, k) = 1;
      own.local.backward(u.col(k).data(), i + 1);
      const Vector z = own.whitened.row(i), pull = shares.lazyProduct(z);
      v.col(k) = (1 - z.dot(pull)) * u.col(k);
      for (Index t = 0; t < z.size(); ++t) {
        v.col(k) -= 2 * pull[t] * solved.col(t);
        solved.col(t) += z[t] * u.col(k);
      }
    }
    for (Index i = 0; i < size; ++i) {
      parts[task].by_log_ridge += ridge[rows_[first + i]] * u.row(i).dot(v.row(i));
    }
    const Derivatives found =
        contract_derivatives(kernel, own.local.points(), {}, view(u), view(v), with_inputs);
    add(parts[task].by_kernel, found);
    if (with_inputs) by_entry.middleRows(first, size) = found.by_input;
  };
  for_each_block(kernel, points, ridge, columns, add_block);
  for (const Gradient& part : parts) {
    add(total.by_kernel, part.by_kernel);
    total.by_log_ridge += part.by_log_ridge;
  }
  total.by_kernel.by_input = Matrix::Zero(with_inputs ? size_ : 0, points.dimension);
  for (Index k = 0; k < by_entry.rows(); ++k)
    total.by_kernel.by_input.row(rows_[k]) += by_entry.row(k);
  return total;
}

}  // namespace kernridge
