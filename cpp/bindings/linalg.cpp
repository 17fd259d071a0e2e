#include <pybind11/stl.h>

#include "conversions.hpp"
#include "kernridge/exact/steering_inverse.hpp"
#include "kernridge/kernels/explained.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/eigensolver.hpp"
#include "kernridge/linalg/inverse.hpp"
#include "kernridge/linalg/matmul.hpp"
#include "kernridge/linalg/root_product.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge::bindings {
namespace {

using Factor = LowerMatrix<double>;

template <class Build>
std::optional<Factor> factored(double smallest_pivot, const Build& build) {
  return interruptible([&]() -> std::optional<Factor> {
    Factor a = build();
    if (!factor_in_place(a, smallest_pivot)) return std::nullopt;
    return a;
  });
}

template <Sweep Direction>
py::array solved(const Factor& factor, const py::array& columns) {
  const ConstView b = as_view(columns);
  require(b.rows() == factor.size(), "the right-hand side does not match the factor");
  py::array result = new_matrix(b.rows(), b.cols());
  View x = as_writable(result);
  interruptible([&] {
    x.transpose() = b.transpose();
    solve_in_place(factor, x, Direction);
  });
  return result;
}

}  // namespace

void bind_linalg(py::module_& module) {
  py::class_<Factor>(module, "Factor", py::module_local())
      .def("solve", solved<Sweep::both>)
      .def("whiten", solved<Sweep::forward>)
      .def("whiten_transposed", solved<Sweep::backward>)
      .def("explained",
           [](const Factor& factor, const Kernel& kernel, py::handle rows, py::handle points,
              const py::array& directions, bool full) {
             const Points x = as_points(rows), z = as_points(points);
             const ConstView v = as_view(directions);
             require(x.count > 0, "there must be a row to explain");
             py::array gram = new_matrix(x.count, full ? x.count : 1);
             const View out = as_writable(gram);
             const Matrix along =
                 interruptible([&] { return explained_covariance(kernel, x, z, factor, v, out); });
             return py::make_tuple(gram, to_numpy(along));
           })
      .def("log_determinant", log_determinant<double>)
      .def("inverse_diagonal",
           [](const Factor& factor) {
             return to_numpy(interruptible([&] { return inverse_diagonal(factor); }));
           })
      .def("inverse", [](const Factor& factor) {
        py::array result = new_matrix(factor.size(), factor.size());
        const View out = as_writable(result);
        interruptible([&] { inverse(factor, out); });
        return result;
      });

  module.def("factor_dense", [](const py::array& matrix, double smallest_pivot) {
    const ConstView a = as_view(matrix);
    require(a.rows() == a.cols(), "only a square matrix can be factored");
    return factored(smallest_pivot, [&] { return to_tiles(a); });
  });

  module.def("root_product", [](const py::array& matrix, const py::array& columns) {
    const ConstView a = as_view(matrix), z = as_view(columns);
    require(a.size() > 0 && a.rows() == a.cols() && z.rows() == a.rows(),
            "the matrix must be square, and match the columns");
    return to_numpy(interruptible([&] { return root_product(a, z); }));
  });

  module.def("as_factor", [](const py::array& lower) {
    const ConstView l = as_view(lower);
    require(l.rows() == l.cols(), "a factor must be square");
    return interruptible([&] { return to_tiles(l); });
  });

  module.def(
      "factor_kernel",
      [](const Kernel& kernel, py::handle points, const py::array& ridge, double smallest_pivot) {
        const RidgeSystem system{kernel, as_points(points), as_vector(ridge)};
        require(system.ridge.size() == system.size(), "there must be one ridge for each point");
        return factored(smallest_pivot, [&] { return system.build<double>(); });
      },
      py::arg(), py::arg(), py::arg(), py::arg("smallest_pivot") = 0.0);

  py::class_<SymmetricMatrix>(module, "SymmetricMatrix", py::module_local())
      .def("diagonal", [](const SymmetricMatrix& g) { return to_numpy(g.diagonal()); })
      .def("dense",
           [](const SymmetricMatrix& g) {
             py::array result = new_matrix(g.size(), g.size());
             const View out = as_writable(result);
             interruptible([&] { g.unpack(out); });
             return result;
           })
      .def("times",
           [](const SymmetricMatrix& g, const py::array& columns) {
             const ConstView v = as_view(columns);
             py::array result = new_matrix(g.size(), v.cols());
             const View out = as_writable(result);
             interruptible([&] { g.times(v, out); });
             return result;
           })
      .def("sandwich", [](const SymmetricMatrix& g, const py::array& diagonal) {
        const Vector middle = as_vector(diagonal);
        return interruptible([&] { return g.sandwich(middle); });
      });

  module.def("steering_inverse",
             [](const Kernel& kernel, py::handle points, const py::array& ridge,
                const py::array& columns, bool single) -> py::object {
               const RidgeSystem system{kernel, as_points(points), as_vector(ridge)};
               py::array result = columns.attr("copy")();
               const View x = as_writable(result);
               require(system.ridge.size() == system.size() && x.rows() == system.size(),
                       "the ridge and the right-hand side do not match the points");
               auto found = interruptible([&] { return steering_inverse(system, x, single); });
               if (!found) return py::none();
               return py::make_tuple(found->log_determinant, result, std::move(found->inverse));
             });

  module.def("eigendecompose_in_place", [](py::array matrix) {
    View a = as_writable(matrix);
    require(matrix.flags() & py::array::c_style, "the matrix must be C-ordered");
    const Vector values =
        interruptible([&] { return eigendecompose({a.data(), a.rows(), a.cols()}); });
    return py::make_tuple(to_numpy(values), matrix.attr("T"));
  });

  module.def("matmul", [](const py::array& left, const py::array& right) {
    const ConstView a = as_view(left), b = as_view(right);
    require(a.cols() == b.rows(), "the factors do not match");
    py::array result = new_matrix(a.rows(), b.cols());
    const View out = as_writable(result);
    interruptible([&] { matmul(out, Update::assign, a, b); });
    return result;
  });
}

}  // namespace kernridge::bindings
