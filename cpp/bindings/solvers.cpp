#include "conversions.hpp"
#include "kernridge/solvers/exact.hpp"

namespace kernridge::bindings {
namespace {

py::tuple exact(const Kernel& kernel, py::handle points, const py::array& ridge,
                const py::array& targets, std::string_view solver, bool fit_intercept,
                double tolerance, Index max_steps, double memory_limit) {
  const RidgeSystem system{kernel, as_points(points), as_vector(ridge)};
  const ConstView y = as_view(targets);
  const ExactOptions options{solver_named(solver), fit_intercept, tolerance, max_steps,
                             memory_limit};
  const ExactSolution found = interruptible([&] { return solve_exact(system, y, options); });
  return py::make_tuple(to_numpy(found.coefficients), to_numpy(found.intercept), found.solver,
                        found.steps, found.residual);
}

}  // namespace

void bind_solvers(py::module_& module) { module.def("solve_exact", exact); }

}  // namespace kernridge::bindings
