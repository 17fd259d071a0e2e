#include "kernridge/exact/exact.hpp"

#include <algorithm>
#include <cmath>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/huge_pages.hpp"
#include "kernridge/base/sentence.hpp"
#include "kernridge/exact/cluster.hpp"
#include "kernridge/exact/solver.hpp"
#include "kernridge/neighbours/column_scales.hpp"

namespace kernridge {
namespace {

struct SolverEntry {
  Solver name;
  std::unique_ptr<ExactSolver> (*make)(ExactProblem&);
};

// Those that must look at the data to know their cost come last, when they know what to beat.
constexpr SolverEntry kSolvers[] = {
    {Solver::state_space, state_space_solver}, {Solver::cholesky, direct_solver},
    {Solver::mixed, mixed_precision_solver},   {Solver::crossed, crossed_solver},
    {Solver::sparse, sparse_solver},           {Solver::cg, low_rank_solver},
};

using Solvers = std::vector<std::unique_ptr<ExactSolver>>;

// Runs the solvers from the cheapest on, until one has a verified answer. Those that `insist` run
// to the end of their steps, however cheap a rival is.
std::optional<ExactSolution> run_in_turn(Solvers solvers, bool insist) {
  while (true) {
    double cheapest = kInfinity, runner_up = kInfinity;
    auto chosen = solvers.end();
    for (auto solver = solvers.begin(); solver != solvers.end(); ++solver) {
      double rival = cheapest;
      for (auto later = solver + 1; later != solvers.end(); ++later) {
        rival = std::min(rival, (*later)->glance(cheapest));
      }
      const double cost = (*solver)->cost(rival);
      runner_up = std::min(runner_up, std::max(cost, cheapest));
      if (!(cost < cheapest)) continue;
      cheapest = cost;
      chosen = solver;
    }
    if (chosen == solvers.end()) return std::nullopt;
    if (auto found = (*chosen)->run(insist ? kInfinity : runner_up)) return found;
    if (!(*chosen)->can_run_again()) solvers.erase(chosen);
    return_freed_memory();
  }
}

ExactSolution solve_by_cheapest(ExactProblem& problem) {
  const Solver asked = problem.options.solver;
  const bool automatic = asked == Solver::automatic;
  // Without a ridge nothing bounds the error, and K may be singular.
  const bool can_iterate = problem.system.kernel.is_definite() && !problem.system.ridge.isZero(0);
  require(can_iterate || automatic || asked == Solver::cholesky,
          "This solver needs alpha > 0 and a built-in kernel that is positive definite. Use "
          "solver='auto' or solver='cholesky'.");
  require(asked != Solver::sparse || has_neighbours(problem.system.kernel, problem.system.points),
          "solver='sparse' needs dense X and a kernel with a length scale. Use solver='auto'.");
  if (!can_iterate || asked == Solver::cholesky) return *direct_solver(problem)->run(kInfinity);

  Solvers wanted, fallbacks;
  double least_bytes = kInfinity;
  for (const auto& [name, make] : kSolvers) {
    std::unique_ptr<ExactSolver> solver = make(problem);
    const bool is_wanted = automatic || name == asked;
    if (is_wanted) least_bytes = std::min(least_bytes, solver->bytes());
    if (!problem.fits(solver->bytes())) continue;
    // The names run from the surest solver to the least sure, and only a surer one takes over.
    if (is_wanted || name < asked) (is_wanted ? wanted : fallbacks).push_back(std::move(solver));
  }
  problem.reserve(least_bytes, asked == Solver::mixed ? "solver='mixed'" : "The solver");
  if (auto found = run_in_turn(std::move(wanted), !automatic)) return *std::move(found);
  if (auto found = run_in_turn(std::move(fallbacks), true)) return *std::move(found);
  throw ConvergenceError(
      sentence("The iteration did not converge: the relative residual is ", problem.best_residual,
               " after ", problem.steps, " steps, and tol is ", problem.options.tolerance,
               ". A direct solve needs ", readable_bytes(problem.costs.cholesky_bytes()),
               ". Raise memory_limit, max_iter, tol or alpha, or use NystroemRidge."));
}

}  // namespace

void ExactProblem::reserve(double bytes, const char* who) const {
  if (fits(bytes)) return;
  throw MemoryLimitError(sentence(
      who, " needs ", readable_bytes(bytes), " of memory for ", system.size(), " rows, but only ",
      readable_bytes(options.memory_limit),
      " is available (see memory_limit). Use fewer rows, or solver='auto' with alpha > 0 and a "
      "positive definite kernel, or NystroemRidge."));
}

Solver solver_named(std::string_view name) {
  if (name == "cholesky") return Solver::cholesky;
  if (name == "mixed") return Solver::mixed;
  if (name == "sparse") return Solver::sparse;
  if (name == "cg") return Solver::cg;
  if (name == "crossed") return Solver::crossed;
  if (name == "state_space") return Solver::state_space;
  require(name == "auto",
          "solver must be 'auto', 'cholesky', 'mixed', 'sparse', 'cg', 'crossed' or 'state_space'");
  return Solver::automatic;
}

ExactSolution solve_exact(const RidgeSystem& system, ConstView y, const ExactOptions& options) {
  system.kernel.check(system.points, system.points);
  require(y.size() > 0 && y.rows() == system.size() && system.ridge.size() == system.size(),
          "y and the weights must have one row for each point");
  // The solvers see targets near 1, so y's units and offset cannot matter.
  Matrix scaled = on_huge_pages(y.rows(), y.cols());
  scaled = y;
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
  const double spare_bytes = options.memory_limit - iteration_bytes(y.rows(), y.cols());
  const CostModel costs(system, y.cols(), options.tolerance, spare_bytes,
                        options.cluster ? options.cluster->speed : ClusterSpeed{});
  ExactProblem problem{system, scaled, options, costs};
  ExactSolution solution = solve_by_cheapest(problem);
  for (Index t = 0; t < y.cols(); ++t) solution.coefficients.col(t) *= units[t];
  solution.intercept = solution.intercept.cwiseProduct(units) + offsets;
  return solution;
}

}  // namespace kernridge
