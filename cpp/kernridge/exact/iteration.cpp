#include "kernridge/exact/iteration.hpp"

#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/exact/cluster.hpp"
#include "kernridge/exact/exact_methods.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/kernels/point_subset.hpp"

namespace kernridge {
namespace {

// The check may cost this share of the iteration's products, or else takes this many rows, which
// give a residual's norm to about a tenth.
constexpr double kCheckShare = 0.1;
constexpr Index kFewestCheckedRows = 2 * kBlockUnit;
// A sum over millions of columns is taken in runs, or its own rounding would be what is measured.
constexpr Index kColumnsInARun = 16384;
// The sample, and the rounding of both products, can make a residual look this many times larger.
constexpr double kCheckMargin = 4;

// The norm of each target's residual by the plain product, judged from `count` rows.
Vector plain_residual(const RidgeSystem& system, const Matrix& y, const ExactSolution& solution,
                      Index count) {
  const Index n = system.size();
  const Matrix& c = solution.coefficients;
  const std::vector<Index> rows = spread_rows(n, count);
  const PointSubset sample(system.points, rows);
  Matrix residual = Matrix::Zero(count, y.cols()), run(count, y.cols());
  Stage stage("checking the answer", double(n));
  for (Index first = 0; first < n; first += kColumnsInARun) {
    const Points cols{std::min(kColumnsInARun, n - first), system.points.dimension,
                      system.points.row(first)};
    kernel_product(system.kernel, sample.points(), cols, view(c.middleRows(first, cols.count)),
                   writable(run));
    residual -= run;
    stage.advance(kColumnsInARun);
  }
  for (Index k = 0; k < count; ++k) {
    residual.row(k) +=
        y.row(rows[k]) - system.ridge[rows[k]] * c.row(rows[k]) - solution.intercept.transpose();
  }
  return residual.colwise().norm() * std::sqrt(double(n) / double(count));
}

// Whether the plain product agrees that the residual is small enough to be refined. The solution
// reports the larger of the two residuals, and has stalled if that is more than was asked for.
bool confirm(const ExactProblem& problem, double product_flops, ExactSolution& solution) {
  const RidgeSystem& system = problem.system;
  const Matrix& y = problem.y;
  const double n = double(system.size());
  const double affordable =
      kCheckShare * double(solution.steps) * product_flops /
      (n * multipole::entry_product_flops(system.kernel, system.points, y.cols()));
  const Index count = Index(std::min(n, std::max(affordable, double(kFewestCheckedRows))));
  const Vector norms = plain_residual(system, y, solution, count), sizes = y.colwise().norm();
  const Vector allowed =
      rounding_floor(kernel_diagonal(system.kernel, system.points), solution.coefficients, sizes)
          .cwiseMax(problem.options.tolerance * sizes);
  solution.residual = std::max(solution.residual, worst_ratio(norms, y));
  if ((norms.array() <= kCheckMargin * allowed.array()).all()) return true;
  solution.stalled = true;
  return solution.residual <= kLargestResidual;
}

std::optional<ExactSolution> conclude(ExactProblem& problem, std::string_view name,
                                      IterativeAttempt attempt) {
  auto& [solution, converged] = attempt;
  problem.best_residual = std::min(problem.best_residual, solution.residual);
  if (!converged) return std::nullopt;
  solution.solver = name;
  return std::move(solution);
}

}  // namespace

std::optional<ExactSolution> iterate(ExactProblem& problem, std::string_view name,
                                     const std::optional<LinearMap>& precondition,
                                     IterationLimits limits) {
  if (!precondition) return std::nullopt;
  if (problem.product)
    return iterate_with({problem.product}, problem, name, precondition, limits.steps);
  const RidgeSystem& system = problem.system;
  std::optional<FastProduct> fast;
  const bool spread = problem.costs.spreads_plain_product();
  if (limits.product_bytes > 0 && (!spread || problem.costs.has_fast_product())) {
    fast.emplace(system.kernel, system.points, system.points,
                 ProductWorkload{problem.y.cols(), kTypicalSteps, limits.product_bytes});
    if (fast->is_plain()) fast.reset();
  }
  if (!fast && !spread) {
    const Shortcut shortcut = problem.costs.shortcut(limits.likely_steps, limits.product_bytes);
    return iterate_with(product_by(shortcut, system, problem.costs.rough_error()), problem, name,
                        precondition, limits.steps);
  }
  const LinearMap apply = [&](const Matrix& v) {
    Matrix product = fast ? fast->apply(view(v)) : problem.options.cluster->product(v);
    product += system.ridge.asDiagonal() * v;
    return product;
  };
  auto [solution, converged] =
      solve_by_iteration(system, problem.y, problem.options, {apply}, *precondition, limits.steps);
  problem.steps += solution.steps;
  if (converged && fast && !confirm(problem, fast->flops(), solution)) {
    const double plain = symmetric_product_flops(system.kernel, system.points, problem.y.cols());
    const double steps = limits.steps * fast->flops() / plain;
    fast.reset();
    return iterate(problem, name, precondition, {steps, 0});
  }
  return conclude(problem, name, {std::move(solution), converged});
}

std::optional<ExactSolution> iterate_with(const SystemProduct& product, ExactProblem& problem,
                                          std::string_view name,
                                          const std::optional<LinearMap>& precondition,
                                          double most_steps) {
  if (!precondition) return std::nullopt;
  IterativeAttempt attempt = solve_by_iteration(problem.system, problem.y, problem.options, product,
                                                *precondition, most_steps);
  problem.steps += attempt.solution.steps;
  return conclude(problem, name, std::move(attempt));
}

}  // namespace kernridge
