#include "kernridge/neighbours/sparse_factor.hpp"

#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"

namespace kernridge {
namespace {

constexpr Index kRowsToFactor = 32, kRowsToMultiply = 4096;
// Reading one weight and the value that it points to.
constexpr double kFlopsPerWeight = 50;
// Placing a point in the order costs about as much as finding this many more neighbours.
constexpr Index kOrderingAsNeighbours = 16;
// A search's work on one point that it meets, and on each of its coordinates.
constexpr double kFlopsToMeet = 800, kSearchFlopsPerCoordinate = 50;

struct Worker {
  Worker(const Kernel& kernel, const Points& points, const Vector& ridge, const Matrix* explained)
      : local(kernel, points, ridge, explained) {}
  LocalFactor local;
  std::vector<Neighbour> found;
  std::vector<Index> chosen;
};

}  // namespace

SparseFactor::SparseFactor(const Kernel& kernel, const KdTree& tree, const MaximinOrder& order,
                           const Vector& ridge, Index neighbours, const Matrix* explained)
    : size_(tree.size()), width_(neighbours + 1) {
  positions_.reserve(size_ * width_);
  weights_.reserve(size_ * width_);
  const Points points = tree.points();
  PerWorker<Worker> workers;
  Stage stage("preparing the preconditioner", double(size_));
  const double flops = double(size_) * LocalFactor::flops(kernel, points, width_);
  parallel_for(ceil_div(size_, kRowsToFactor), flops, [&](Index task) {
    auto& [local, found, chosen] = workers.get(kernel, points, ridge, explained);
    for (Index i = task * kRowsToFactor; i < std::min(size_, (task + 1) * kRowsToFactor); ++i) {
      const KdTree::Filter earlier = order.before(i);
      tree.nearest(points.row(i), neighbours, found, &earlier);
      chosen.clear();
      for (const Neighbour& neighbour : found) chosen.push_back(neighbour.position);
      chosen.push_back(i);
      local.factor(chosen);
      // With the point itself last, its row of U is the last row of L⁻¹.
      double* weights = weights_.data() + i * width_;
      std::fill_n(weights, width_, 0.0);
      weights[local.size() - 1] = 1;
      local.backward(weights, local.size());
      chosen.resize(width_, i);
      for (Index k = 0; k < width_; ++k) positions_.data()[i * width_ + k] = Position(chosen[k]);
    }
    stage.advance(kRowsToFactor);
  });
}

double SparseFactor::flops(const Kernel& kernel, const Points& points, Index neighbours, Index rank,
                           double dimension) {
  // A search meets twice as many points for each further dimension, and at most all earlier ones.
  const double n = double(points.count);
  const double met =
      std::min(n / 2, double(neighbours + kOrderingAsNeighbours) * std::exp2(dimension));
  return n * (met * (kFlopsToMeet + kSearchFlopsPerCoordinate * double(points.dimension)) +
              LocalFactor::flops(kernel, points, neighbours + 1, rank));
}

double SparseFactor::product_flops(Index size, Index neighbours) {
  return kFlopsPerWeight * double(size) * double(neighbours + 1);
}

Matrix SparseFactor::times(const Matrix& x) const {
  Matrix out(size_, x.cols());
  const double flops = kFlopsPerWeight * double(x.size() * width_);
  parallel_for(ceil_div(size_, kRowsToMultiply), flops, [&](Index task) {
    const Index first = task * kRowsToMultiply, end = std::min(size_, first + kRowsToMultiply);
    for (Index t = 0; t < x.cols(); ++t) {
      const double* from = x.col(t).data();
      for (Index i = first; i < end; ++i) {
        double sum = 0;
        for (Index k = i * width_; k < (i + 1) * width_; ++k) {
          sum += weights_.data()[k] * from[positions_.data()[k]];
        }
        out(i, t) = sum;
      }
    }
  });
  return out;
}

// Rows add into each other, so each target has one thread. Beside a kernel product that is brief.
Matrix SparseFactor::transposed_times(const Matrix& x) const {
  Matrix out = Matrix::Zero(size_, x.cols());
  parallel_for(x.cols(), kFlopsPerWeight * double(x.size() * width_), [&](Index t) {
    double* to = out.col(t).data();
    for (Index i = 0; i < size_; ++i) {
      const double value = x(i, t);
      for (Index k = i * width_; k < (i + 1) * width_; ++k) {
        to[positions_.data()[k]] += weights_.data()[k] * value;
      }
      if (i % kRowsToMultiply == 0) checkpoint();
    }
  });
  return out;
}

double SparseFactor::own_weight(Index row) const {
  const Position* first = positions_.data() + row * width_;
  return weights_.data()[std::find(first, first + width_, row) - positions_.data()];
}

void SparseFactor::solve(std::span<const Index> sequence, Matrix& x) const {
  parallel_for(x.cols(), kFlopsPerWeight * double(x.size() * width_), [&](Index t) {
    double* values = x.col(t).data();
    for (const Index i : sequence) {
      Index k = i * width_;
      double rest = values[i];
      for (; positions_.data()[k] != i; ++k)
        rest -= weights_.data()[k] * values[positions_.data()[k]];
      values[i] = rest / weights_.data()[k];
      if (i % kRowsToMultiply == 0) checkpoint();
    }
  });
}

void SparseFactor::solve_transposed(std::span<const Index> sequence, Matrix& x) const {
  parallel_for(x.cols(), kFlopsPerWeight * double(x.size() * width_), [&](Index t) {
    double* values = x.col(t).data();
    for (auto i = sequence.rbegin(); i != sequence.rend(); ++i) {
      const double value = values[*i] /= own_weight(*i);
      for (Index k = *i * width_; positions_.data()[k] != *i; ++k) {
        values[positions_.data()[k]] -= weights_.data()[k] * value;
      }
      if (*i % kRowsToMultiply == 0) checkpoint();
    }
  });
}

void SparseFactor::times_transposed(ConstView x, Panels<double> out) const {
  parallel_for(out.count(), double(x.size() * width_) * kFlopsPerWeight / 10, [&](Index panel) {
    Vector sum(x.rows());
    for (Index i = panel * kPanelRows; i < std::min(size_, (panel + 1) * kPanelRows); ++i) {
      sum.setZero();
      for (Index k = i * width_; k < (i + 1) * width_; ++k) {
        sum += weights_.data()[k] * Vector::Map(x.col(positions_.data()[k]).data(), x.rows());
      }
      for (Index j = 0; j < x.rows(); ++j) out(i, j) = sum[j];
    }
  });
}

}  // namespace kernridge
