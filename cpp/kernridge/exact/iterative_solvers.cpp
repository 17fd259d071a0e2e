#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/exact/cluster.hpp"
#include "kernridge/exact/iteration.hpp"
#include "kernridge/exact/preconditioners.hpp"
#include "kernridge/exact/solver.hpp"

namespace kernridge {
namespace {

// Once the leftover's trace is this small, in units of the ridge, its rounding in float32 is a
// small share of the ridge, and so costs no steps.
constexpr double kLargestSingleTrace = 0.03 / double(std::numeric_limits<float>::epsilon());

// The share of a rival's cost that a glance may take. Its pivots are drawn again later.
constexpr double kGlanceShare = kProbeShare / 16;

class MixedPrecisionSolver final : public ExactSolver {
 public:
  using ExactSolver::ExactSolver;

  double bytes() const override { return problem_.costs.mixed_bytes(); }
  double cost(double) override { return problem_.costs.mixed_cost(); }

  std::optional<ExactSolution> run(double rival) override {
    // Where this factor fits, it costs far more than any product, so the plain one serves.
    const RidgeSystem system =
        problem_.costs.mixed_keeps_kernel() ? problem_.system.with_kept_kernel() : problem_.system;
    return iterate_with(product_by(Shortcut::none, system, 0), problem_, "mixed",
                        single_precision_preconditioner(system, rival == kInfinity),
                        rival / problem_.costs.mixed_step_cost());
  }
};

class LowRankSolver final : public ExactSolver {
 public:
  using ExactSolver::ExactSolver;

  double bytes() const override { return problem_.costs.cg_bytes(0); }

  double cost(double rival) override {
    if (rival < kInfinity && !problem_.costs.worth_probing(0, rival)) return kInfinity;
    drop_factor();
    ridge_ = safe_ridge(problem_.system);
    factor_.emplace(low_rank_factor(problem_.system.kernel, problem_.system.points, ridge_));
    const double remaining = grow_while_it_pays(rival);
    if (remaining < rival) return remaining;
    drop_factor();
    return kInfinity;
  }

  double glance(double rival) override {
    if (glanced_) return *glanced_;
    const Index rank = 2 * kBlockUnit;
    if (rival == kInfinity || costs().has_fast_product() || rank > largest_rank() ||
        costs().factor_cost(double(rank)) > kGlanceShare * rival ||
        !costs().worth_probing(0, rival)) {
      return kInfinity;
    }
    PivotedCholesky factor = low_rank_factor(problem_.system.kernel, problem_.system.points,
                                             safe_ridge(problem_.system));
    std::vector<SpectrumSample> samples{{0, factor.leftover_trace()}};
    while (samples.size() < kSamplesForAForecast && factor.grow(kBlockUnit, rank - factor.rank()) &&
           factor.rank() > samples.back().rank) {
      samples.push_back({factor.rank(), factor.leftover_trace()});
    }
    return *(glanced_ = costs().forecast_cg(samples, largest_rank()).cost);
  }

  std::optional<ExactSolution> run(double rival) override {
    const Index rank = factor_->rank();
    auto found = iterate(problem_, "cg", preconditioner(),
                         {rival / costs().cg_step_cost(rank),
                          problem_.options.memory_limit - costs().cg_bytes(rank), likely_steps_});
    drop_factor();
    return found;
  }

 private:
  const CostModel& costs() const {
    return spread_costs_ ? *spread_costs_ : single_costs_ ? *single_costs_ : problem_.costs;
  }

  Index largest_rank() const {
    return costs().largest_rank(problem_.options.memory_limit - costs().step_product().bytes);
  }

  // Returns the cost of all that then remains.
  double grow_while_it_pays(double rival) {
    std::vector<SpectrumSample> samples{{0, factor_->leftover_trace()}};
    Stage stage("sampling the kernel", 1);
    while (true) {
      spread_if_it_pays(samples, rival);
      go_on_in_single_if_it_pays(samples);
      const Index rank = factor_->rank(), largest = largest_rank();
      const CostModel::Forecast forecast = costs().forecast_cg(samples, largest);
      likely_steps_ = forecast.steps;
      const bool go_on =
          forecast.cost < rival ? forecast.rank > rank : costs().worth_probing(rank, rival);
      if (!go_on || !factor_->grow(costs().proposals(rank), largest - rank)) return forecast.cost;
      if (factor_->rank() > rank) samples.push_back({factor_->rank(), factor_->leftover_trace()});
      stage.reach(std::pow(double(rank) / double(std::max(forecast.rank, factor_->rank())), 2));
    }
  }

  // The factor starts here, and moves once its first pivots show that it will be large.
  void spread_if_it_pays(const std::vector<SpectrumSample>& samples, double rival) {
    Cluster* cluster = problem_.options.cluster;
    if (!cluster || spread_costs_ || cluster->speed.largest_rank <= factor_->rank()) return;
    const CostModel spread = costs().with_spread_factor();
    if (samples.size() < kSamplesForAForecast) {
      if (factor_->rank() < largest_rank()) return;
    } else {
      const double here = std::min(rival, costs().forecast_cg(samples, largest_rank()).cost);
      const double there = spread.forecast_cg(samples, cluster->speed.largest_rank).cost;
      if (!(spread.moving_cost(factor_->rank()) + there < here)) return;
    }
    spread_costs_ = spread;
    factor_->move_rows_to(*cluster);
  }

  void go_on_in_single_if_it_pays(const std::vector<SpectrumSample>& samples) {
    if (problem_.options.cluster || single_costs_ || samples.size() < kSamplesForAForecast ||
        samples.back().trace > kLargestSingleTrace) {
      return;
    }
    const CostModel single = costs().with_single_factor();
    const bool has_far_to_go =
        2 * single.forecast_cg(samples, largest_rank()).rank > 3 * factor_->rank();
    if (has_far_to_go && factor_->go_on_in_single()) single_costs_ = single;
  }

  std::optional<LinearMap> preconditioner() const {
    if (!spread_costs_) return low_rank_preconditioner(factor_->blocks(), ridge_);
    Cluster* cluster = problem_.options.cluster;
    if (!cluster->prepare(ridge_)) return std::nullopt;
    return [cluster](const Matrix& r) { return cluster->precondition(r); };
  }

  void drop_factor() {
    if (spread_costs_) problem_.options.cluster->clear();
    spread_costs_.reset();
    single_costs_.reset();
    factor_.reset();
  }

  Vector ridge_;
  std::optional<PivotedCholesky> factor_;
  std::optional<CostModel> spread_costs_;  // while the factor is on the cluster
  std::optional<CostModel> single_costs_;  // while it grows in float32
  std::optional<double> glanced_;
  double likely_steps_ = 0;
};

}  // namespace

std::unique_ptr<ExactSolver> mixed_precision_solver(ExactProblem& problem) {
  return std::make_unique<MixedPrecisionSolver>(problem);
}

std::unique_ptr<ExactSolver> low_rank_solver(ExactProblem& problem) {
  return std::make_unique<LowRankSolver>(problem);
}

}  // namespace kernridge
