// Views of numpy arrays. An array of the wrong type or layout is refused, not copied.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/threads.hpp"
#include "kernridge/kernels/derivatives.hpp"

namespace kernridge::bindings {

namespace py = pybind11;

// Each throws ValueError unless given float64 of the right dimension.
ConstView as_view(const py::array& matrix);
View as_writable(py::array& matrix);
Vector as_vector(const py::array& vector);

// From a C-ordered array of float64 or of bytes, or from (values, features, row starts, dimension)
// for sparse rows.
Points as_points(py::handle points);

py::array new_matrix(Index rows, Index cols);
py::array to_numpy(const Matrix& matrix);
py::array to_numpy(const Vector& vector);
py::tuple to_python(const Derivatives& found, bool with_inputs);

// Runs Python's signal handlers and progress hook, and rethrows what they raise.
void listen(const Stage* stage);

// Like py::gil_scoped_release, but safe in a daemon thread while the interpreter shuts down.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
};

// Takes the GIL back inside a WithoutGil, for a call into Python that may use the core again.
class WithGil {
 public:
  WithGil();
  ~WithGil();
  WithGil(const WithGil&) = delete;
};

// Runs `work` without the GIL, and lets Ctrl-C stop it.
template <class Work>
auto interruptible(const Work& work) {
  const WithoutGil without_gil;
  const FixedThreadCount fixed_threads;
  const Monitor monitor(listen);
  return work();
}

void bind_runtime(py::module_& module);
void bind_linalg(py::module_& module);
void bind_kernels(py::module_& module);
void bind_derivation(py::module_& module);
void bind_multipole(py::module_& module);
void bind_neighbours(py::module_& module);
void bind_series(py::module_& module);
void bind_slopes(py::module_& module);
void bind_streaming(py::module_& module);
void bind_solvers(py::module_& module);
void bind_extended(py::module_& module);

}  // namespace kernridge::bindings
