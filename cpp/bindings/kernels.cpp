#include <pybind11/stl.h>

#include "conversions.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/derivatives.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/kernels/packing.hpp"
#include "kernridge/linalg/symmetric_matrix.hpp"
#include "kernridge/multipole/fast_product.hpp"

namespace kernridge::bindings {
namespace {

std::vector<double> numbers_or_none(py::handle numbers) {
  if (numbers.is_none()) return {};
  const Vector values = as_vector(py::reinterpret_borrow<py::object>(numbers));
  return {values.begin(), values.end()};
}

Kernel kernel_of(const std::vector<py::tuple>& metric_fields,
                 const std::vector<py::tuple>& node_fields) {
  std::vector<Metric> metrics;
  for (const py::tuple& m : metric_fields) {
    metrics.push_back({metric_kind_named(m[0].cast<std::string>()), m[1].cast<Index>(),
                       m[2].cast<Index>(), numbers_or_none(m[3]), numbers_or_none(m[4])});
  }
  std::vector<Node> nodes;
  for (const py::tuple& n : node_fields) {
    nodes.push_back(
        {operation_named(n[0].cast<std::string>()),
         n[1].cast<Index>(),
         {n[2].cast<double>(), n[3].cast<double>(), n[4].cast<double>(), n[5].cast<double>()}});
  }
  return {std::move(metrics), std::move(nodes)};
}

SymmetricPart symmetric_part_of(py::handle matrix, Index size) {
  if (py::isinstance<SymmetricMatrix>(matrix)) {
    const auto* tiles = matrix.cast<const SymmetricMatrix*>();
    require(tiles->size() == size, "the weights do not match the points");
    return [tiles](Index row, Index col, Panels<double> block) { tiles->read(row, col, block); };
  }
  const ConstView dense = as_view(py::reinterpret_borrow<py::object>(matrix));
  if (dense.size() == 0) return {};
  require(dense.rows() == size && dense.cols() == size, "the weights do not match the points");
  return symmetric_part(dense);
}

template <class T, class... Others>
py::object as_bytes(const py::array& matrix) {
  if constexpr (sizeof...(Others) > 0) {
    if (!py::isinstance<py::array_t<T>>(matrix)) return as_bytes<Others...>(matrix);
  }
  const py::array_t<T, py::array::c_style | py::array::forcecast |
                           py::detail::npy_api::NPY_ARRAY_ALIGNED_>
      values(matrix);
  const Index rows = values.shape(0), width = values.shape(1);
  py::array_t<std::uint8_t> result({rows, width});
  std::uint8_t* out = result.mutable_data();
  const auto bytes = interruptible([&] { return narrow(values.data(), rows, width, width, out); });
  if (!bytes) return py::none();
  return result.attr("view")(bytes->is_signed ? "int8" : "uint8");
}

template <class Array>
py::list list_of(const std::vector<Array>& each) {
  py::list arrays;
  for (const Array& array : each) arrays.append(to_numpy(array));
  return arrays;
}

}  // namespace

py::tuple to_python(const Derivatives& found, bool with_inputs) {
  const py::object by_input = with_inputs ? py::object(to_numpy(found.by_input)) : py::none();
  return py::make_tuple(to_numpy(found.by_node), list_of(found.by_scale), list_of(found.by_period),
                        by_input);
}

void bind_kernels(py::module_& module) {
  py::class_<Kernel>(module, "Kernel", py::module_local())
      .def(py::init(&kernel_of))
      .def_property_readonly("is_definite", &Kernel::is_definite)
      .def("flops_per_entry", [](const Kernel& kernel, py::handle points) {
        return kernel.flops_per_entry(as_points(points));
      });

  module.def("as_bytes", as_bytes<float, std::int64_t, std::int32_t, double>);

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
               interruptible([&] { cheapest_kernel_product(kernel, x, z, v, out); });
               return result;
             });

  py::class_<TurnedPoints>(module, "TurnedPoints", py::module_local())
      .def(py::init([](py::handle points) { return TurnedPoints(as_points(points)); }));

  module.def("few_rows_product", [](const Kernel& kernel, py::handle rows, py::handle cols,
                                    const TurnedPoints& turned, const py::array& vectors) {
    const Points x = as_points(rows), z = as_points(cols);
    const ConstView v = as_view(vectors);
    py::array result = new_matrix(x.count, v.cols());
    const View out = as_writable(result);
    interruptible([&] { few_rows_product(kernel, x, z, &turned, v, out); });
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

  module.def("derivative_products",
             [](const Kernel& kernel, py::handle points, const py::array& coefficients,
                const std::vector<py::array>& by_metric) {
               const Points x = as_points(points);
               const Vector c = as_vector(coefficients);
               std::vector<Matrix> features;
               for (const py::array& own : by_metric) features.emplace_back(as_view(own));
               const DerivativeProducts found =
                   interruptible([&] { return derivative_products(kernel, x, c, features); });
               return py::make_tuple(to_numpy(found.by_node), list_of(found.by_scale),
                                     list_of(found.by_period), list_of(found.by_metric));
             });

  module.def(
      "contract_derivatives", [](const Kernel& kernel, py::handle points, py::handle dense,
                                 const py::array& left, const py::array& right, bool with_inputs) {
        const Points x = as_points(points);
        const SymmetricPart m = symmetric_part_of(dense, x.count);
        const ConstView u = as_view(left), v = as_view(right);
        const Derivatives found =
            interruptible([&] { return contract_derivatives(kernel, x, m, u, v, with_inputs); });
        return to_python(found, with_inputs);
      });
}

}  // namespace kernridge::bindings
