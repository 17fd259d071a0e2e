#include "kernridge/accuracy/rounding.hpp"

#include <cmath>
#include <random>

#include "kernridge/extended/cheapest_product.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/kernels/point_subset.hpp"

namespace kernridge {
namespace {

// Below this, the rounding of y itself would count as a miss.
constexpr double kStrictestPromise = 1e-13;
// The noise before it is measured. It is seldom above 2.
constexpr double kAssumedNoise = 8;
// An iteration may stop with a residual of this many units of noise.
constexpr double kIterativeFloor = 8;
// The largest of many errors, over their root mean square.
constexpr double kPeak = 5;

double largest_of(const Vector& values) { return values.maxCoeff<Eigen::PropagateNaN>(); }

}  // namespace

double promised_error(double tolerance) {
  return std::max(kPredictionErrorPerTolerance * tolerance, kStrictestPromise);
}

Vector target_spreads(ConstView y) {
  const double least_share = 16 * kEpsilon / promised_error(ExactOptions().tolerance);
  Vector spreads(y.cols());
  for (Index t = 0; t < y.cols(); ++t) {
    Eigen::ArrayXd column = y.col(t);
    const double largest = column.abs().maxCoeff(), size = largest > 0 ? largest : 1;
    column /= size;  // so that no square overflows
    const double share = std::sqrt((column - column.mean()).square().mean());
    spreads[t] = size * (share > 0 ? std::max(share, least_share) : 1);
  }
  return spreads;
}

Vector kernel_sizes(const RidgeSystem& system) {
  Vector sizes = kernel_diagonal(system.kernel, system.points);
  sizes = sizes.cwiseAbs();
  if (system.kernel.is_definite()) return sizes;
  // Its diagonal need not bound its other entries.
  const PointSubset sample(system.points, extended::sample_of(system.size()));
  Matrix entries(sample.points().count, system.size());
  kernel_matrix(system.kernel, sample.points(), system.points, writable(entries));
  return sizes.cwiseMax(entries.cwiseAbs().maxCoeff());
}

Rounding::Rounding(Vector kernel_sizes, const Vector& ridge, ConstView y)
    : y_(y),
      spreads_(target_spreads(y)),
      roots_(std::move(kernel_sizes = kernel_sizes.cwiseSqrt())),
      largest_root_(roots_.maxCoeff()),
      least_eigenvalue_(4 * ridge.minCoeff()),
      in_sums_(kAssumedNoise),
      in_solve_(kAssumedNoise) {}

double Rounding::longest(ConstView columns) const {
  Vector lengths(columns.cols());
  for (Index t = 0; t < columns.cols(); ++t) lengths[t] = (columns.col(t) / spreads_[t]).norm();
  return largest_of(lengths);
}

Vector Rounding::term_lengths(const Matrix& c) const {
  Vector lengths(c.cols());
  for (Index t = 0; t < c.cols(); ++t) {
    lengths[t] = (c.col(t) / spreads_[t]).cwiseProduct(roots_).norm();
  }
  return lengths;
}

double Rounding::largest_unit(const Matrix& c) const {
  return kEpsilon * largest_root_ * largest_of(term_lengths(c));
}

double Rounding::gain() const {
  return least_eigenvalue_ > 0 ? largest_root_ / std::sqrt(least_eigenvalue_) : kInfinity;
}

double Rounding::sensitivity() const { return kPeak + gain(); }

double Rounding::of_sums(const Matrix& c) const { return kPeak * in_sums_ * largest_unit(c); }

double Rounding::of_solve(const Matrix& c) const {
  const double noise = in_solve_ * largest_unit(c), error = noise == 0 ? 0 : noise * sensitivity();
  return std::isnan(error) ? kInfinity : error;
}

double Rounding::of_residual(double relative, ConstView right_side) const {
  return gain() * relative * longest(right_side);
}

void Rounding::allow_for_indefinite(const Matrix& c) {
  const double growth = longest(view(c));
  if (!(growth > 0)) return;
  least_eigenvalue_ = std::min(least_eigenvalue_ > 0 ? least_eigenvalue_ : kInfinity, 1 / growth);
}

void Rounding::measure_noise(const RidgeSystem& system, const ExactSolution& found, bool iterated) {
  using extended::plus;
  const Matrix& c = found.coefficients;
  const std::vector<Index> sample = extended::sample_of(system.size());
  const Index count = std::ssize(sample);
  const extended::WideMatrix sums = extended::product_at(system.kernel, system.points, sample,
                                                         system.points, extended::WideMatrix(c));
  Matrix rounded(count, c.cols());
  kernel_product(system.kernel, PointSubset(system.points, sample).points(), system.points, view(c),
                 writable(rounded));
  const Vector lengths = term_lengths(c);
  Vector of_sums = Vector::Zero(c.cols()), of_solve = of_sums;
  for (Index t = 0; t < c.cols(); ++t) {
    for (Index k = 0; k < count; ++k) {
      const Index row = sample[k];
      const double unit = roots_[row] * kEpsilon * lengths[t] * spreads_[t];
      if (!(unit > 0)) continue;
      const auto misfit = plus(plus(sums(k, t), {found.intercept[t]}), {-y_(row, t)});
      of_sums[t] += std::pow(plus(sums(k, t), {-rounded(k, t)}).high / unit, 2);
      of_solve[t] += std::pow(plus(misfit, {system.ridge[row] * c(row, t)}).high / unit, 2);
    }
  }
  const double in_sums = std::sqrt(largest_of(of_sums) / double(count));
  double in_solve = std::sqrt(largest_of(of_solve) / double(count));
  // What an iteration leaves beyond that is not noise, and is bounded in other ways.
  if (iterated) in_solve = std::min(in_solve, kIterativeFloor);
  // Both are doubled, since few rows were seen.
  in_sums_ = 2 * in_sums;
  in_solve_ = 2 * std::max(in_solve, in_sums);
}

// c = A⁻¹y, so the least eigenvalue is at most ‖y‖/‖c‖.
double Rounding::at_best(const Matrix& c) const {
  Rounding hopeful = *this;
  hopeful.least_eigenvalue_ = std::max(least_eigenvalue_, longest(y_) / longest(view(c)) / 2);
  return hopeful.of_solve(c);
}

bool Rounding::measure_gain(const LinearMap& solve) {
  std::mt19937_64 random(0);
  Matrix vector(roots_.size(), 1);
  for (Index i = 0; i < vector.rows(); ++i) vector(i, 0) = double(random() >> 11) * 0x1p-52 - 1;
  for (int step = 0; step < 2; ++step) vector = solve(vector / vector.norm());
  const double least = 1 / vector.norm();
  // The norm of a matrix of independent errors grows as the root of its order.
  const bool clear = least > 2 * kEpsilon * roots_.squaredNorm() / std::sqrt(double(roots_.size()));
  if (clear) least_eigenvalue_ = std::max(least_eigenvalue_, least / 2);
  return clear;
}

}  // namespace kernridge
