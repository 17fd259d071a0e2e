// Arrays in double-double precision come and go as pairs of a high and a low part.
#include <pybind11/stl.h>

#include "conversions.hpp"
#include "kernridge/extended/cheapest_product.hpp"
#include "kernridge/extended/factor.hpp"

namespace kernridge::bindings {
namespace {

using extended::TwoParts;
using extended::WidePoints;

// The low part is None for points that are exact in float64.
WidePoints as_wide_points(const py::tuple& parts) {
  WidePoints points{as_points(parts[0])};
  if (parts[1].is_none()) return points;
  const Points low = as_points(parts[1]);
  require(!points.is_sparse() && !low.is_sparse() && low.count == points.count &&
              low.dimension == points.dimension,
          "points in two parts must be dense and of one shape");
  points.low = low.values;
  return points;
}

TwoParts<ConstView> as_two_parts(const py::tuple& parts) {
  const ConstView high = as_view(parts[0]), low = as_view(parts[1]);
  require(high.rows() == low.rows() && high.cols() == low.cols(), "the two parts do not match");
  return {high, low};
}

py::tuple in_two_parts(Index rows, Index cols, const std::function<void(TwoParts<View>)>& fill) {
  py::array high = new_matrix(rows, cols), low = new_matrix(rows, cols);
  const TwoParts<View> out{as_writable(high), as_writable(low)};
  interruptible([&] { fill(out); });
  return py::make_tuple(high, low);
}

template <auto Sweep>
py::tuple swept(const extended::Factor& factor, const py::tuple& columns) {
  const TwoParts<ConstView> b = as_two_parts(columns);
  require(b.high.rows() == factor.size(), "the right-hand side does not match the factor");
  return in_two_parts(b.high.rows(), b.high.cols(), [&](TwoParts<View> x) {
    x.high = b.high;
    x.low = b.low;
    (factor.*Sweep)(x);
  });
}

}  // namespace

void bind_extended(py::module_& module) {
  module.def("extended_matrix",
             [](const Kernel& kernel, const py::tuple& rows, const py::tuple& cols) {
               const WidePoints x = as_wide_points(rows), z = as_wide_points(cols);
               return in_two_parts(x.count, z.count, [&](TwoParts<View> out) {
                 extended::kernel_matrix(kernel, x, z, out);
               });
             });

  module.def(
      "extended_pairs", [](const Kernel& kernel, const py::tuple& rows, const py::tuple& cols) {
        const WidePoints x = as_wide_points(rows), z = as_wide_points(cols);
        return in_two_parts(x.count, 1,
                            [&](TwoParts<View> out) { extended::kernel_pairs(kernel, x, z, out); });
      });

  module.def("extended_product", [](const Kernel& kernel, const py::tuple& rows,
                                    const py::tuple& cols, const py::tuple& vectors) {
    const WidePoints x = as_wide_points(rows), z = as_wide_points(cols);
    const TwoParts<ConstView> v = as_two_parts(vectors);
    return in_two_parts(x.count, v.high.cols(), [&](TwoParts<View> out) {
      // Differences between points in two parts need every digit.
      if (x.low || z.low) return extended::kernel_product(kernel, x, z, v, out);
      extended::WideMatrix coefficients(v.high);
      coefficients.low = v.low;
      const extended::WideMatrix sums = extended::fitted_sums(kernel, x, z, coefficients);
      out.high = sums.high;
      out.low = sums.low;
    });
  });

  py::class_<extended::Factor>(module, "ExtendedFactor", py::module_local())
      .def_property_readonly("is_definite", &extended::Factor::is_definite)
      .def("solve", swept<&extended::Factor::solve>)
      .def("whiten", swept<&extended::Factor::whiten>);

  module.def(
      "extended_factor", [](const Kernel& kernel, py::handle points, const py::array& ridge) {
        const RidgeSystem system{kernel, as_points(points), as_vector(ridge)};
        require(system.ridge.size() == system.size(), "there must be one ridge for each point");
        return interruptible([&] { return extended::Factor::of(system); });
      });
  module.def("extended_factor_bytes", extended::Factor::bytes);
}

}  // namespace kernridge::bindings
