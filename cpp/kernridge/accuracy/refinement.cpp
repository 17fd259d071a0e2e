#include "kernridge/accuracy/refinement.hpp"

#include <cmath>

#include "kernridge/base/errors.hpp"
#include "kernridge/extended/cheapest_product.hpp"
#include "kernridge/multipole/fast_product.hpp"

namespace kernridge {
namespace {

using extended::WideMatrix;

// A step that leaves more than this share of the error is no progress.
constexpr double kStalledShare = 0.25;
// New rows may be this much more sensitive than the most sensitive of a few training rows.
constexpr double kUnseenRows = 30;
// The share of the promise that goes to the error of a fast residual.
constexpr double kResidualShare = 0.05;
// Near rows share that error, so it can move a prediction this many times as far as noise would.
constexpr double kCoherence = 30;

// c must sum to zero as precisely as it solves the system. Each row gives up its share of the sum.
void balance(WideMatrix& c) {
  for (Index t = 0; t < c.high.cols(); ++t) {
    const double size = c.high.col(t).lpNorm<1>();
    if (!(size > 0)) continue;
    const double excess = c.column_sum(t).high / size;
    for (Index i = 0; i < c.high.rows(); ++i) c.add(i, t, {-excess * std::abs(c.high(i, t))});
  }
}

// With u = A⁻¹·1, the intercept uᵀr / Σu comes first, since it may be rounded and c may not.
Corrector by_extended_factor(const extended::Factor& factor, bool fit_intercept) {
  WideMatrix u(Matrix::Ones(factor.size(), 1));
  if (fit_intercept) factor.solve(u.write());
  return [&factor, fit_intercept, u](const WideMatrix& residual) {
    Correction found{residual, Vector::Zero(residual.high.cols())};
    for (Index t = 0; fit_intercept && t < found.shift.size(); ++t) {
      extended::Number along;
      for (Index i = 0; i < factor.size(); ++i) along = plus(along, times(u(i, 0), residual(i, t)));
      found.shift[t] = along.high / u.column_sum(0).high;
    }
    found.change -= WideMatrix(found.shift.transpose());
    factor.solve(found.change.write());
    return found;
  };
}

}  // namespace

void unless_it_fails(const std::function<void()>& work) {
  try {
    work();
  } catch (const ConditioningError&) {
  } catch (const ConvergenceError&) {
  }
}

Refinement::Refinement(const RidgeSystem& system, ConstView y, const ExactOptions& options,
                       const Rounding& rounding, const ExactSolution& start, double error)
    : system_(system),
      y_(y),
      rounding_(rounding),
      start_(start),
      fit_intercept_(options.fit_intercept),
      promise_(promised_error(options.tolerance)),
      solver_(start.solver),
      best_{WideMatrix(start.coefficients), WideMatrix(start.intercept.transpose()), error,
            start.steps} {}

Refinement::Iterate Refinement::step(const Iterate& now, const Corrector& correct,
                                     double slack) const {
  Iterate next{now.c, now.intercept, kInfinity, now.steps + 1};
  if (fit_intercept_) balance(next.c);
  WideMatrix residual(y_);
  residual -= now.intercept;
  residual -= WideMatrix(system_.ridge.asDiagonal() * next.c.high);
  if (now.steps > 0) {
    const Vector allowed = rounding_.spreads() * (slack / (kCoherence * rounding_.sensitivity()));
    residual -=
        extended::cheapest_product(system_.kernel, system_.points, system_.points, next.c, allowed);
  }
  if (!residual.high.allFinite()) return next;
  Correction found = correct(residual);
  next.c += found.change;
  next.intercept += WideMatrix(found.shift.transpose());
  // The residual itself rounds, at eps times the noise of float64.
  next.error = rounding_.of_solve(found.change.high) + kEpsilon * rounding_.of_solve(next.c.high) +
               found.leftover + slack;
  next.change = std::move(found.change.high);
  next.residual = std::move(residual.high);
  next.shift = std::move(found.shift);
  return next;
}

// Steps until the promise is kept or progress ends.
Refinement::Iterate Refinement::converged(Iterate now, const Corrector& correct,
                                          double slack) const {
  unless_it_fails([&] {
    while (now.error > promise_) {
      Iterate after = step(now, correct, slack);
      if (!(after.error < kStalledShare * now.error)) return;
      now = std::move(after);
    }
  });
  return now;
}

void Refinement::reassess_start(double error) {
  if (best_.change.size() == 0) best_.error = error;
}

void Refinement::run(const Corrector& correct) {
  best_ = converged(std::move(best_), correct, kResidualShare * promise_);
}

void Refinement::run_in_extended_precision() {
  const std::optional<extended::Factor> factor = extended::Factor::of(system_);
  if (!factor) return;
  const Corrector correct = by_extended_factor(*factor, fit_intercept_);
  // The first correction may replace c whole, which is progress though it is not small.
  Iterate now = converged(step(best_, correct, 0), correct, 0);
  if (now.error > promise_) now = judged_on_rows_left_out(now, correct);
  if (!(now.error < best_.error)) return;
  best_ = std::move(now);
  solver_ = "extended";
}

// The usual estimate is for the worst row that there could be, and under a kernel that grows with x
// that is nothing like the data. This is how far one more step moves the prediction for a row that
// is left out, which is the correction to cᵢ over the diagonal entry of the inverse.
Refinement::Iterate Refinement::judged_on_rows_left_out(const Iterate& now,
                                                        const Corrector& correct) const {
  const std::vector<Index> sample = extended::sample_of(system_.size());
  const Index count = std::ssize(sample);
  WideMatrix chosen(system_.size(), count);
  for (Index k = 0; k < count; ++k) chosen.high(sample[k], k) = 1;
  const Matrix inverse = correct(chosen).change.high;
  const Iterate before = step(now, correct, 0);
  Iterate after = step(before, correct, 0);
  if (after.change.size() == 0) return after;
  WideMatrix moved = after.c;
  moved -= before.c;
  double largest = 0;
  for (Index k = 0; k < count; ++k) {
    for (Index t = 0; t < y_.cols(); ++t) {
      const double move = moved.high(sample[k], t) / inverse(sample[k], k) / rounding_.spreads()[t];
      largest = std::isnan(move) ? kInfinity : std::max(largest, std::abs(move));
    }
  }
  after.error = kUnseenRows * largest + kEpsilon * rounding_.of_sums(after.c.high);
  return after;
}

// The last correction is so small that float64 serves for its effect.
double Refinement::relative_residual() const {
  Matrix sums(y_.rows(), y_.cols());
  cheapest_kernel_product(system_.kernel, system_.points, system_.points, view(best_.change),
                          writable(sums));
  sums += system_.ridge.asDiagonal() * best_.change;
  double worst = 0;
  for (Index t = 0; t < y_.cols(); ++t) {
    const Vector left = (best_.residual.col(t) - sums.col(t)).array() - best_.shift[t];
    const double size = Vector(y_.col(t)).stableNorm();
    worst = std::max(worst, left.stableNorm() / (size > 0 ? size : 1));
  }
  return worst;
}

AccurateSolution Refinement::solution() const {
  if (best_.change.size() == 0) return {start_, best_.error};
  const ExactSolution rounded{best_.c.high, best_.intercept.high.transpose(), solver_, best_.steps,
                              relative_residual()};
  const double in_float64 = best_.error + rounding_.of_sums(best_.c.high);
  if (in_float64 <= (done() ? promise_ : 2 * best_.error)) return {rounded, in_float64};
  return {rounded, best_.error, best_.c.low, best_.intercept.low.transpose()};
}

}  // namespace kernridge
