#include "conversions.hpp"
#include "kernridge/neighbours/column_scales.hpp"
#include "kernridge/neighbours/nearest_rows.hpp"
#include "kernridge/neighbours/prior_root.hpp"
#include "kernridge/neighbours/sparse_likelihood.hpp"
#include "kernridge/neighbours/trend.hpp"

namespace kernridge::bindings {
namespace {

void bind_nearest_rows(py::module_& module) {
  py::class_<NearestRows>(module, "NearestRows", py::module_local())
      .def(py::init([](const Kernel& kernel, py::handle points, const py::array& ridge) {
        const Points x = as_points(points);
        const Vector noise = as_vector(ridge);
        return interruptible([&] { return NearestRows(kernel, x, noise); });
      }))
      .def_static("bytes", &NearestRows::bytes)
      .def("slack",
           [](const NearestRows& rows) { return interruptible([&] { return rows.slack(); }); })
      .def("variance",
           [](const NearestRows& rows, py::handle queries) {
             const Points x = as_points(queries);
             return to_numpy(interruptible([&] { return rows.variance(x); }));
           })
      .def("leave_out",
           [](const NearestRows& rows, py::handle queries, const py::array& holes,
              const py::array& targets) {
             const Points x = as_points(queries);
             const Vector radii = as_vector(holes);
             const ConstView y = as_view(targets);
             const auto found = interruptible([&] { return rows.leave_out(x, radii, y); });
             return py::make_tuple(to_numpy(found.predictions), to_numpy(found.variance));
           })
      .attr("nearest") = NearestRows::kNearest;
}

template <Matrix (PriorRoot::*Product)(ConstView) const>
py::array root_times(const PriorRoot& root, const py::array& columns) {
  const ConstView v = as_view(columns);
  return to_numpy(interruptible([&] { return (root.*Product)(v); }));
}

void bind_prior_root(py::module_& module) {
  py::class_<PriorRoot>(module, "PriorRoot", py::module_local())
      .def(py::init([](const Kernel& kernel, py::handle points, Index neighbours, Index rank) {
        const Points x = as_points(points);
        return interruptible([&] { return PriorRoot(kernel, x, neighbours, rank); });
      }))
      .def_static("bytes", &PriorRoot::bytes)
      .def("times", root_times<&PriorRoot::times>)
      .def("transposed_times", root_times<&PriorRoot::transposed_times>);
}

void bind_sparse_likelihood(py::module_& module) {
  py::class_<SparseLikelihood>(module, "SparseLikelihood", py::module_local())
      .def(py::init([](py::handle points, const py::array& scales, Index most_rows) {
        const Points x = as_points(points);
        const Vector each = as_vector(scales);
        return interruptible([&] { return SparseLikelihood(x, each, most_rows); });
      }))
      .def_static("bytes", &SparseLikelihood::bytes)
      .def_property_readonly("count", &SparseLikelihood::count)
      .def("evaluate",
           [](const SparseLikelihood& likelihood, const Kernel& kernel, py::handle points,
              const py::array& ridge, const py::array& columns) {
             const Points x = as_points(points);
             const Vector noise = as_vector(ridge);
             const ConstView y = as_view(columns);
             const auto found =
                 interruptible([&] { return likelihood.evaluate(kernel, x, noise, y); });
             return py::make_tuple(found.log_determinant, to_numpy(found.gram));
           })
      .def("gradient", [](const SparseLikelihood& likelihood, const Kernel& kernel,
                          py::handle points, const py::array& ridge, const py::array& columns,
                          const py::array& shares, bool with_inputs) {
        const Points x = as_points(points);
        const Vector noise = as_vector(ridge);
        const ConstView y = as_view(columns);
        const Matrix s = as_view(shares);
        const auto found =
            interruptible([&] { return likelihood.gradient(kernel, x, noise, y, s, with_inputs); });
        return py::make_tuple(to_python(found.by_kernel, with_inputs), found.by_log_ridge);
      });
}

}  // namespace

void bind_neighbours(py::module_& module) {
  module.def("column_scales", [](const Kernel& kernel, py::handle points) {
    const Points x = as_points(points);
    kernel.check(x, x);
    return to_numpy(column_scales(kernel, x.dimension));
  });
  module.def("split_trend", [](const Kernel& kernel, py::handle points) {
    const Points x = as_points(points);
    kernel.check(x, x);
    TrendSplit split = split_trend(kernel, x.dimension);
    return py::make_tuple(std::move(split.rest), split.constant, to_numpy(split.slopes));
  });
  bind_nearest_rows(module);
  bind_prior_root(module);
  bind_sparse_likelihood(module);
}

}  // namespace kernridge::bindings
