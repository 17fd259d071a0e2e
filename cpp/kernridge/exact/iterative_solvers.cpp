#include <cmath>

#include "kernridge/base/monitor.hpp"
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
                   {rival / problem_.costs.mixed_step_cost(), 0});
  }
};

class LowRankSolver final : public ExactSolver {
 public:
  using ExactSolver::ExactSolver;

  double bytes() const override { return problem_.costs.cg_bytes(0); }

  double cost(double rival) override {
    if (rival < kInfinity && !problem_.costs.worth_probing(0, rival)) return kInfinity;
    ridge_ = safe_ridge(problem_.system);
    factor_.emplace(low_rank_factor(problem_.system.kernel, problem_.system.points, ridge_));
    const double remaining = grow_while_it_pays(rival);
    if (remaining < rival) return remaining;
    factor_.reset();
    return kInfinity;
  }

  std::optional<ExactSolution> run(double rival) override {
    const Index rank = factor_->rank();
    return iterate(problem_, "cg", low_rank_preconditioner(factor_->blocks(), ridge_),
                   {rival / problem_.costs.cg_step_cost(rank),
                    problem_.options.memory_limit - problem_.costs.cg_bytes(rank)});
  }

 private:
  // Returns the cost of all that then remains.
  double grow_while_it_pays(double rival) {
    const CostModel& costs = problem_.costs;
    const Index largest =
        costs.largest_rank(problem_.options.memory_limit - costs.fast_product().bytes);
    std::vector<SpectrumSample> samples{{0, factor_->leftover_trace()}};
    Stage stage("sampling the kernel", 1);
    while (true) {
      const Index rank = factor_->rank();
      const CostModel::Forecast forecast = costs.forecast_cg(samples, largest);
      const bool go_on =
          forecast.cost < rival ? forecast.rank > rank : costs.worth_probing(rank, rival);
      if (!go_on || !factor_->grow(costs.proposals(rank), largest - rank)) return forecast.cost;
      if (factor_->rank() > rank) samples.push_back({factor_->rank(), factor_->leftover_trace()});
      stage.reach(std::pow(double(rank) / double(std::max(forecast.rank, factor_->rank())), 2));
    }
  }

  Vector ridge_;
  std::optional<PivotedCholesky> factor_;
};

}  // namespace

std::unique_ptr<ExactSolver> mixed_precision_solver(ExactProblem& problem) {
  return std::make_unique<MixedPrecisionSolver>(problem);
}

std::unique_ptr<ExactSolver> low_rank_solver(ExactProblem& problem) {
  return std::make_unique<LowRankSolver>(problem);
}

}  // namespace kernridge
