#include <pybind11/stl.h>

#include "conversions.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/slopes/covariances.hpp"

namespace kernridge::bindings {
namespace {

using slopes::Functionals;
using slopes::SmoothKernel;

ConstView whole_rows(const SmoothKernel& kernel, const py::array& points) {
  const ConstView rows = as_view(points);
  require(rows.cols() == kernel.dimension() && (points.flags() & py::array::c_style),
          "the points must be C-ordered, and match the kernel");
  return rows;
}

// From (points, weights, owners).
Functionals as_functionals(const SmoothKernel& kernel, const py::tuple& parts) {
  using Owners = py::array_t<std::int64_t, py::array::c_style>;
  require(py::isinstance<Owners>(parts[2]), "the owners must be int64, in one piece");
  const auto owners = parts[2].cast<Owners>();
  const Functionals found{whole_rows(kernel, parts[0]), as_view(parts[1]), owners.data()};
  require(found.weights.cols() == kernel.dimension() + 1 && owners.size() == found.size() &&
              std::all_of(found.owners, found.owners + found.size(),
                          [&](Index owner) { return owner >= 0 && owner < found.points.rows(); }),
          "the functionals do not match their points");
  return found;
}

}  // namespace

void bind_slopes(py::module_& module) {
  py::class_<SmoothKernel>(module, "SmoothKernel", py::module_local())
      .def(py::init<const Kernel&, const std::vector<Index>&, const std::vector<Index>&, Index>())
      .def_property_readonly("flops_per_pair", &SmoothKernel::flops_per_pair)
      .def("matrix",
           [](const SmoothKernel& kernel, const py::tuple& rows, const py::tuple& cols) {
             const Functionals x = as_functionals(kernel, rows), z = as_functionals(kernel, cols);
             py::array result = new_matrix(x.size(), z.size());
             const View out = as_writable(result);
             interruptible([&] { slopes::covariance_matrix(kernel, x, z, out); });
             return result;
           })
      .def("pairs",
           [](const SmoothKernel& kernel, const py::tuple& rows, const py::tuple& cols) {
             const Functionals x = as_functionals(kernel, rows), z = as_functionals(kernel, cols);
             require(x.size() == z.size(), "pairs need equally many on both sides");
             return to_numpy(interruptible([&] { return slopes::covariance_pairs(kernel, x, z); }));
           })
      .def("factor",
           [](const SmoothKernel& kernel, const py::tuple& parts, const py::array& ridges) {
             const Functionals all = as_functionals(kernel, parts);
             const Vector ridge = as_vector(ridges);
             require(ridge.size() == all.size(), "there must be one ridge for each functional");
             return interruptible([&]() -> std::optional<LowerMatrix<double>> {
               LowerMatrix<double> a = slopes::covariance_tiles(kernel, all, ridge);
               if (!factor_in_place(a)) return std::nullopt;
               return a;
             });
           })
      .def("sum_at", [](const SmoothKernel& kernel, const py::array& points, const py::tuple& parts,
                        bool with_gradient) {
        const ConstView x = whole_rows(kernel, points);
        const Functionals terms = as_functionals(kernel, parts);
        py::array result = new_matrix(x.rows(), with_gradient ? 1 + x.cols() : 1);
        const View out = as_writable(result);
        interruptible([&] { slopes::sum_at(kernel, x, terms, out); });
        return result;
      });
}

}  // namespace kernridge::bindings
