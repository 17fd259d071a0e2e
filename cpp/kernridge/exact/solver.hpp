// What every exact solver offers, so that solve_exact can choose among them without knowing them.
#pragma once

#include <memory>
#include <optional>

#include "kernridge/exact/cost_model.hpp"
#include "kernridge/exact/exact.hpp"

namespace kernridge {

// One call of solve_exact, shared by the solvers that try it.
struct ExactProblem {
  const RidgeSystem& system;
  const Matrix& y;
  const ExactOptions& options;
  CostModel costs;
  // What the iterations so far have come to, for the error if all of them fail.
  Index steps = 0;
  double best_residual = 1;
  // By the system's matrix, if a solver has found one that is quicker than any general product.
  LinearMap product = {};

  bool fits(double bytes) const { return bytes <= options.memory_limit; }
  // Throws MemoryLimitError unless `who` can have so many bytes.
  void reserve(double bytes, const char* who) const;
};

// Costs are in the cost model's flops. `rival` is the cost of the solver that would run instead,
// and is infinite where there is none.
class ExactSolver {
 public:
  explicit ExactSolver(ExactProblem& problem) : problem_(problem) {}
  virtual ~ExactSolver() = default;

  // The least memory that it can work in.
  virtual double bytes() const = 0;
  // A solver whose cost depends on the data may spend a small share of `rival` on a look at them.
  // It answers infinity if it then sees no hope of winning.
  virtual double cost(double rival) = 0;
  // A rough cost from a far smaller look, or infinity. It can spare other solvers theirs.
  virtual double glance(double /* rival */) { return kInfinity; }
  // A verified answer, or nothing if it breaks down or sees that the rival would be quicker.
  virtual std::optional<ExactSolution> run(double rival) = 0;
  // Whether, having failed, it has something stronger to offer at a new cost.
  virtual bool can_run_again() const { return false; }

 protected:
  ExactProblem& problem_;
};

// Float64 Cholesky, or LU if the matrix proves indefinite. Nothing could do better than these, so
// it throws ConditioningError where the others return nothing.
std::unique_ptr<ExactSolver> direct_solver(ExactProblem&);
// Conjugate gradients, preconditioned by a float32 Cholesky factor.
std::unique_ptr<ExactSolver> mixed_precision_solver(ExactProblem&);
// Conjugate gradients, preconditioned by a pivoted Cholesky factor that grows while that pays.
std::unique_ptr<ExactSolver> low_rank_solver(ExactProblem&);
// Conjugate gradients, preconditioned by a sparse inverse Cholesky factor and perhaps a few pivots.
std::unique_ptr<ExactSolver> sparse_solver(ExactProblem&);
// An eigendecomposition for each of the sets whose combinations the rows are.
std::unique_ptr<ExactSolver> crossed_solver(ExactProblem&);
// Kalman's filter and smoother, for Matérn kernels, cycles and lines on one column.
std::unique_ptr<ExactSolver> state_space_solver(ExactProblem&);

}  // namespace kernridge
