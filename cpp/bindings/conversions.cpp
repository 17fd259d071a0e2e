#include "conversions.hpp"

#include "kernridge/base/huge_pages.hpp"
#include "kernridge/kernels/packing.hpp"

namespace kernridge::bindings {
namespace {

template <class T>
py::array checked(py::handle object, int dimensions) {
  require(py::isinstance<py::array_t<T>>(object), "the core was given an array of the wrong type");
  auto array = py::reinterpret_borrow<py::array>(object);
  require(array.ndim() == dimensions, "the core was given an array of the wrong dimension");
  // An array unpickled from a network buffer can start at any byte.
  if (!(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_)) {
    array = array.attr("copy")();
    py::detail::loader_life_support::add_patient(array);
  }
  return array;
}

template <class T>
std::pair<const T*, py::array> contiguous(py::handle object, int dimensions) {
  const py::array array = checked<T>(object, dimensions);
  require(array.flags() & py::array::c_style, "the core was given an array that is not C-ordered");
  return {static_cast<const T*>(array.data()), array};
}

template <class Byte>
Points points_in(py::handle object) {
  const auto [values, array] = contiguous<Byte>(object, 2);
  const auto* data = reinterpret_cast<const std::uint8_t*>(values);
  return byte_points(array.shape(0),
                     {data, array.shape(1), array.shape(1), std::is_signed_v<Byte>});
}

AnyStride stride_of(const py::array& matrix) {
  require(matrix.strides(0) >= 0 && matrix.strides(1) >= 0, "the core was given a reversed array");
  return {matrix.strides(1) / Index(sizeof(double)), matrix.strides(0) / Index(sizeof(double))};
}

}  // namespace

ConstView as_view(const py::array& matrix) {
  const py::array array = checked<double>(matrix, 2);
  return {static_cast<const double*>(array.data()), array.shape(0), array.shape(1),
          stride_of(array)};
}

View as_writable(py::array& matrix) {
  require(checked<double>(matrix, 2).is(matrix), "the core cannot write to an unaligned array");
  return {static_cast<double*>(matrix.mutable_data()), matrix.shape(0), matrix.shape(1),
          stride_of(matrix)};
}

Vector as_vector(const py::array& vector) {
  const auto [data, array] = contiguous<double>(vector, 1);
  Vector copy = on_huge_pages<Vector>(array.size());
  copy = Vector::Map(data, array.size());
  return copy;
}

Points as_points(py::handle points) {
  if (py::isinstance<py::array_t<std::uint8_t>>(points)) return points_in<std::uint8_t>(points);
  if (py::isinstance<py::array_t<std::int8_t>>(points)) return points_in<std::int8_t>(points);
  if (!py::isinstance<py::tuple>(points)) {
    const auto [values, array] = contiguous<double>(points, 2);
    return with_packing({array.shape(0), array.shape(1), values});
  }
  const auto parts = py::reinterpret_borrow<py::tuple>(points);
  const auto [values, value_array] = contiguous<double>(parts[0], 1);
  const auto [features, feature_array] = contiguous<std::int64_t>(parts[1], 1);
  const auto [starts, start_array] = contiguous<std::int64_t>(parts[2], 1);
  const Index count = start_array.size() - 1;
  require(count >= 0 && starts[count] <= std::min(value_array.size(), feature_array.size()),
          "the sparse matrix is malformed");
  return with_packing({count, parts[3].cast<Index>(), values, features, starts});
}

py::array new_matrix(Index rows, Index cols) { return py::array_t<double>({rows, cols}); }

py::array to_numpy(const Matrix& matrix) {
  py::array result = new_matrix(matrix.rows(), matrix.cols());
  as_writable(result) = matrix;
  return result;
}

py::array to_numpy(const Vector& vector) {
  return py::array_t<double>(vector.size(), vector.data());
}

}  // namespace kernridge::bindings
