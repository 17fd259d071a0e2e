#include "kernridge/svm/smo.hpp"

#include <cmath>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/svm/row_cache.hpp"

namespace kernridge {
namespace {

using namespace simd;

constexpr Index kStepsBetweenShrinking = 1000;
// Repacking the points and the cache pays only when it drops at least this share.
constexpr double kWorthShrinking = 0.15;
// Stands in for a curvature that is not positive.
constexpr double kTinyCurvature = 1e-12;

double median(Vector values) {
  std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
  return values[values.size() / 2];
}

struct Extreme {
  double value;
  Index position;
};

// The first position of the least of value(i), for i in steps of a packet over whole panels.
template <class Value>
KERNRIDGE_INLINE Extreme least(Index length, const Value& value) {
  Packet best[kTilePackets], where[kTilePackets];
  for (int k = 0; k < kTilePackets; ++k) best[k] = splat(kInfinity), where[k] = splat(0.0);
  Packet start = splat(0.0);
  for (Index i = 0; i < length; i += kPanelRows, start = padd(start, splat(double(kPanelRows)))) {
    KERNRIDGE_UNROLL
    for (int k = 0; k < kTilePackets; ++k) {
      const Packet candidate = value(i + k * kLanes);
      where[k] = pselect(pcmp_lt(candidate, best[k]), start, where[k]);
      best[k] = pmin(candidate, best[k]);
    }
  }
  double values[kPanelRows], starts[kPanelRows];
  for (int k = 0; k < kTilePackets; ++k) {
    pstoreu(values + k * kLanes, best[k]);
    pstoreu(starts + k * kLanes, where[k]);
  }
  Extreme found{kInfinity, 0};
  for (Index lane = 0; lane < kPanelRows; ++lane) {
    const Index position = Index(starts[lane]) + lane;
    if (values[lane] < found.value || (values[lane] == found.value && position < found.position)) {
      found = {values[lane], position};
    }
  }
  return found;
}

// With g = Kβ - y, raising βᵢ changes the objective at the rate gᵢ + raiseᵢ, and lowering it at
// minus (gᵢ + lowerᵢ). The offsets are ±ε, or infinite at a bound. At the optimum no lowering rate
// is above any raising rate. The arrays cover the active points, padded to whole panels.
class Smo {
 public:
  Smo(const Kernel& kernel, const Points& points, const Vector& y, const Vector& bounds,
      const SmoOptions& options)
      : kernel_(kernel),
        points_(points),
        y_(y),
        bounds_(bounds),
        options_(options),
        typical_y_(median(y.cwiseAbs())),
        whole_diagonal_(kernel_diagonal(kernel, points)),
        beta_(Vector::Zero(points.count)),
        cache_(kernel, points, options.cache_bytes) {}

  SmoSolution run() {
    Stage stage("optimising", 1);
    require_resolution(std::min(1.0, bounds_.maxCoeff()));
    activate_all();
    const double first_violation = violation();
    // Points shrunk early on are looked at again once before the last stretch.
    for (double goal = 10 * options_.tolerance;
         violation() > options_.tolerance && has_steps_left(); goal = options_.tolerance) {
      for (bool reached = false; !reached && has_steps_left();) {
        if (options_.shrinking && steps_ > 0) shrink();
        reached = take_steps(goal);
        require_resolution(beta_.norm());
        stage.reach(std::log(first_violation / std::max(violation(), goal)) /
                    std::log(first_violation / options_.tolerance));
      }
      activate_all();
    }
    return {beta_, intercept(), steps_, violation()};
  }

 private:
  bool has_steps_left() const { return options_.max_steps < 0 || steps_ < options_.max_steps; }

  // A gradient whose rounding exceeds the tolerance would never be seen to converge.
  void require_resolution(double coefficient_size) const {
    if (!whole_diagonal_.allFinite() || !gradient_.allFinite()) throw kernel_overflow();
    const double rounding = kEpsilon * whole_diagonal_.cwiseAbs().maxCoeff() * coefficient_size;
    if (rounding + kEpsilon * typical_y_ <= options_.tolerance) return;
    throw ConditioningError(
        "The problem is too ill-conditioned for float64: rounding exceeds tol. Standardise X and y "
        "(StandardScaler), lower C, or raise tol.");
  }

  void set_offsets(Index position) {
    const Index i = cache_.active()[position];
    const double epsilon = options_.epsilon;
    raise_[position] = beta_[i] >= bounds_[i] ? kInfinity : beta_[i] >= 0 ? epsilon : -epsilon;
    lower_[position] = beta_[i] <= -bounds_[i] ? -kInfinity : beta_[i] > 0 ? epsilon : -epsilon;
  }

  void load_active(const Vector& gradient) {
    const Index count = gradient.size(), length = round_up(count, kPanelRows);
    gradient_.setZero(length);
    diagonal_.setZero(length);
    raise_.setConstant(length, kInfinity);
    lower_.setConstant(length, -kInfinity);
    gradient_.head(count) = gradient;
    diagonal_.head(count) = whole_diagonal_(cache_.active());
    for (Index position = 0; position < count; ++position) set_offsets(position);
  }

  // Also computes the gradient afresh, which clears the rounding that the updates gathered.
  void activate_all() {
    std::vector<Index> all = every(points_.count), support;
    std::ranges::copy_if(all, std::back_inserter(support), [&](Index i) { return beta_[i] != 0; });
    Vector fitted(points_.count);
    if (kernel_.is_precomputed()) {
      kernel_product(kernel_, points_, points_, view(beta_), writable(fitted));
    } else {
      const Vector coefficients = beta_(support);
      kernel_product(kernel_, points_, PointSubset(points_, support).points(), view(coefficients),
                     writable(fitted));
    }
    if (cache_.active().size() != all.size()) cache_.activate(std::move(all));
    load_active(fitted - y_);
  }

  double least_raising_rate() const { return (gradient_ + raise_).minCoeff(); }
  double greatest_lowering_rate() const { return (gradient_ + lower_).maxCoeff(); }
  double violation() const { return greatest_lowering_rate() - least_raising_rate(); }

  // Drops the points that are now in no violating pair.
  void shrink() {
    const double least_rate = least_raising_rate(), greatest_rate = greatest_lowering_rate();
    const Index count = std::ssize(cache_.active());
    std::vector<Index> kept;
    for (Index p = 0; p < count; ++p) {
      if (gradient_[p] + raise_[p] <= greatest_rate || gradient_[p] + lower_[p] >= least_rate) {
        kept.push_back(p);
      }
    }
    if (kept.size() < 2 || double(kept.size()) > (1 - kWorthShrinking) * double(count)) return;
    cache_.narrow(kept);
    load_active(gradient_(kept));
  }

  // Returns true once the active points are optimal to within `goal`.
  bool take_steps(double goal) {
    const Index length = gradient_.size();
    double* const gradient = gradient_.data();
    const double *raise = raise_.data(), *lower = lower_.data(), *diagonal = diagonal_.data();
    Extreme up = least(length, [&](Index k) { return padd(load(gradient + k), load(raise + k)); });
    for (Index taken = 0; taken < kStepsBetweenShrinking && has_steps_left(); ++taken, ++steps_) {
      checkpoint();
      const Index i = up.position;
      const double* row_i = cache_.row(i);
      const Packet rate_i = splat(up.value), diagonal_i = splat(diagonal[i]), zero = splat(0.0);
      Packet widest = zero;
      // The partner is the one whose step would lower the objective most.
      const Index j =
          least(length, [&](Index k) {
            const Packet gap = pmax(psub(padd(load(gradient + k), load(lower + k)), rate_i), zero);
            const Packet curvature =
                pnmadd(splat(2.0), load(row_i + k), padd(load(diagonal + k), diagonal_i));
            widest = pmax(widest, gap);
            return pdiv(pnmadd(gap, gap, zero), pmax(curvature, splat(kTinyCurvature)));
          }).position;
      if (!predux_any(pcmp_lt(splat(goal), widest))) return true;

      const double curvature = std::max(diagonal[i] + diagonal[j] - 2 * row_i[j], kTinyCurvature);
      const Packet step = splat(move_pair(i, j, (gradient[j] + lower[j] - up.value) / curvature));
      const double* row_j = cache_.row(j);
      up = least(length, [&](Index k) {
        const Packet updated =
            pmadd(step, psub(load(row_i + k), load(row_j + k)), load(gradient + k));
        pstoreu(gradient + k, updated);
        return padd(updated, load(raise + k));
      });
    }
    return false;
  }

  // Raises one coefficient and lowers the other, stopping exactly at a bound or at the kink at
  // zero.
  double move_pair(Index i, Index j, double wanted) {
    const Index first = cache_.active()[i], second = cache_.active()[j];
    double &raised = beta_[first], &lowered = beta_[second];
    const double top = raised < 0 ? 0 : bounds_[first], bottom = lowered > 0 ? 0 : -bounds_[second];
    const double step = std::min({wanted, top - raised, lowered - bottom});
    raised = step == top - raised ? top : std::min(top, raised + step);
    lowered = step == lowered - bottom ? bottom : std::max(bottom, lowered - step);
    set_offsets(i);
    set_offsets(j);
    return step;
  }

  // Coefficients strictly inside their range each fix it. Without any, it is only bracketed.
  double intercept() const {
    const auto free = (beta_.array() != 0 && beta_.array().abs() < bounds_.array()).eval();
    if (!free.any()) return -(least_raising_rate() + greatest_lowering_rate()) / 2;
    return -free.select((gradient_ + raise_).head(beta_.size()), 0).sum() / double(free.count());
  }

  const Kernel& kernel_;
  Points points_;
  const Vector &y_, &bounds_;
  SmoOptions options_;
  double typical_y_;  // outliers end at a bound, where their rounding does not matter
  Vector whole_diagonal_, beta_;
  RowCache cache_;
  Vector gradient_, raise_, lower_, diagonal_;
  Index steps_ = 0;
};

}  // namespace

SmoSolution solve_smo(const Kernel& kernel, const Points& points, const Vector& y,
                      const Vector& bounds, const SmoOptions& options) {
  require(points.count > 0 && y.size() == points.count && bounds.size() == points.count,
          "y and the bounds must have one value for each point");
  // The intercept absorbs y's offset, and the gradient keeps its digits without it.
  const double level = median(y);
  const Vector centred = y.array() - level;
  SmoSolution solution = Smo(kernel, points, centred, bounds, options).run();
  solution.intercept += level;
  return solution;
}

}  // namespace kernridge
