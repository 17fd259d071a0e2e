#include "cluster.hpp"
#include "conversions.hpp"
#include "kernridge/exact/cost_model.hpp"
#include "kernridge/exact/exact.hpp"
#include "kernridge/linalg/eigensolver.hpp"
#include "kernridge/linalg/lu.hpp"
#include "kernridge/svm/smo.hpp"

namespace kernridge::bindings {
namespace {

py::tuple exact(const Kernel& kernel, py::handle points, const py::array& ridge,
                const py::array& targets, std::string_view solver, bool fit_intercept,
                double tolerance, Index max_steps, double memory_limit, py::handle workers) {
  const RidgeSystem system{kernel, as_points(points), as_vector(ridge)};
  const ConstView y = as_view(targets);
  const std::unique_ptr<Cluster> cluster = as_cluster(workers, system.size());
  const ExactOptions options{solver_named(solver), fit_intercept, tolerance, max_steps,
                             memory_limit,         cluster.get()};
  const ExactSolution found = interruptible([&] { return solve_exact(system, y, options); });
  return py::make_tuple(to_numpy(found.coefficients), to_numpy(found.intercept), found.solver,
                        found.steps, found.residual);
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
  module.def("solve_smo", smo);
  module.def("factor_bytes", &LowerMatrix<double>::bytes);
  module.def("lu_bytes", lu_bytes);
  module.def("eigensolver_bytes", eigensolver_bytes);
  module.def("iteration_bytes", iteration_bytes);
}

}  // namespace kernridge::bindings
