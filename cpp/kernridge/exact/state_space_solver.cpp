#include "kernridge/base/errors.hpp"
#include "kernridge/base/huge_pages.hpp"
#include "kernridge/exact/exact_methods.hpp"
#include "kernridge/exact/solver.hpp"
#include "kernridge/series/product.hpp"
#include "kernridge/series/smoother.hpp"

namespace kernridge {
namespace {

class StateSpaceSolver final : public ExactSolver {
 public:
  explicit StateSpaceSolver(ExactProblem& problem)
      : ExactSolver(problem),
        model_(series::StateSpace::of(problem.system.kernel, problem.system.points)),
        is_sorted_(model_ && series::Timeline::is_sorted(problem.system.points, model_->column)) {
    require(model_ || problem.options.solver != Solver::state_space,
            "solver='state_space' needs a kernel on one dense column that is a sum of Matérn "
            "kernels, cycles, linear kernels, and products of a Matérn kernel with one of the "
            "others. Use solver='auto'.");
  }

  double bytes() const override {
    if (!model_) return kInfinity;
    return iteration_bytes(size(), problem_.y.cols()) / 2 +
           (is_sorted_ ? 0 : series::Timeline::bytes(size())) +
           series::smoothing_bytes(*model_, size(), columns(), {.solution = true});
  }

  double cost(double) override {
    if (!model_) return kInfinity;
    return (is_sorted_ ? 0 : series::Timeline::sorting_flops(size())) +
           series::smoothing_flops(*model_, size(), columns()) +
           3 * series::product_flops(*model_, size(), problem_.y.cols());
  }

  std::optional<ExactSolution> run(double) override {
    const RidgeSystem& system = problem_.system;
    const series::Timeline line(system.points, model_->column);
    const auto inverse = [&](const Matrix& y) {
      return series::smooth(*model_, line, system.ridge, view(y), {.solution = true}).solution;
    };
    const auto product = [&](const Matrix& v) {
      Matrix image = on_huge_pages(v.rows(), v.cols());
      series::multiply(*model_, line, view(v), writable(image));
      image += system.ridge.asDiagonal() * v;
      return image;
    };
    return solve_by_inverse(system, problem_.y, problem_.options.fit_intercept, inverse, product,
                            "state_space");
  }

 private:
  Index size() const { return problem_.system.size(); }
  Index columns() const { return problem_.y.cols() + problem_.options.fit_intercept; }

  std::optional<series::StateSpace> model_;
  bool is_sorted_;
};

}  // namespace

std::unique_ptr<ExactSolver> state_space_solver(ExactProblem& problem) {
  return std::make_unique<StateSpaceSolver>(problem);
}

}  // namespace kernridge
