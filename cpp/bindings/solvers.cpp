#include "cluster.hpp"
#include "conversions.hpp"
#include "kernridge/accuracy/accuracy.hpp"
#include "kernridge/exact/cost_model.hpp"
#include "kernridge/linalg/eigensolver.hpp"
#include "kernridge/linalg/lu.hpp"
#include "kernridge/svm/smo.hpp"

namespace kernridge::bindings {
namespace {

py::tuple as_tuple(const AccurateSolution& found) {
  py::object low = py::none();
  if (found.low_coefficients.size() > 0) {
    low = py::make_tuple(to_numpy(found.low_coefficients), to_numpy(found.low_intercept));
  }
  return py::make_tuple(to_numpy(found.coefficients), to_numpy(found.intercept), found.solver,
                        found.steps, found.residual, found.error, low);
}

void require_one_shape(Index rows, ConstView y, ConstView coefficients) {
  require(y.size() > 0 && y.rows() == rows && coefficients.rows() == rows &&
              coefficients.cols() == y.cols(),
          "y and the coefficients must have one row for each point");
}

py::tuple exact(const Kernel& kernel, py::handle points, const py::array& ridge,
                const py::array& targets, std::string_view solver, bool fit_intercept,
                double tolerance, Index max_steps, double memory_limit, py::handle workers) {
  const RidgeSystem system{kernel, as_points(points), as_vector(ridge)};
  const ConstView y = as_view(targets);
  const std::unique_ptr<Cluster> cluster = as_cluster(workers, system.size());
  const ExactOptions options{solver_named(solver), fit_intercept, tolerance, max_steps,
                             memory_limit,         cluster.get()};
  return as_tuple(interruptible([&] { return solve_accurately(system, y, options); }));
}

// For a solution from a Cholesky factor that the caller holds, and that `solve` applies.
py::tuple accurate(const Kernel& kernel, py::handle points, const py::array& ridge,
                   const py::array& targets, const py::array& dual, const py::array& intercept,
                   double residual, const py::function& solve, bool fit_intercept, double tolerance,
                   double memory_limit) {
  const RidgeSystem system{kernel, as_points(points), as_vector(ridge)};
  const ConstView y = as_view(targets);
  const ExactSolution start{as_view(dual), as_vector(intercept), "cholesky", 1, residual};
  require_one_shape(system.size(), y, view(start.coefficients));
  require(system.ridge.size() == system.size() && start.intercept.size() == y.cols(),
          "the ridge or the intercept does not match y");
  const ExactOptions options{.solver = Solver::cholesky,
                             .fit_intercept = fit_intercept,
                             .tolerance = tolerance,
                             .memory_limit = memory_limit};
  const LinearMap factor = [&](const Matrix& columns) {
    const WithGil with_gil;
    const py::array result = solve(to_numpy(columns));
    require_one_shape(columns.rows(), view(columns), as_view(result));
    return Matrix(as_view(result));
  };
  return as_tuple(interruptible([&] { return make_accurate(system, y, options, start, factor); }));
}

// The cautious estimate, which needs only the kernel's diagonal.
double rounding_error(const py::array& diagonal, const py::array& ridges, const py::array& targets,
                      const py::array& dual) {
  const Vector sizes = as_vector(diagonal).cwiseAbs(), ridge = as_vector(ridges);
  require_one_shape(sizes.size(), as_view(targets), as_view(dual));
  require(ridge.size() == sizes.size(), "there must be one ridge for each point");
  return Rounding(sizes, ridge, as_view(targets)).of_solve(as_view(dual));
}

py::tuple smo(const Kernel& kernel, py::handle points, const py::array& targets,
              const py::array& limits, double epsilon, double tolerance, Index max_steps,
              bool shrinking, double cache_bytes) {
  const Points x = as_points(points);
  const Vector y = as_vector(targets), bounds = as_vector(limits);
  const SmoOptions options{epsilon, tolerance, max_steps, shrinking, cache_bytes};
  const SmoSolution found = interruptible([&] { return solve_smo(kernel, x, y, bounds, options); });
  return py::make_tuple(to_numpy(found.coefficients), found.intercept, found.steps,
                        found.violation);
}

}  // namespace

void bind_solvers(py::module_& module) {
  module.def("solve_exact", exact);
  module.def("make_accurate", accurate);
  module.def("rounding_error", rounding_error);
  module.def("promised_error", promised_error);
  module.def("target_spreads", [](const py::array& targets) {
    require(as_view(targets).rows() > 0, "a spread needs at least one row");
    return to_numpy(target_spreads(as_view(targets)));
  });
  module.def("solve_smo", smo);
  module.def("factor_bytes", &LowerMatrix<double>::bytes);
  module.def("lu_bytes", lu_bytes);
  module.def("eigensolver_bytes", eigensolver_bytes);
  module.def("iteration_bytes", iteration_bytes);
}

}  // namespace kernridge::bindings
