#include "kernridge/neighbours/nearest_rows.hpp"

#include <cmath>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/neighbours/column_scales.hpp"
#include "kernridge/neighbours/local_factor.hpp"

namespace kernridge {
namespace {

// In a gap, the nearest rows all lie on one shore. So a few more are taken from ever thinner
// samples of the data, whose spacing starts at this share of the nearest rows' radius and doubles.
constexpr Index kSamples = 4, kRowsPerSample = 16;
constexpr double kFinestSpacing = 0.25;
constexpr Index kMostRows = NearestRows::kNearest + kSamples * kRowsPerSample;
// Pools are tried where noise is this share of the variance, and the farther rows still lower it by
// this share.
constexpr double kNoisyShare = 0.1, kUnsettledShare = 0.01;
// More noise only raises a variance, and with this share of k(x, x) no pivot is lost to rounding.
constexpr double kLeastNoise = 16 * kSmallestLocalRidge;
constexpr Index kQueriesPerTask = 16, kPoolsPerTask = 256, kProbes = 64;
// Each level has about a seventh of the points of the one before.
constexpr double kAllLevels = 1.25;

Vector in_tree_order(const KdTree& tree, const Vector& values) { return values(tree.rows()); }

}  // namespace

// One thread's estimate of f at one point after another.
class NearestRows::Kriging {
 public:
  explicit Kriging(const NearestRows& rows) : kernel_(rows.kernel_), levels_(rows.levels_) {
    for (const Level& level : levels_) {
      factors_.emplace_back(kernel_, level.tree.points(), level.ridge);
    }
  }

  struct Estimate {
    double variance, from_noise;
    double from_nearest;  // the variance that the nearer half of the nearest rows would leave
  };

  // With weights w, the error is f(x) - Σ w·f(centroid), less Σ w·(mean of f - f(centroid)), less
  // noise. The deviations of the first two add at most.
  Estimate estimate(std::size_t depth, const Points& x, double squared_hole = -1) {
    const Level& level = levels_[depth];
    LocalFactor& local = factors_[depth];
    double prior[simd::kLanes];
    kernel_row(kernel_, x, 0, x, 0, 1, prior);
    choose(level, x.values, squared_hole);
    const Index count = std::ssize(chosen_);
    if (count == 0) return {prior[0], 0, prior[0]};
    local.factor(chosen_);
    kernel_row(kernel_, x, 0, local.points(), 0, count, weights_.data());
    local.forward(weights_.data(), count);
    const double from_nearest =
        prior[0] - weights().head(std::min(count, kNearest / 2)).squaredNorm();
    double signal = prior[0] - weights().squaredNorm(), scatter = 0, noise = 0;
    local.backward(weights_.data(), count);
    for (Index k = 0; k < count; ++k) {
      const double weight = weights_[k];
      signal -= weight * weight * level.ridge[chosen_[k]];
      noise += weight * weight * level.noise[chosen_[k]];
      scatter += std::abs(weight) * level.scatter[chosen_[k]];
    }
    return {std::pow(std::sqrt(std::max(signal, 0.0)) + scatter, 2) + noise, noise, from_nearest};
  }

  // Among dense and noisy rows, the same count of pools averages more of the noise away.
  Estimate best_estimate(const Points& x) {
    Estimate best = estimate(0, x);
    const double from_nearest = best.from_nearest;
    for (std::size_t depth = 1; depth < levels_.size(); ++depth) {
      if (best.from_noise < kNoisyShare * best.variance) break;
      if (depth == 1 && from_nearest < (1 + kUnsettledShare) * best.variance) break;
      const Estimate coarser = estimate(depth, x);
      if (!(coarser.variance < best.variance)) break;
      best = coarser;
    }
    return {best.variance, best.from_noise, from_nearest};
  }

  // To the last of the nearest rows.
  double squared_radius(const double* x) {
    levels_[0].tree.nearest(x, kNearest, found_);
    return found_.back().squared_distance;
  }

  // Those of the last estimate.
  const std::vector<Index>& chosen() const { return chosen_; }
  Eigen::Map<const Vector> weights() const { return {weights_.data(), std::ssize(chosen_)}; }

 private:
  void choose(const Level& level, const double* x, double squared_hole) {
    const KdTree& tree = level.tree;
    tree.nearest(x, tree.size() <= kMostRows ? kMostRows : kNearest, found_, nullptr, squared_hole);
    chosen_.clear();
    for (const Neighbour& neighbour : found_) chosen_.push_back(neighbour.position);
    if (std::ssize(chosen_) != kNearest) return;
    double squared_spacing = kFinestSpacing * kFinestSpacing * found_.back().squared_distance;
    for (Index sample = 0; sample < kSamples; ++sample, squared_spacing *= 4) {
      const KdTree::Filter thinned = level.order.spaced_beyond(squared_spacing);
      tree.nearest(x, 2 * kRowsPerSample, found_, &thinned, squared_hole);
      const std::size_t most = chosen_.size() + kRowsPerSample;
      for (const Neighbour& neighbour : found_) {
        if (chosen_.size() < most && std::ranges::count(chosen_, neighbour.position) == 0) {
          chosen_.push_back(neighbour.position);
        }
      }
    }
  }

  const Kernel& kernel_;
  const std::vector<Level>& levels_;
  std::vector<LocalFactor> factors_;
  std::vector<Neighbour> found_;
  std::vector<Index> chosen_;
  Vector weights_ = Vector(round_up(kMostRows, simd::kLanes));
};

NearestRows::Level::Level(const Kernel& kernel, KdTree points, const Vector& own_noise,
                          const Vector& own_scatter)
    : tree(std::move(points)),
      order(tree),
      noise(in_tree_order(tree, own_noise)
                .cwiseMax(kLeastNoise * kernel_diagonal(kernel, tree.points()))
                .cwiseMax(kSmallestRidge)),
      scatter(in_tree_order(tree, own_scatter)),
      ridge(noise + scatter.cwiseAbs2()) {}

NearestRows::NearestRows(const Kernel& kernel, const Points& points, const Vector& ridge)
    : kernel_(kernel) {
  kernel.check(points, points);
  require(has_neighbours(kernel, points) && points.count > 0 && ridge.size() == points.count,
          "nearest rows need dense points, a ridge for each, and a kernel with a length scale");
  Stage stage("finding neighbours", 1);
  levels_.emplace_back(kernel, KdTree(points, column_scales(kernel, points.dimension)), ridge,
                       Vector::Zero(points.count));
  while (levels_.back().tree.size() > kMostRows) levels_.push_back(pooled(levels_.back()));
}

double NearestRows::bytes(Index count, Index dimension) {
  constexpr double kVectors = 6;
  return kAllLevels * (KdTree::bytes(count, dimension) + MaximinOrder::bytes(count) +
                       kVectors * 8 * double(count));
}

// Each leaf of the tree becomes one point.
NearestRows::Level NearestRows::pooled(const Level& finer) const {
  std::vector<KdTree::Box> leaves = finer.tree.boxes();
  std::erase_if(leaves, [](const KdTree::Box& box) { return box.left != 0; });
  const Points points = finer.tree.points();
  const Index count = std::ssize(leaves), dimension = points.dimension;
  Matrix centroids(dimension, count);
  Vector noise(count), scatter(count);
  const double flops = double(count) * LocalFactor::flops(kernel_, points, points.count / count);
  parallel_for(ceil_div(count, kPoolsPerTask), flops, [&](Index task) {
    for (Index p = task * kPoolsPerTask; p < std::min(count, (task + 1) * kPoolsPerTask); ++p) {
      const Index first = leaves[p].first, size = leaves[p].size();
      // The pool's points and then its centroid, with the weights of their difference.
      Matrix own(dimension, size + 1);
      Vector shares(size + 1), row(round_up(size + 1, simd::kLanes));
      own.leftCols(size) = Matrix::Map(points.row(first), dimension, size);
      shares.head(size) = finer.noise.segment(first, size).cwiseInverse();
      noise[p] = 1 / shares.head(size).sum();
      shares.head(size) *= noise[p];
      shares[size] = -1;
      centroids.col(p) = own.col(0);
      for (Index i = 1; i < size; ++i) centroids.col(p) += shares[i] * (own.col(i) - own.col(0));
      own.col(size) = centroids.col(p);

      const Points all{size + 1, dimension, own.data()};
      double variance = 0;
      for (Index i = 0; i <= size; ++i) {
        kernel_row(kernel_, all, i, all, 0, size + 1, row.data());
        variance += shares[i] * shares.dot(row.head(size + 1));
      }
      scatter[p] =
          std::sqrt(std::abs(variance)) + shares.head(size).dot(finer.scatter.segment(first, size));
    }
  });
  return {kernel_, KdTree({count, dimension, centroids.data()}, finer.tree.scales()), noise,
          scatter};
}

template <class Work>
void NearestRows::for_each_query(const Points& queries, const Work& work) const {
  require(!queries.is_sparse(), "nearest rows need dense points");
  kernel_.check(queries, levels_[0].tree.points());
  PerWorker<Kriging> workers;
  Stage stage("computing error bars", double(queries.count));
  const double flops = double(queries.count) * LocalFactor::flops(kernel_, queries, kMostRows);
  parallel_for(ceil_div(queries.count, kQueriesPerTask), flops, [&](Index task) {
    const Index first = task * kQueriesPerTask;
    for (Index i = first; i < std::min(queries.count, first + kQueriesPerTask); ++i) {
      work(workers.get(*this), i, Points{1, queries.dimension, queries.row(i)});
    }
    stage.advance(kQueriesPerTask);
  });
}

Vector NearestRows::variance(const Points& queries) const {
  Vector found(queries.count);
  for_each_query(queries, [&](Kriging& kriging, Index i, const Points& x) {
    found[i] = kriging.best_estimate(x).variance;
  });
  return found;
}

double NearestRows::slack() const {
  const KdTree& tree = levels_[0].tree;
  const Points points = tree.points();
  Matrix probes(points.dimension, kProbes);
  std::vector<Neighbour> found;
  for (Index k = 0; k < kProbes; ++k) {
    const double* row = points.row((2 * k + 1) * tree.size() / (2 * kProbes));
    tree.nearest(row, kRowsPerSample / 2, found);
    const double* other = points.row(found.back().position);
    // Off the middle, where a grid would have a row.
    for (Index j = 0; j < points.dimension; ++j) probes(j, k) = row[j] + 0.4 * (other[j] - row[j]);
  }
  Vector gains(kProbes);
  for_each_query({kProbes, points.dimension, probes.data()},
                 [&](Kriging& kriging, Index i, const Points& x) {
                   const Kriging::Estimate best = kriging.best_estimate(x);
                   gains[i] = std::abs(std::log(best.from_nearest / best.variance));
                 });
  return gains.allFinite() ? gains.mean() : kInfinity;
}

NearestRows::LeftOut NearestRows::leave_out(const Points& queries, const Vector& holes,
                                            ConstView y) const {
  const std::vector<Index>& rows = levels_[0].tree.rows();
  require(holes.size() == queries.count && y.rows() == std::ssize(rows),
          "the holes or y do not match the points");
  LeftOut found{Matrix::Zero(queries.count, y.cols()), Vector(queries.count)};
  for_each_query(queries, [&](Kriging& kriging, Index i, const Points& x) {
    const double hole = holes[i] > 0 ? holes[i] * holes[i] * kriging.squared_radius(x.values) : 0;
    found.variance[i] = kriging.estimate(0, x, hole).variance;
    for (Index k = 0; const Index position : kriging.chosen()) {
      found.predictions.row(i) += kriging.weights()[k++] * y.row(rows[position]);
    }
  });
  return found;
}

}  // namespace kernridge
