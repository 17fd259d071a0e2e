// Both ends of a fit on a cluster: the solver's view of it, and what each of its workers computes.
#include "cluster.hpp"

#include <pybind11/stl.h>

#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/low_rank/thin_factor.hpp"

namespace kernridge::bindings {
namespace {

class PythonCluster final : public Cluster {
 public:
  PythonCluster(py::handle object, Index rows) : object_(object), rows_(rows) {
    const auto [speedup, latency, byte_cost, largest_rank] =
        object.attr("speed").cast<std::tuple<double, double, double, Index>>();
    speed = {speedup, latency, byte_cost, largest_rank};
  }

  Matrix product(const Matrix& v) override { return call("product", v.rows(), v); }
  Matrix precondition(const Matrix& r) override { return call("precondition", r.rows(), r); }
  Matrix rows_at(const std::vector<Index>& rows) override {
    return call("rows_at", std::ssize(rows), rows);
  }
  Vector append(const std::vector<Index>& pivots, const Matrix& triangle) override {
    return call("append", rows_, pivots, triangle);
  }
  bool prepare(const Vector& ridge) override {
    const WithGil with_gil;
    return object_.attr("prepare")(to_numpy(ridge)).cast<bool>();
  }
  void clear() override {
    const WithGil with_gil;
    object_.attr("clear")();
  }

 private:
  static py::array argument(const Matrix& matrix) { return to_numpy(matrix); }
  static py::array argument(const std::vector<Index>& rows) {
    return py::array_t<Index>(std::ssize(rows), rows.data());
  }

  template <class... Arguments>
  Matrix call(const char* method, Index rows, const Arguments&... arguments) const {
    const WithGil with_gil;
    const py::array result = object_.attr(method)(argument(arguments)...);
    Matrix matrix = as_view(result);
    require(matrix.rows() == rows, "the cluster's answer has the wrong number of rows");
    return matrix;
  }

  py::handle object_;
  Index rows_;
};

// A worker's task learns that it was cancelled from the progress hook, which only a stage calls.
template <class Work>
auto cancellable(const Work& work) {
  const Stage stage("a share of the fit", 1);
  return interruptible(work);
}

// A block of a thin factor is an array of panels × columns × the rows of a panel.
using Block = py::array_t<double, py::array::c_style>;

thin::Blocks as_blocks(const std::vector<Block>& arrays, Index rows) {
  thin::Blocks blocks;
  for (const Block& array : arrays) {
    require(array.ndim() == 3 && array.shape(0) == ceil_div(rows, kPanelRows) &&
                array.shape(2) == kPanelRows,
            "the factor is for other rows, or comes from another kind of processor");
    const Index cols = array.shape(1);
    blocks.push_back({const_cast<double*>(array.data()), rows, cols, kPanelRows * cols});
  }
  return blocks;
}

py::tuple next_columns(const Kernel& kernel, py::handle points, py::handle pivots,
                       const py::array& earlier_rows, const py::array& triangle,
                       const std::vector<Block>& arrays) {
  const Points x = as_points(points), z = as_points(pivots);
  const thin::Blocks f = as_blocks(arrays, x.count);
  const ConstView known = as_view(earlier_rows), lower = as_view(triangle);
  kernel.check(x, z);
  require(known.rows() == z.count && known.cols() == thin::rank_of(f) && lower.rows() == z.count &&
              lower.cols() == z.count,
          "the pivots do not match the factor");
  auto storage = std::make_unique<Buffer<double>>();
  const auto fresh = Panels<double>::in(*storage, x.count, z.count);
  Vector change = Vector::Zero(x.count);
  cancellable([&] {
    Buffer<double> row_storage;
    const auto earlier = Panels<double>::in(row_storage, known.rows(), known.cols());
    earlier.assign([&](Index i, Index j) { return known(i, j); });
    thin::fill_next_columns(kernel, x, f, {z, earlier, lower}, fresh, change);
  });
  const py::object owner = py::capsule(
      storage.release(), [](void* buffer) { delete static_cast<Buffer<double>*>(buffer); });
  return py::make_tuple(Block({fresh.count(), z.count, kPanelRows}, fresh.data, owner),
                        to_numpy(change));
}

// Calls visit(entry, place) on the lower triangle, with places that count its entries row by row.
template <class Visit>
void visit_packed(const LowerMatrix<double>& lower, const Visit& visit) {
  for (Index tile = 0; tile < lower.tiles(); ++tile) {
    lower.tile_row(tile).visit([&](Index i, Index col, double& entry) {
      const Index row = tile * lower.tile_size() + i;
      if (col <= row) visit(entry, row * (row + 1) / 2 + col);
    });
  }
}

py::array packed_gram(const py::array& scales, const std::vector<Block>& arrays) {
  const Vector s = as_vector(scales);
  const thin::Blocks f = as_blocks(arrays, s.size());
  const Index rank = thin::rank_of(f);
  Block packed(rank * (rank + 1) / 2);
  double* out = packed.mutable_data();
  cancellable([&] {
    visit_packed(thin::gram(f, s, 0), [&](double entry, Index place) { out[place] = entry; });
  });
  return packed;
}

// The Cholesky factor of the identity plus these packed triangles.
std::optional<LowerMatrix<double>> factor_capacitance(Index rank, const std::vector<Block>& grams) {
  for (const Block& gram : grams) {
    require(gram.size() == rank * (rank + 1) / 2, "the triangle does not match the rank");
  }
  return cancellable([&]() -> std::optional<LowerMatrix<double>> {
    LowerMatrix<double> sum = scaled_identity(rank, 1);
    for (const Block& gram : grams) {
      const double* packed = gram.data();
      visit_packed(sum, [&](double& entry, Index place) { entry += packed[place]; });
    }
    if (!factor_in_place(sum)) return std::nullopt;
    return sum;
  });
}

}  // namespace

std::unique_ptr<Cluster> as_cluster(py::handle cluster, Index rows) {
  return cluster.is_none() ? nullptr : std::make_unique<PythonCluster>(cluster, rows);
}

void bind_cluster(py::module_& module) {
  module.def(
      "symmetric_product_share", [](const Kernel& kernel, py::handle points,
                                    const py::array& vectors, Index first, Index end, Index of) {
        const Points x = as_points(points);
        const ConstView v = as_view(vectors);
        return to_numpy(
            cancellable([&] { return symmetric_kernel_product(kernel, x, v, {first, end, of}); }));
      });

  module.def("thin_next_columns", next_columns);
  module.def("thin_gram", packed_gram);
  module.def("factor_capacitance", factor_capacitance);

  module.def("thin_transposed_times", [](const py::array& vectors, const std::vector<Block>& f) {
    const Matrix x = as_view(vectors);
    require(x.rows() > 0, "the factor has no rows");
    const thin::Blocks blocks = as_blocks(f, x.rows());
    return to_numpy(cancellable([&] { return thin::transposed_times(blocks, x); }));
  });

  module.def("thin_subtract_product",
             [](const py::array& vectors, const py::array& weights, const std::vector<Block>& f) {
               Matrix x = as_view(vectors);
               const Matrix w = as_view(weights);
               const thin::Blocks blocks = as_blocks(f, x.rows());
               require(w.rows() == thin::rank_of(blocks) && w.cols() == x.cols(),
                       "the weights do not match the factor");
               cancellable([&] { thin::subtract_product(blocks, w, x); });
               return to_numpy(x);
             });
}

}  // namespace kernridge::bindings
