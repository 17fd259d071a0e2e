#include "conversions.hpp"
#include "kernridge/base/finite.hpp"
#include "kernridge/base/parallel.hpp"

namespace kernridge::bindings {
namespace {

// Never released: the interpreter may be gone by the time statics are destroyed.
py::handle progress_hook;

}  // namespace

void listen(const Stage* stage) {
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  if (stage && progress_hook) progress_hook(stage->label(), stage->fraction());
}

void bind_runtime(py::module_& module) {
  const py::object linalg_error = py::module_::import("numpy.linalg").attr("LinAlgError");
  py::register_local_exception<ConditioningError>(module, "ConditioningError", linalg_error);
  py::register_local_exception<ConvergenceError>(module, "ConvergenceError", PyExc_RuntimeError);
  py::register_local_exception<MemoryLimitError>(module, "MemoryLimitError", PyExc_MemoryError);
  const py::tuple overflow_bases =
      py::make_tuple(py::handle(PyExc_ValueError), py::handle(PyExc_OverflowError));
  py::register_local_exception<std::overflow_error>(module, "KernelOverflowError", overflow_bases);

  module.def("set_progress_hook", [](py::function hook) { progress_hook = hook.release(); });
  module.def("max_threads", max_threads);
  module.def("all_finite", [](const py::array& matrix) {
    const Points points = as_points(matrix);
    return all_finite(points.values, points.count * points.dimension);
  });
  module.def("build_info", [] {
    py::dict info;
    info["simd"] = Eigen::SimdInstructionSetsInUse();
    info["eigen"] = EIGEN_VERSION_STRING;
    info["compiler"] = KERNRIDGE_COMPILER;
    info["openmp"] = has_openmp();
    return info;
  });
}

}  // namespace kernridge::bindings
