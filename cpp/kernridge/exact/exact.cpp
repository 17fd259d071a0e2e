#include "kernridge/exact/exact.hpp"

#include <cmath>
#include <sstream>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/exact/cost_model.hpp"
#include "kernridge/exact/exact_methods.hpp"
#include "kernridge/exact/preconditioners.hpp"

namespace kernridge {
namespace {

constexpr std::uint64_t kPivotSeed = 0;

template <class... Parts>
std::string sentence(const Parts&... parts) {
  std::ostringstream text;
  text.precision(3);
  (text << ... << parts);
  return text.str();
}

std::string in_units(double bytes) {
  if (bytes >= 1e12) return sentence(bytes / 1e12, " TB");
  return bytes >= 1e9 ? sentence(bytes / 1e9, " GB") : sentence(bytes / 1e6, " MB");
}

// Tries the solvers from the cheapest on, until one has a verified answer.
class Search {
 public:
  Search(const RidgeSystem& system, const Matrix& y, const ExactOptions& options)
      : system_(system), y_(y), options_(options), model_(system, y.cols(), options.tolerance) {}

  ExactSolution run() {
    const bool automatic = options_.solver == Solver::automatic;
    // Without a ridge nothing bounds the error, and K may be singular.
    const bool can_iterate = system_.kernel.is_definite() && !system_.ridge.isZero(0);
    require(can_iterate || automatic || options_.solver == Solver::cholesky,
            "solver='mixed' and solver='cg' need alpha > 0 and a named kernel that is positive "
            "definite. Use solver='auto' or solver='cholesky'.");
    if (!can_iterate || options_.solver == Solver::cholesky) return direct();

    if (options_.solver == Solver::mixed) reserve(model_.mixed_bytes(), "solver='mixed'");
    if (!automatic || !fits(model_.cholesky_bytes())) reserve(model_.cg_bytes(0), "The solver");
    const double cholesky = fits(model_.cholesky_bytes()) ? model_.cholesky_cost() : kInfinity;
    const double mixed = fits(model_.mixed_bytes()) ? model_.mixed_cost() : kInfinity;
    if (options_.solver != Solver::mixed) {
      if (auto found = by_low_rank(automatic ? std::min(cholesky, mixed) : kInfinity))
        return *found;
    }
    if (options_.solver == Solver::mixed || mixed < cholesky) {
      if (auto found = by_single_precision(automatic ? cholesky : kInfinity)) return *found;
    }
    if (cholesky < kInfinity) return direct();
    throw ConvergenceError(
        sentence("The iteration did not converge: the relative residual is ", best_residual_,
                 " after ", steps_, " steps, and tol is ", options_.tolerance,
                 ". A direct solve needs ", in_units(model_.cholesky_bytes()),
                 ". Raise memory_limit, max_iter, tol or alpha, or use NystroemRidge."));
  }

 private:
  bool fits(double bytes) const { return bytes <= options_.memory_limit; }

  void reserve(double bytes, const char* who) const {
    if (fits(bytes)) return;
    throw MemoryLimitError(sentence(
        who, " needs ", in_units(bytes), " of memory for ", system_.size(), " rows, but only ",
        in_units(options_.memory_limit),
        " is available (see memory_limit). Use fewer rows, or solver='auto' with alpha > 0 and a "
        "positive definite kernel, or NystroemRidge."));
  }

  ExactSolution direct() const {
    reserve(model_.cholesky_bytes(), "The direct solver");
    auto found = solve_by_cholesky(system_, y_, options_.fit_intercept,
                                   model_.worth_keeping_matrix(options_.memory_limit));
    if (!(found && found->residual <= kLargestResidual) && !system_.kernel.is_definite()) {
      reserve(model_.indefinite_bytes(), "An indefinite kernel");
      found = solve_by_lu(system_, y_, options_.fit_intercept);
    }
    if (found && found->residual <= kLargestResidual) return *found;
    throw ConditioningError(
        sentence("The system is too ill-conditioned for float64: ",
                 found ? sentence("rounding alone leaves a relative residual of ", found->residual)
                       : "the kernel matrix plus alpha is singular to working precision",
                 ". Raise alpha, standardise X (StandardScaler), or narrow the kernel."));
  }

  std::optional<ExactSolution> iterate(const std::optional<LinearMap>& precondition,
                                       double step_budget, std::string_view name) {
    if (!precondition) return std::nullopt;
    auto [solution, converged] =
        solve_by_iteration(system_, y_, options_, *precondition, step_budget);
    steps_ += solution.steps;
    best_residual_ = std::min(best_residual_, solution.residual);
    if (!converged) return std::nullopt;
    solution.solver = name;
    return solution;
  }

  // In both of these, `rival` is the cost of the solver that would take over.

  std::optional<ExactSolution> by_single_precision(double rival) {
    return iterate(single_precision_preconditioner(system_, rival == kInfinity),
                   rival / model_.mixed_step_cost(), "mixed");
  }

  std::optional<ExactSolution> by_low_rank(double rival) {
    if (rival < kInfinity && !model_.worth_probing(0, rival)) return std::nullopt;
    const Vector ridge = safe_ridge(system_);
    PivotedCholesky low_rank(system_.kernel, system_.points, ridge.cwiseInverse(), 1e3 * kEpsilon,
                             kPivotSeed);
    if (!grow_while_it_pays(low_rank, rival)) return std::nullopt;
    return iterate(low_rank_preconditioner(low_rank, ridge),
                   rival / model_.cg_step_cost(low_rank.rank()), "cg");
  }

  // Returns whether iterating then looks cheaper than the rival.
  bool grow_while_it_pays(PivotedCholesky& low_rank, double rival) const {
    const Index largest = model_.largest_rank(options_.memory_limit);
    std::vector<SpectrumSample> samples{{0, low_rank.leftover_trace()}};
    Stage stage("sampling the kernel", 1);
    while (true) {
      const Index rank = low_rank.rank();
      const CostModel::Forecast forecast = model_.forecast_cg(samples, largest);
      const bool ahead = forecast.cost < rival;
      const bool go_on = ahead ? forecast.rank > rank : model_.worth_probing(rank, rival);
      if (!go_on || !low_rank.grow(model_.proposals(rank), largest - rank)) return ahead;
      if (low_rank.rank() > rank) samples.push_back({low_rank.rank(), low_rank.leftover_trace()});
      stage.reach(std::pow(double(rank) / double(std::max(forecast.rank, low_rank.rank())), 2));
    }
  }

  const RidgeSystem& system_;
  const Matrix& y_;
  const ExactOptions& options_;
  CostModel model_;
  Index steps_ = 0;
  double best_residual_ = 1;
};

}  // namespace

Solver solver_named(std::string_view name) {
  if (name == "cholesky") return Solver::cholesky;
  if (name == "mixed") return Solver::mixed;
  if (name == "cg") return Solver::cg;
  require(name == "auto", "solver must be 'auto', 'cholesky', 'mixed' or 'cg'");
  return Solver::automatic;
}

ExactSolution solve_exact(const RidgeSystem& system, ConstView y, const ExactOptions& options) {
  system.kernel.check(system.points, system.points);
  require(y.size() > 0 && y.rows() == system.size() && system.ridge.size() == system.size(),
          "y and the weights must have one row for each point");
  // The solvers see targets near 1, so y's units and offset cannot matter.
  Matrix scaled = y;
  Vector offsets = Vector::Zero(y.cols()), units(y.cols());
  for (Index t = 0; t < y.cols(); ++t) {
    if (options.fit_intercept) {
      offsets[t] = y(0, t) + ((scaled.col(t).array() - y(0, t)) / double(y.rows())).sum();
      scaled.col(t).array() -= offsets[t];
    }
    const double largest = scaled.col(t).cwiseAbs().maxCoeff();
    units[t] = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
    scaled.col(t) /= units[t];
  }
  ExactSolution solution = Search(system, scaled, options).run();
  solution.coefficients *= units.asDiagonal();
  solution.intercept = solution.intercept.cwiseProduct(units) + offsets;
  return solution;
}

}  // namespace kernridge
