#include "kernridge/exact/pooled_system.hpp"

#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/neighbours/column_scales.hpp"
#include "kernridge/neighbours/local_factor.hpp"

namespace kernridge {
namespace {

// A box is pooled if the variance of the function's bend between its corners, and that of its rise,
// are at most these multiples of the noise of its mean. A mean feels only the bend, so that is what
// keeps a pool like its centroid. The pools around it predict the rise, which is limited only for a
// pool that stands alone. A tight limit on it would leave pools ever noisier as rows grow denser.
constexpr double kBendPerNoise = 0.3, kRisePerNoise = 1000;
// The corners say nothing of the inside of a box that is not small against the length scale.
constexpr double kLargestSquaredDiagonal = 0.25;
// Pools that predict a pool's rows. At the edge of a cluster the nearest all lie to one side, and
// with 12 of them clustered maps took twice the steps.
constexpr Index kNeighboursOnALine = 6, kNeighboursElsewhere = 32;
constexpr Index kPoolsPerTask = 256;
// Fetching one row from wherever it lies.
constexpr double kFlopsPerRow = 300;

template <class Work>
void for_each_pool(Index count, double flops, const Work& work) {
  parallel_for(ceil_div(count, kPoolsPerTask), flops, [&](Index task) {
    for (Index p = task * kPoolsPerTask; p < std::min(count, (task + 1) * kPoolsPerTask); ++p)
      work(p);
  });
}

// Whether the rows of a box, whose ridges have these reciprocals in sum, may be pooled.
bool is_uniform(const Kernel& kernel, const KdTree& tree, Index box, double precision) {
  const Points corners = tree.corners(box);
  if (std::equal(corners.row(0), corners.row(1), corners.row(1))) return true;
  if (!(tree.squared_distance(corners.row(0), corners.row(1)) <= kLargestSquaredDiagonal))
    return false;
  const Index dimension = corners.dimension;
  Matrix line(dimension, 3);
  line.leftCols(2) = Matrix::Map(corners.values, dimension, 2);
  line.col(2) = line.col(0) / 2 + line.col(1) / 2;
  const Points points{3, dimension, line.data()};
  constexpr Index kRoom = round_up(3, simd::kLanes);
  double low[kRoom], high[kRoom], middle[kRoom];
  kernel_row(kernel, points, 0, points, 0, 3, low);
  kernel_row(kernel, points, 1, points, 0, 3, high);
  kernel_row(kernel, points, 2, points, 0, 3, middle);
  // The variances of f(high) - f(low), and of their mean less f(middle).
  const double rise = low[0] + high[1] - 2 * low[1];
  const double bend = (low[0] + high[1] + 2 * low[1]) / 4 - low[2] - high[2] + middle[2];
  return rise * precision <= kRisePerNoise && bend * precision <= kBendPerNoise;
}

}  // namespace

struct PooledSystem::Pools {
  std::vector<Index> starts, rows;
  std::vector<double> shares, centroids, ridges;
};

PooledSystem::Pools PooledSystem::find_pools(const RidgeSystem& system, const Vector& scales) {
  const KdTree tree(system.points, scales);
  const Points points = tree.points();
  const auto& boxes = tree.boxes();
  Pools pools;
  pools.rows = tree.rows();
  for (const Index row : pools.rows)
    pools.shares.push_back(1 / std::max(system.ridge[row], kSmallestRidge));

  const auto precision_of = [&](Index first, Index end) {
    return Vector::Map(pools.shares.data() + first, end - first).sum();
  };
  for (std::vector<Index> pending{0}; !pending.empty(); checkpoint()) {
    const Index index = pending.back();
    const KdTree::Box box = boxes[index];
    pending.pop_back();
    if (is_uniform(system.kernel, tree, index, precision_of(box.first, box.end))) {
      pools.starts.push_back(box.first);
    } else if (box.left != 0) {
      pending.insert(pending.end(), {box.left + 1, box.left});
    } else {
      for (Index at = box.first; at < box.end; ++at) pools.starts.push_back(at);
    }
  }
  const Index count = std::ssize(pools.starts), dimension = points.dimension;
  pools.starts.push_back(tree.size());

  pools.ridges.resize(count);
  pools.centroids.resize(count * dimension);
  for_each_pool(count, kFlopsPerRow * double(tree.size()), [&](Index p) {
    const Index first = pools.starts[p], end = pools.starts[p + 1];
    pools.ridges[p] = 1 / precision_of(first, end);
    // Offsets from the first row are summed, so a column in which all agree keeps its exact value.
    double* centroid = pools.centroids.data() + p * dimension;
    for (Index at = first; at < end; ++at) {
      pools.shares[at] *= pools.ridges[p];
      for (Index k = 0; k < dimension; ++k) {
        centroid[k] += pools.shares[at] * (points.row(at)[k] - points.row(first)[k]);
      }
    }
    for (Index k = 0; k < dimension; ++k) centroid[k] += points.row(first)[k];
  });
  return pools;
}

PooledSystem::PooledSystem(const RidgeSystem& system)
    : PooledSystem(system, column_scales(system.kernel, system.points.dimension),
                   find_pools(system, column_scales(system.kernel, system.points.dimension))) {}

PooledSystem::PooledSystem(const RidgeSystem& system, const Vector& scales, const Pools& pools)
    : system_(system),
      tree_({std::ssize(pools.ridges), scales.size(), pools.centroids.data()}, scales),
      ridge_(tree_.size()),
      width_(std::min(tree_.size(), (scales.array() > 0).count() == 1 ? kNeighboursOnALine
                                                                      : kNeighboursElsewhere)) {
  starts_.reserve(tree_.size() + 1);
  rows_.reserve(system.size());
  shares_.reserve(system.size());
  for (Index p = 0; p < tree_.size(); ++p) {
    const Index found_as = tree_.rows()[p];
    const Index first = pools.starts[found_as], end = pools.starts[found_as + 1];
    ridge_[p] = pools.ridges[found_as];
    starts_.push_back(std::ssize(rows_));
    rows_.insert(rows_.end(), pools.rows.begin() + first, pools.rows.begin() + end);
    shares_.insert(shares_.end(), pools.shares.begin() + first, pools.shares.begin() + end);
    if (end - first == 1) continue;
    crowds_.push_back({p, entry_count_});
    entry_count_ += (end - first) * (width_ + 1);
  }
  starts_.push_back(system.size());
}

double PooledSystem::construction_bytes(const Points& points) {
  // Two copies of the rows, shares, starts and ridges, and the centroids.
  return KdTree::bytes(points.count, points.dimension) +
         8 * double(points.count * (9 + points.dimension));
}

double PooledSystem::bytes() const {
  const Index numbers =
      2 * (tree_.size() + system_.size()) + entry_count_ + std::ssize(crowds_) * (2 * width_ + 2);
  return KdTree::bytes(tree_.size(), tree_.scales().size()) + 8 * double(numbers);
}

double PooledSystem::preparation_flops() const {
  const double one_pool = LocalFactor::flops(system_.kernel, system_.points, width_);
  // A row costs about a tenth as much as a pool.
  return one_pool * (double(crowds_.size()) + double(entry_count_) / double(width_ + 1) / 10);
}

// Row i of pool p differs from the pool's mean by f(xᵢ) - f(centroid), and by noise that no mean
// knows anything of. So the means predict that difference by kriging, with covariances
// k(xᵢ, ·) - k(centroid, ·).
void PooledSystem::prepare() {
  if (entries_.data() || crowds_.empty()) return;
  entries_.reserve(entry_count_);
  neighbours_.resize(crowds_.size() * width_);
  const Kernel& kernel = system_.kernel;
  const Points centroids = tree_.points();
  const Vector diagonal = kernel_diagonal(kernel, system_.points);
  struct Worker {
    Worker(const Kernel& kernel, const Points& points, const Vector& ridge)
        : local(kernel, points, ridge) {}
    LocalFactor local;
    std::vector<Neighbour> found;
  };
  PerWorker<Worker> workers;
  Stage stage("preparing the preconditioner", double(crowds_.size()));
  for_each_pool(std::ssize(crowds_), preparation_flops(), [&](Index c) {
    auto& [local, found] = workers.get(kernel, centroids, ridge_);
    const Index pool = crowds_[c].pool;
    const std::span<Index> around(neighbours_.data() + c * width_, width_);
    tree_.nearest(centroids.row(pool), width_, found);
    around[0] = pool;
    for (Index k = 0, kept = 1; kept < width_; ++k) {
      if (found[k].position != pool) around[kept++] = found[k].position;
    }
    local.factor(around);

    Vector central(round_up(width_, simd::kLanes)), covariances(central.size());
    kernel_row(kernel, centroids, pool, local.points(), 0, width_, central.data());
    double* entries = entries_.data() + crowds_[c].first_entry;
    for (Index at = starts_[pool]; at < starts_[pool + 1]; ++at, entries += width_ + 1) {
      const Index row = rows_[at];
      kernel_row(kernel, system_.points, row, local.points(), 0, width_, covariances.data());
      auto weights = Vector::Map(entries, width_);
      weights = covariances.head(width_) - central.head(width_);
      local.forward(entries, width_);
      const double unexplained =
          diagonal[row] - 2 * covariances[0] + central[0] - weights.squaredNorm();
      local.backward(entries, width_);
      weights[0] += 1;
      const double noise = std::max(system_.ridge[row], kSmallestLocalRidge * diagonal[row]);
      entries[width_] = 1 / std::sqrt(noise + std::max(unexplained, 0.0));
      weights *= -entries[width_];
      if (at % 1024 == 0) checkpoint();
    }
    stage.advance(1);
  });
}

Matrix PooledSystem::precondition(const Matrix& r, const LinearMap& pooled_inverse) const {
  const Index pools = tree_.size(), crowds = std::ssize(crowds_), targets = r.cols();
  const double flops = kFlopsPerRow * double(r.size());
  Matrix means(pools, targets);
  for_each_pool(pools, flops, [&](Index p) {
    for (Index t = 0; t < targets; ++t) {
      double sum = 0;
      for (Index at = starts_[p]; at < starts_[p + 1]; ++at) sum += shares_[at] * r(rows_[at], t);
      means(p, t) = sum;
    }
  });
  Matrix pooled = pooled_inverse(means), z = Matrix::Zero(r.rows(), targets);

  // Eᵀ·E·r has a part that stays with each row, and one that goes back through the means.
  Matrix returned(width_, crowds);
  for (Index t = 0; t < targets && crowds > 0; ++t) {
    for_each_pool(crowds, flops / double(targets), [&](Index c) {
      const Index *around = neighbours_.data() + c * width_, pool = crowds_[c].pool;
      const double* entries = entries_.data() + crowds_[c].first_entry;
      double* sums = returned.col(c).data();
      std::fill_n(sums, width_, 0.0);
      for (Index at = starts_[pool]; at < starts_[pool + 1]; ++at, entries += width_ + 1) {
        double left = entries[width_] * r(rows_[at], t);
        for (Index k = 0; k < width_; ++k) left += entries[k] * means(around[k], t);
        for (Index k = 0; k < width_; ++k) sums[k] += entries[k] * left;
        z(rows_[at], t) = entries[width_] * left;
      }
    });
    for (Index k = 0; k < returned.size(); ++k) pooled(neighbours_[k], t) += returned.data()[k];
  }
  for_each_pool(pools, flops, [&](Index p) {
    for (Index t = 0; t < targets; ++t) {
      for (Index at = starts_[p]; at < starts_[p + 1]; ++at)
        z(rows_[at], t) += shares_[at] * pooled(p, t);
    }
  });
  return z;
}

}  // namespace kernridge
