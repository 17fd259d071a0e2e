#include "kernridge/linalg/conjugate_gradients.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"

namespace kernridge {
namespace {

// Residuals often rise before they fall, so the rate is not judged before this many steps.
constexpr Index kStepsBeforeJudging = 12;
// The last rough descent goes to this share of the goals, which leaves room for its own error.
constexpr double kRoughGoal = 0.8;
// The error of a rough descent is taken to be this many times that of the one before.
constexpr double kRoughErrorMargin = 1.5;
// A step may well be the last if, at the rate so far, it ends within this multiple of the goals.
constexpr double kNearlyThere = 3;

class Iteration {
 public:
  Iteration(const LinearMap& apply, const LinearMap& precondition, const CgOptions& options)
      : apply_(apply),
        precondition_(precondition),
        options_(options),
        rough_error_(options.rough_apply ? options.rough_error : kInfinity) {}

  bool is_rough() const { return rough_error_ <= kLargestRoughError; }
  bool has_steps_left() const { return steps_ < options_.max_steps && !is_hopeless(); }

  // The factor by which a column is short of its goals: at most 1 when it has met both.
  double shortfall(Index column, double norm, double energy_squared) const {
    if (norm == 0) return 0;
    const double factor =
        std::max(norm / options_.residual_goal[column],
                 std::sqrt(std::abs(energy_squared)) / options_.energy_goal[column]);
    return std::isnan(factor) ? kInfinity : factor;
  }

  // Iterative refinement around a rough descent. It takes x and its true residual r to the next.
  // If the descent led astray they stay as they were, and later descents are exact.
  void refine(const Matrix& b, Matrix& r, const Matrix& z, const std::vector<bool>& active,
              Matrix& x) {
    Matrix updated = r, trial = x;
    const bool arrived = descend(updated, z, active, trial);
    Matrix actual = b - apply_(trial);
    double error = 0;
    for (Index j = 0; j < x.cols(); ++j) {
      if (active[j])
        error = std::max(error, (actual.col(j) - updated.col(j)).norm() / r.col(j).norm());
    }
    rough_error_ = arrived ? std::max(kRoughErrorMargin * error, kEpsilon) : kInfinity;
    if (!(error < 1 && actual.allFinite())) {
      rough_error_ = kInfinity;
      return;
    }
    x = std::move(trial);
    r = std::move(actual);
  }

  // Improves the active columns of x until their updated residuals r meet the goals, or have gone
  // as far as a rough product can be trusted. z is M⁻¹r. Returns false if it ran out of steps or
  // broke down.
  bool descend(Matrix& r, Matrix z, std::vector<bool> active, Matrix& x) {
    Matrix direction = z;
    Vector energy = r.cwiseProduct(z).colwise().sum(), enough(x.cols());
    for (Index j = 0; j < x.cols(); ++j)
      enough[j] = next_stop(shortfall(j, r.col(j).norm(), energy[j]));
    double last_worst = 0, expected = kInfinity;
    while (std::ranges::count(active, true) > 0) {
      if (!has_steps_left()) return false;
      checkpoint();
      const Matrix image = image_of(direction, x, expected <= kNearlyThere);
      ++steps_;
      Vector curvature(x.cols());
      for (Index j = 0; j < x.cols(); ++j) {
        if (!active[j]) continue;
        curvature[j] = direction.col(j).dot(image.col(j));
        if (!(curvature[j] > 0 && energy[j] > 0)) return false;
        x.col(j) += energy[j] / curvature[j] * direction.col(j);
        r.col(j) -= energy[j] / curvature[j] * image.col(j);
        if (reached_) reached_->col(j) += energy[j] / curvature[j] * image.col(j);
      }
      z = precondition_(r);
      double worst = 0;
      for (Index j = 0; j < x.cols(); ++j) {
        if (!active[j]) continue;
        energy[j] = r.col(j).dot(z.col(j));
        // Conjugating explicitly keeps the rate when M⁻¹ is applied in float32.
        direction.col(j) = z.col(j) - z.col(j).dot(image.col(j)) / curvature[j] * direction.col(j);
        const double factor = shortfall(j, r.col(j).norm(), energy[j]);
        active[j] = factor > enough[j];
        worst = std::max(worst, factor);
      }
      record(std::log(std::max(worst, 1.0)));
      if (last_worst > 0) expected = worst * worst / last_worst;
      last_worst = worst;
    }
    return true;
  }

  // A·x after an exact descent, for its true residual.
  Matrix take_product(const Matrix& x) {
    return reached_ ? *std::exchange(reached_, std::nullopt) : apply_(x);
  }

  Index steps() const { return steps_; }

 private:
  Matrix image_of(const Matrix& direction, const Matrix& x, bool is_near_the_end) {
    if (is_rough()) return options_.rough_apply(direction);
    if (!options_.checks_alongside || !is_near_the_end || reached_) return apply_(direction);
    Matrix both(x.rows(), 2 * x.cols());
    both << direction, x;
    const Matrix images = apply_(both);
    reached_ = images.rightCols(x.cols());
    return images.leftCols(x.cols());
  }

  // The shortfall at which a descent ends. Rough ones share the way equally.
  double next_stop(double start) const {
    if (!is_rough() || !(start > 1 && start < kInfinity)) return 1;
    const double way = std::log(start / kRoughGoal);
    return start * std::exp(-way / std::ceil(way / -std::log(rough_error_)));
  }

  void record(double gap) {
    if (steps_ == 1) first_gap_ = gap;
    best_gap_ = std::min(best_gap_, gap);
    if (first_gap_ > 0) stage_.reach(1 - best_gap_ / first_gap_);
  }

  // True when even twice the rate so far would miss the goals.
  bool is_hopeless() const {
    const double rate = (first_gap_ - best_gap_) / double(steps_);
    return options_.abandon_early && steps_ >= kStepsBeforeJudging &&
           best_gap_ > 2 * rate * double(options_.max_steps - steps_);
  }

  const LinearMap& apply_;
  const LinearMap& precondition_;
  const CgOptions& options_;
  double rough_error_;
  std::optional<Matrix> reached_;  // A·x, once it has been found alongside a step
  Stage stage_{"iterating", 1};
  Index steps_ = 0;
  double first_gap_ = 0, best_gap_ = kInfinity;  // logarithms of the worst shortfall
};

}  // namespace

CgSummary conjugate_gradients(const LinearMap& apply, const LinearMap& precondition,
                              const Matrix& b, const CgOptions& options, Matrix& x) {
  Iteration iteration(apply, precondition, options);
  x.setZero(b.rows(), b.cols());
  Matrix r = b;
  Vector previous = Vector::Constant(b.cols(), kInfinity);
  std::vector<bool> active(b.cols(), true);
  for (bool can_go_on = true;;) {
    const Matrix z = precondition(r);
    const Vector norm = r.colwise().norm();
    const Vector floor =
        options.rounding_floor ? options.rounding_floor(x) : Vector::Zero(b.cols());
    for (Index j = 0; j < b.cols(); ++j) {
      if (!active[j]) continue;
      const double factor = iteration.shortfall(j, norm[j], r.col(j).dot(z.col(j)));
      const bool stalled = !(factor < previous[j] / 2) && iteration.steps() > 0;
      const bool at_floor = norm[j] <= floor[j] && (stalled || norm[j] <= options.residual_goal[j]);
      // All that parts the true residual from the updated one is rounding, which a restart repeats.
      const bool arrived = can_go_on && iteration.steps() > 0 && !options.rough_apply;
      active[j] =
          factor > 1 && !at_floor && !((arrived || stalled) && factor <= options.energy_floor);
      if (active[j] && stalled) can_go_on = false;
      previous[j] = factor;
    }
    const bool converged = std::ranges::count(active, true) == 0;
    if (converged || !can_go_on) {
      return {converged, iteration.steps(), norm, !converged && iteration.has_steps_left()};
    }
    if (iteration.is_rough()) {
      iteration.refine(b, r, z, active, x);
      can_go_on = iteration.has_steps_left();
      previous.setConstant(kInfinity);
    } else {
      can_go_on = iteration.descend(r, z, active, x);
      r = b - iteration.take_product(x);
    }
  }
}

}  // namespace kernridge
