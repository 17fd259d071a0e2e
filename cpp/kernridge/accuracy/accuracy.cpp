#include "kernridge/accuracy/accuracy.hpp"

#include <cmath>

#include "kernridge/accuracy/refinement.hpp"
#include "kernridge/base/errors.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

// A correction needs only a few digits, and float64 may not give it many more.
constexpr double kLoosestCorrection = 1e-3, kTightestCorrection = 1e-6;
// What an iteration leaves of a correction should take at most this share of the promise.
constexpr double kCorrectionShare = 0.1;
// Up to this many rows, a factor costs less than two plain residuals in extended precision.
constexpr Index kCheapFactorRows = 2500;

// Whether it goes on until only rounding is left, and not to a tolerance.
bool is_direct(std::string_view solver) {
  return solver != "mixed" && solver != "sparse" && solver != "cg";
}

// Empty if the matrix is not positive definite in float64.
LinearMap cholesky_factor(const RidgeSystem& system) {
  const auto lower = std::make_shared<LowerMatrix<double>>(system.build<double>());
  if (!factor_in_place(*lower)) return {};
  return [lower](Matrix columns) {
    solve_in_place(*lower, writable(columns));
    return columns;
  };
}

// With u = A⁻¹·1, the intercept that makes c sum to zero is 1ᵀA⁻¹r / Σu.
Corrector by_factor(const LinearMap& factor, Index size, bool fit_intercept) {
  const Matrix u = fit_intercept ? factor(Matrix::Ones(size, 1)) : Matrix();
  return [&factor, u](const extended::WideMatrix& residual) {
    Matrix change = factor(residual.high);
    Vector shift = Vector::Zero(change.cols());
    for (Index t = 0; u.size() > 0 && t < change.cols(); ++t) {
      shift[t] = change.col(t).sum() / u.sum();
      change.col(t) -= shift[t] * u;
    }
    return Correction{extended::WideMatrix(std::move(change)), shift};
  };
}

class AccuracyCheck {
 public:
  AccuracyCheck(const RidgeSystem& system, ConstView y, const ExactOptions& options,
                ExactSolution found)
      : system_(system),
        y_(y),
        options_(options),
        found_(std::move(found)),
        promise_(promised_error(options.tolerance)),
        rounding_(kernel_sizes(system), system.ridge, y) {}

  // Each measurement is made only while the estimate misses the promise.
  AccurateSolution run(LinearMap factor) {
    const bool iterated = !is_direct(found_.solver);
    if (found_.solver == "lu") rounding_.allow_for_indefinite(found_.coefficients);
    double estimate = error();
    if (estimate > promise_) estimate = measured_error(iterated);
    if (estimate > promise_) return refined(std::move(factor));
    // Its stopping rule keeps the promise, and a small residual may show that it did better.
    if (iterated) estimate = std::max(estimate, std::min(promise_, of_residual()));
    return {std::move(found_), estimate};
  }

 private:
  double measured_error(bool iterated) {
    if (found_.steps > 0) rounding_.measure_noise(system_, found_, iterated);
    // Under a rough kernel no eigenvalue need be near alpha.
    const bool is_rough = found_.solver == "sparse" || found_.solver == "state_space";
    if (error() > promise_ && is_rough && rounding_.at_best(found_.coefficients) <= promise_) {
      unless_it_fails([&] {
        rounding_.measure_gain(
            [&](const Matrix& v) { return solve_again(v, kLoosestCorrection).coefficients; });
      });
    }
    return error();
  }

  double of_residual() const { return rounding_.of_residual(found_.residual, y_); }

  double error() const {
    if (found_.steps == 0) return kInfinity;
    return std::max(rounding_.of_solve(found_.coefficients), found_.stalled ? of_residual() : 0);
  }

  ExactSolution solve_again(const Matrix& right_side, double tolerance) const {
    ExactOptions again = options_;
    again.solver = found_.solver == "lu" ? Solver::cholesky : solver_named(found_.solver);
    again.tolerance = tolerance;
    return_freed_memory();
    return solve_exact(system_, view(right_side), again);
  }

  Correction correct_by_solver(const Matrix& residual) const {
    const double per_tolerance = kPredictionErrorPerTolerance * rounding_.longest(view(residual)) /
                                 std::sqrt(double(system_.size()));
    const double tolerance = std::clamp(kCorrectionShare * promise_ / per_tolerance,
                                        kTightestCorrection, kLoosestCorrection);
    ExactSolution step = solve_again(residual, tolerance);
    double leftover = is_direct(step.solver) && !step.stalled
                          ? 0
                          : rounding_.of_residual(step.residual, view(residual));
    if (!step.stalled) leftover = std::min(leftover, per_tolerance * tolerance);
    return {extended::WideMatrix(std::move(step.coefficients)), step.intercept, leftover};
  }

  // Corrects by each solver in turn, from the cheapest to the surest.
  AccurateSolution refined(LinearMap factor) {
    const Index size = system_.size();
    const double factor_bytes = LowerMatrix<double>::bytes(size);
    const bool can_factor = found_.solver != "lu" && factor_bytes <= options_.memory_limit;
    Refinement refinement(system_, y_, options_, rounding_, found_, error());
    if (!factor && found_.steps > 0 && !(can_factor && size <= kCheapFactorRows)) {
      refinement.run([&](const auto& residual) { return correct_by_solver(residual.high); });
    }
    if (!factor && can_factor && !refinement.done()) factor = cholesky_factor(system_);
    if (factor && !refinement.done() && rounding_.measure_gain(factor)) {
      refinement.reassess_start(error());
      refinement.run(by_factor(factor, size, options_.fit_intercept));
    }
    const double held = factor ? factor_bytes : 0;
    if (!refinement.done() && extended::Factor::bytes(size) + held <= options_.memory_limit) {
      refinement.run_in_extended_precision();
    }
    return refinement.solution();
  }

  const RidgeSystem& system_;
  const ConstView y_;
  const ExactOptions& options_;
  ExactSolution found_;
  const double promise_;
  Rounding rounding_;
};

}  // namespace

AccurateSolution make_accurate(const RidgeSystem& system, ConstView y, const ExactOptions& options,
                               ExactSolution found, LinearMap factor) {
  return AccuracyCheck(system, y, options, std::move(found)).run(std::move(factor));
}

AccurateSolution solve_accurately(const RidgeSystem& system, ConstView y,
                                  const ExactOptions& options) {
  ExactSolution found;
  try {
    found = solve_exact(system, y, options);
  } catch (const ConditioningError&) {
    if (system.ridge.isZero(0)) throw;
    // No step has been taken, so the whole of y is left.
    found = {Matrix::Zero(y.rows(), y.cols()), Vector::Zero(y.cols()), "cholesky", 0, 1};
  }
  return make_accurate(system, y, options, std::move(found), {});
}

}  // namespace kernridge
