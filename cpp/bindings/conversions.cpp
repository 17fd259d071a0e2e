#include "conversions.hpp"

namespace kernridge::bindings {
namespace {

template <class T>
const T* data_of(const py::array& array, int dimensions) {
  require(py::isinstance<py::array_t<T>>(array) && array.ndim() == dimensions &&
              (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_),
          "the core was given an array of the wrong type or dimension");
  return static_cast<const T*>(array.data());
}

template <class T>
std::pair<const T*, py::array> contiguous(py::handle object, int dimensions) {
  require(py::isinstance<py::array>(object), "the core was given something other than an array");
  const auto array = py::reinterpret_borrow<py::array>(object);
  require(array.flags() & py::array::c_style, "the core was given an array that is not C-ordered");
  return {data_of<T>(array, dimensions), array};
}

AnyStride stride_of(const py::array& matrix) {
  require(matrix.strides(0) >= 0 && matrix.strides(1) >= 0, "the core was given a reversed array");
  return {matrix.strides(1) / Index(sizeof(double)), matrix.strides(0) / Index(sizeof(double))};
}

}  // namespace

ConstView as_view(const py::array& matrix) {
  const double* data = data_of<double>(matrix, 2);
  return {data, matrix.shape(0), matrix.shape(1), stride_of(matrix)};
}

View as_writable(py::array& matrix) {
  data_of<double>(matrix, 2);
  return {static_cast<double*>(matrix.mutable_data()), matrix.shape(0), matrix.shape(1),
          stride_of(matrix)};
}

Vector as_vector(const py::array& vector) {
  const auto [data, array] = contiguous<double>(vector, 1);
  return Vector::Map(data, array.size());
}

Points as_points(py::handle points) {
  if (!py::isinstance<py::tuple>(points)) {
    const auto [values, array] = contiguous<double>(points, 2);
    return {array.shape(0), array.shape(1), values};
  }
  const auto parts = py::reinterpret_borrow<py::tuple>(points);
  const auto [values, value_array] = contiguous<double>(parts[0], 1);
  const auto [features, feature_array] = contiguous<std::int64_t>(parts[1], 1);
  const auto [starts, start_array] = contiguous<std::int64_t>(parts[2], 1);
  const Index count = start_array.size() - 1;
  require(count >= 0 && starts[count] <= std::min(value_array.size(), feature_array.size()),
          "the sparse matrix is malformed");
  return {count, parts[3].cast<Index>(), values, features, starts};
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
