#include "conversions.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/derivatives.hpp"
#include "kernridge/kernels/fused_products.hpp"

namespace kernridge::bindings {

void bind_kernels(py::module_& module) {
  py::class_<Kernel>(module, "Kernel", py::module_local())
      .def(py::init([](std::string_view name, double gamma, double degree, double coef0,
                       double shape, const py::object& scales) {
        KernelParameters parameters{gamma, degree, coef0, shape, {}};
        if (!scales.is_none()) {
          const Vector values = as_vector(scales);
          parameters.feature_scales.assign(values.begin(), values.end());
        }
        return Kernel(name, std::move(parameters));
      }))
      .def_property_readonly("is_definite", &Kernel::is_definite)
      .def("flops_per_entry", [](const Kernel& kernel, py::handle points) {
        return kernel.flops_per_entry(as_points(points));
      });

  module.def("kernel_matrix", [](const Kernel& kernel, py::handle rows, py::handle cols) {
    const Points x = as_points(rows), z = as_points(cols);
    py::array result = new_matrix(x.count, z.count);
    const View out = as_writable(result);
    interruptible([&] { kernel_matrix(kernel, x, z, out); });
    return result;
  });

  module.def("kernel_diagonal", [](const Kernel& kernel, py::handle points) {
    return to_numpy(kernel_diagonal(kernel, as_points(points)));
  });

  module.def("kernel_product",
             [](const Kernel& kernel, py::handle rows, py::handle cols, const py::array& vectors) {
               const Points x = as_points(rows), z = as_points(cols);
               const ConstView v = as_view(vectors);
               py::array result = new_matrix(x.count, v.cols());
               const View out = as_writable(result);
               interruptible([&] { kernel_product(kernel, x, z, v, out); });
               return result;
             });

  module.def("symmetric_kernel_product", [](const Kernel& kernel, py::handle points,
                                            const py::array& vectors) {
    const Points x = as_points(points);
    const ConstView v = as_view(vectors);
    return to_numpy(interruptible([&] { return symmetric_kernel_product(kernel, x, v); }));
  });

  module.def("kernel_gradient", [](const Kernel& kernel, py::handle rows, py::handle cols,
                                   const py::array& coefficients) {
    const Points x = as_points(rows), z = as_points(cols);
    const Vector c = as_vector(coefficients);
    py::array result = new_matrix(x.count, x.dimension);
    const View out = as_writable(result);
    interruptible([&] { kernel_gradient(kernel, x, z, c, out); });
    return result;
  });

  module.def("scale_gradient", [](const Kernel& kernel, py::handle points, const py::array& dense,
                                  const py::array& left, const py::array& right) {
    const Points x = as_points(points);
    const ConstView m = as_view(dense), u = as_view(left), v = as_view(right);
    return to_numpy(interruptible([&] { return scale_gradient(kernel, x, m, u, v); }));
  });
}

}  // namespace kernridge::bindings
