#include "kernridge/base/errors.hpp"
#include "kernridge/base/sentence.hpp"
#include "kernridge/exact/exact_methods.hpp"
#include "kernridge/exact/solver.hpp"

namespace kernridge {
namespace {

class DirectSolver final : public ExactSolver {
 public:
  using ExactSolver::ExactSolver;

  double bytes() const override { return problem_.costs.cholesky_bytes(); }
  double cost(double) override { return problem_.costs.cholesky_cost(); }

  std::optional<ExactSolution> run(double) override {
    const RidgeSystem& system = problem_.system;
    const ExactOptions& options = problem_.options;
    problem_.reserve(bytes(), "The direct solver");
    auto found = solve_by_cholesky(
        problem_.costs.cholesky_keeps_kernel() ? system.with_kept_kernel() : system, problem_.y,
        options.fit_intercept);
    if (!(found && found->residual <= kLargestResidual) && !system.kernel.is_definite()) {
      problem_.reserve(problem_.costs.indefinite_bytes(), "An indefinite kernel");
      return_freed_memory();
      found = solve_by_lu(system, problem_.y, options.fit_intercept);
    }
    if (found && found->residual <= kLargestResidual) return found;
    throw ConditioningError(
        sentence("The system is too ill-conditioned for float64: ",
                 found ? sentence("rounding alone leaves a relative residual of ", found->residual)
                       : "the kernel matrix plus alpha is singular to working precision",
                 ". Raise alpha, standardise X (StandardScaler), or narrow the kernel."));
  }
};

}  // namespace

std::unique_ptr<ExactSolver> direct_solver(ExactProblem& problem) {
  return std::make_unique<DirectSolver>(problem);
}

}  // namespace kernridge
