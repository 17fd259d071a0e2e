#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/exact/cluster.hpp"
#include "kernridge/exact/iteration.hpp"
#include "kernridge/exact/preconditioners.hpp"
#include "kernridge/exact/solver.hpp"

namespace kernridge {
namespace {

class MixedPrecisionSolver final : public ExactSolver {
 public:
  using ExactSolver::ExactSolver;

  double bytes() const override { return problem_.costs.mixed_bytes(); }
  double cost(double) override { return problem_.costs.mixed_cost(); }

  std::optional<ExactSolution> run(double rival) override {
    // Where this factor fits, it costs far more than any product, so the plain one serves.
    return iterate(problem_, "mixed",
                   single_precision_preconditioner(problem_.system, rival == kInfinity),
                   {rival / problem_.costs.mixed_step_cost(), 0, false});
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

  std::optional<ExactSolution> run(double rival) override {
    const Index rank = factor_->rank();
    auto found = iterate(problem_, "cg", preconditioner(),
                         {rival / costs().cg_step_cost(rank),
                          problem_.options.memory_limit - costs().cg_bytes(rank)});
    drop_factor();
    return found;
  }

 private:
  const CostModel& costs() const { return spread_costs_ ? *spread_costs_ : problem_.costs; }

  Index largest_rank() const {
    return costs().largest_rank(problem_.options.memory_limit - costs().fast_product().bytes);
  }

  // Returns the cost of all that then remains.
  double grow_while_it_pays(double rival) {
    std::vector<SpectrumSample> samples{{0, factor_->leftover_trace()}};
    Stage stage("sampling the kernel", 1);
    while (true) {
      spread_if_it_pays(samples, rival);
      const Index rank = factor_->rank(), largest = largest_rank();
      const CostModel::Forecast forecast = costs().forecast_cg(samples, largest);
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

  std::optional<LinearMap> preconditioner() const {
    if (!spread_costs_) return low_rank_preconditioner(factor_->blocks(), ridge_);
    Cluster* cluster = problem_.options.cluster;
    if (!cluster->prepare(ridge_)) return std::nullopt;
    return [cluster](const Matrix& r) { return cluster->precondition(r); };
  }

  void drop_factor() {
    if (spread_costs_) problem_.options.cluster->clear();
    spread_costs_.reset();
    factor_.reset();
  }

  Vector ridge_;
  std::optional<PivotedCholesky> factor_;
  std::optional<CostModel> spread_costs_;  // while the factor is on the cluster
};

}  // namespace

std::unique_ptr<ExactSolver> mixed_precision_solver(ExactProblem& problem) {
  return std::make_unique<MixedPrecisionSolver>(problem);
}

std::unique_ptr<ExactSolver> low_rank_solver(ExactProblem& problem) {
  return std::make_unique<LowRankSolver>(problem);
}

}  // namespace kernridge
