#include <thread>
#include <utility>

#include "conversions.hpp"
#include "kernridge/base/finite.hpp"
#include "kernridge/base/host_limits.hpp"
#include "kernridge/base/parallel.hpp"

namespace kernridge::bindings {
namespace {

// Never released: the interpreter may be gone by the time statics are destroyed.
py::handle progress_hook;

// Once the interpreter is shutting down, Python before 3.14 ends a daemon thread that asks for the
// GIL by unwinding its stack, which aborts the process if C++ is on it. This stops the unwinding
// and leaves the thread asleep until the process ends, as later Pythons do.
class SleepIfEnded {
 public:
  void survived() { ended_ = false; }
  ~SleepIfEnded() {
    while (ended_) std::this_thread::sleep_for(std::chrono::hours(1));
  }

 private:
  bool ended_ = true;
};

// Not inlined, because a compiler may skip destructors inside a function that must not throw.
PYBIND11_NOINLINE void take_gil(PyThreadState* state) {
  SleepIfEnded guard;
  PyEval_RestoreThread(state);
  guard.survived();
}

thread_local PyThreadState* released_state = nullptr;  // null while this thread holds the GIL

// Returns false if Python raised. Only the C API is used, so that nothing else is unwound.
PYBIND11_NOINLINE bool run_hooks(const Stage* stage) {
  SleepIfEnded guard;
  bool fine = PyErr_CheckSignals() == 0;
  if (fine && stage && progress_hook) {
    PyObject* result =
        PyObject_CallFunction(progress_hook.ptr(), "sd", stage->label(), stage->fraction());
    fine = result != nullptr;
    Py_XDECREF(result);
  }
  guard.survived();
  return fine;
}

}  // namespace

WithoutGil::WithoutGil() { released_state = PyEval_SaveThread(); }

WithoutGil::~WithoutGil() { take_gil(std::exchange(released_state, nullptr)); }

WithGil::WithGil() { take_gil(std::exchange(released_state, nullptr)); }

WithGil::~WithGil() { released_state = PyEval_SaveThread(); }

void listen(const Stage* stage) {
  if (!released_state) return;  // a hook has called back into the core
  take_gil(std::exchange(released_state, nullptr));
  std::exception_ptr failure;
  if (!run_hooks(stage)) failure = std::make_exception_ptr(py::error_already_set());
  released_state = PyEval_SaveThread();
  if (failure) std::rethrow_exception(failure);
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
  module.def("limit_threads", limit_threads);
  module.def("set_processor_quota", set_processor_quota);
  module.def("control_group_headroom", control_group_headroom, py::arg("root") = "");
  module.def("control_group_processors", control_group_processors, py::arg("root") = "");
  module.def("address_space_headroom", address_space_headroom);
  module.attr("SAFE_MEMORY_SHARE") = kSafeMemoryShare;
  module.def("all_finite", [](const py::array& matrix) {
    const Points points = as_points(matrix);
    return points.values.are_bytes() || all_finite(points.row(0), points.count * points.dimension);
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
