#include "conversions.hpp"
#include "kernridge/multipole/fast_product.hpp"

namespace kernridge::bindings {

void bind_multipole(py::module_& module) {
  py::class_<FastProduct>(module, "FastProduct", py::module_local())
      .def(py::init([](const Kernel& kernel, py::handle rows, py::handle cols, Index columns,
                       double products, double memory_limit) {
             const Points x = as_points(rows), z = as_points(cols);
             return interruptible(
                 [&] { return FastProduct(kernel, x, z, {columns, products, memory_limit}); });
           }),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>(), py::keep_alive<1, 4>())
      .def_property_readonly("is_plain", &FastProduct::is_plain)
      .def_property_readonly("flops", &FastProduct::flops)
      .def_property_readonly("bytes", &FastProduct::bytes)
      .def("apply", [](const FastProduct& product, const py::array& vectors) {
        const ConstView v = as_view(vectors);
        py::array result = new_matrix(product.rows(), v.cols());
        const View out = as_writable(result);
        interruptible([&] { product.apply(v, out); });
        return result;
      });
}

}  // namespace kernridge::bindings
