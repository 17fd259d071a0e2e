#pragma once

#include <functional>

#include "kernridge/base/types.hpp"

namespace kernridge {

// Maps a block of columns to a block of the same shape, column by column.
using LinearMap = std::function<Matrix(const Matrix&)>;

// Each vector has one entry for each right-hand side.
struct CgOptions {
  Vector residual_goal;  // for ‖r‖
  Vector energy_goal;    // for √(rᵀM⁻¹r), which bounds the error in A's norm when M ≼ A
  // The largest ‖r‖ that rounding alone explains at a solution. A column that stops improving
  // below it has converged as far as a direct solve would. May be empty.
  std::function<Vector(const Matrix& solution)> rounding_floor;
  // The largest √(rᵀM⁻¹r), as a multiple of its goal, that is put down to rounding once the updated
  // residual has met that goal.
  double energy_floor = 0;
  // Whether `apply` takes twice the columns for little more. The product that checks the solution
  // then shares a call with one of the last steps.
  bool checks_alongside = false;
  Index max_steps = 0;
  // Give up as soon as the rate so far shows that max_steps will not be enough.
  bool abandon_early = false;
  // A cheaper product for the steps, which may be empty. A solve with it leaves a true residual of
  // about `rough_error` times the right-hand side, so the iteration starts again from the true one
  // as often as that needs. Where it proves much rougher, the exact product takes over.
  LinearMap rough_apply;
  double rough_error = 0;
};

// A product that is rougher than this needs so many true residuals that it saves nothing.
inline constexpr double kLargestRoughError = 0.01;

struct CgSummary {
  bool converged = false;
  Index steps = 0;
  Vector residual;  // the true ‖b - A·x‖ of each column
  // It had steps left, but rounding kept the true residual from falling to its goals.
  bool stalled = false;
};

// Solves A·x = b for symmetric positive definite A, from x = 0. `precondition` applies M⁻¹, and may
// do so inexactly. Convergence is judged on the true residual, and the iteration restarts from it.
CgSummary conjugate_gradients(const LinearMap& apply, const LinearMap& precondition,
                              const Matrix& b, const CgOptions& options, Matrix& x);

}  // namespace kernridge
