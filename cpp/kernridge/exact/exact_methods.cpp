#include "kernridge/exact/exact_methods.hpp"

#include <cmath>

#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/lu.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

constexpr double kConstantSpread = 1e3 * kEpsilon;
// The estimate of a fit's error allows each row's residual about half of this many times eps·k·‖c‖.
constexpr double kLargestNoise = 16;
// A refinement that leaves more than this share of the residual is the last.
constexpr double kSlowestFall = 0.1;

ExactSolution verified(const RidgeSystem& system, const Matrix& y, Matrix c, Vector intercept,
                       std::string_view solver) {
  Matrix residual = y - system.apply(c);
  residual.rowwise() -= intercept.transpose();
  return {std::move(c), std::move(intercept), solver, 1, worst_ratio(residual.colwise().norm(), y)};
}

}  // namespace

double worst_ratio(const Vector& residual_norms, const Matrix& y) {
  const Vector sizes = y.colwise().norm();
  const Vector ratios =
      (sizes.array() > 0).select(residual_norms.cwiseQuotient(sizes), residual_norms);
  return ratios.allFinite() ? ratios.maxCoeff() : kInfinity;
}

Vector rounding_floor(const Vector& diagonal, const Matrix& c, const Vector& target_norms) {
  const Vector terms = (diagonal.cwiseSqrt().asDiagonal() * c).colwise().norm();
  return 8 * kEpsilon * (std::sqrt(diagonal.sum()) * terms + target_norms);
}

std::optional<ExactSolution> solve_by_cholesky(const RidgeSystem& system, const Matrix& y,
                                               bool intercept) {
  const Index n = system.size(), targets = y.cols();
  Matrix c = Matrix::Ones(n, targets + intercept);
  c.leftCols(targets) = y;
  {
    LowerMatrix<double> a = system.build<double>();
    // With no ridge, a pivot at the level of rounding is a zero that came out positive by luck.
    double smallest_pivot = 0;
    if (system.ridge.isZero(0)) {
      for (Index i = 0; i < n; ++i) smallest_pivot += 8 * kEpsilon * std::abs(a(i, i));
    }
    if (!factor_in_place(a, smallest_pivot)) return std::nullopt;
    solve_in_place(a, writable(c));
  }
  Vector b = Vector::Zero(targets);
  if (intercept) {
    b = c.leftCols(targets).colwise().sum() / c.col(targets).sum();
    for (Index t = 0; t < targets; ++t) c.col(t) -= b[t] * c.col(targets);
    c.conservativeResize(n, targets);
  }
  return verified(system, y, std::move(c), std::move(b), "cholesky");
}

std::optional<ExactSolution> solve_by_lu(const RidgeSystem& system, const Matrix& y,
                                         bool intercept) {
  // An indefinite A can be singular where the bordered matrix [A 1; 1ᵀ 0] is not.
  const Index n = system.size(), size = n + intercept;
  Buffer<double> storage;
  Eigen::Map<Matrix> a(storage.reserve(size * size), size, size);
  kernel_matrix(system.kernel, system.points, system.points, writable(a.topLeftCorner(n, n)));
  const double largest = a.topLeftCorner(n, n).cwiseAbs().maxCoeff();
  const double border = largest > 0 ? largest : 1;
  a.diagonal().head(n) += system.ridge;
  if (intercept) {
    a.row(n).setConstant(border);
    a.col(n).setConstant(border);
    a(n, n) = 0;
  }
  Matrix c = Matrix::Zero(size, y.cols());
  c.topRows(n) = y;
  const double smallest_pivot = system.ridge.isZero(0) ? 8 * kEpsilon * double(n) * largest : 0;
  if (!lu_solve_in_place(a, c, smallest_pivot)) return std::nullopt;
  Vector b = Vector::Zero(y.cols());
  if (intercept) b = border * c.row(n);
  return verified(system, y, c.topRows(n), std::move(b), "lu");
}

std::optional<ExactSolution> solve_by_inverse(const RidgeSystem& system, const Matrix& y,
                                              bool intercept, const LinearMap& inverse,
                                              const LinearMap& product, std::string_view solver) {
  const Index n = system.size(), targets = y.cols();
  ExactSolution found{{}, Vector::Zero(targets), solver};
  Matrix& c = found.coefficients;
  c = intercept ? inverse((Matrix(n, targets + 1) << y, Vector::Ones(n)).finished()) : inverse(y);
  const Vector solved_ones = intercept ? c.col(targets) : Vector();
  c.conservativeResize(n, targets);
  const Vector diagonal = kernel_diagonal(system.kernel, system.points);
  for (double last_excess = kInfinity;; ++found.steps) {
    for (Index t = 0; intercept && t < targets; ++t) {
      const double shift = c.col(t).sum() / solved_ones.sum();
      c.col(t) -= shift * solved_ones;
      found.intercept[t] += shift;
    }
    Matrix residual = product(c);
    double excess = 0;
    for (Index t = 0; t < targets; ++t) {
      residual.col(t) = (y.col(t) - residual.col(t)).array() - found.intercept[t];
      const double terms = std::sqrt(diagonal.maxCoeff() * diagonal.dot(c.col(t).cwiseAbs2()));
      const double noise = kLargestNoise * kEpsilon * (terms + y.col(t).cwiseAbs().maxCoeff());
      excess = std::max(excess, residual.col(t).cwiseAbs().maxCoeff() / noise);
    }
    found.residual = worst_ratio(residual.colwise().norm(), y);
    found.stalled = excess > 1;
    if (!found.stalled || !(excess < kSlowestFall * last_excess)) break;
    last_excess = excess;
    c += inverse(residual);
  }
  if (!(found.residual <= kLargestResidual)) return std::nullopt;
  return found;
}

IterativeAttempt solve_by_iteration(const RidgeSystem& system, const Matrix& y,
                                    const ExactOptions& options, const SystemProduct& product,
                                    const LinearMap& precondition, double step_budget) {
  const Index n = system.size();
  const Vector diagonal = kernel_diagonal(system.kernel, system.points);
  const Vector sizes = y.colwise().norm();
  // The mean of many equal values rounds, and that of their differences from the first does not.
  const auto shifted = y.rowwise() - y.row(0);
  const Eigen::RowVectorXd means = shifted.colwise().mean();
  Vector spreads = (shifted.rowwise() - means).colwise().norm();
  // A target that is constant but for rounding is judged by its size.
  spreads = (spreads.array() > kConstantSpread * sizes.array()).select(spreads, sizes);

  CgOptions cg;
  cg.residual_goal = options.tolerance * spreads;
  // A prediction errs by at most √k(x, x) times the error in A's norm.
  cg.energy_goal = kPredictionErrorPerTolerance * cg.residual_goal /
                   std::sqrt(double(n) * std::max(diagonal.maxCoeff(), 1e-300));
  cg.rounding_floor = [&](const Matrix& c) { return rounding_floor(diagonal, c, sizes); };
  cg.max_steps = Index(std::min(double(options.max_steps), step_budget));
  cg.abandon_early = step_budget < kInfinity;
  cg.rough_apply = product.rough;
  cg.rough_error = product.rough_error;

  ExactSolution solution;
  solution.intercept = Vector::Zero(y.cols());
  CgSummary summary;
  if (options.fit_intercept) {
    // The intercept takes the constant part of every residual, and every step keeps 1ᵀc = 0.
    Vector weights = precondition(Vector::Ones(n));
    weights /= weights.sum();
    Vector level;
    const auto without_level = [&](Matrix r) {
      level = (weights.asDiagonal() * r).colwise().sum();
      r.rowwise() -= level.transpose();
      return r;
    };
    const auto balanced = [&](const Matrix& r) {
      Matrix z = precondition(r);
      for (Index t = 0; t < z.cols(); ++t) z.col(t) -= z.col(t).sum() * weights;
      return z;
    };
    if (product.rough) {
      cg.rough_apply = [&](const Matrix& v) { return without_level(product.rough(v)); };
    }
    const Matrix centred = without_level(y);
    solution.intercept = level;
    summary = conjugate_gradients([&](const Matrix& v) { return without_level(product.exact(v)); },
                                  balanced, centred, cg, solution.coefficients);
    // The last product was the one with the solution, for the true residual.
    if (summary.steps > 0) solution.intercept -= level;
  } else {
    summary = conjugate_gradients(product.exact, precondition, y, cg, solution.coefficients);
  }
  solution.steps = std::max<Index>(summary.steps, 1);
  solution.residual = worst_ratio(summary.residual, y);
  const bool sound = solution.residual <= std::max(kLargestResidual, options.tolerance);
  solution.stalled = summary.stalled;
  return {std::move(solution), (summary.converged || summary.stalled) && sound};
}

}  // namespace kernridge
