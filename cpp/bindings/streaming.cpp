#include "conversions.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/misfit_product.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"
#include "kernridge/low_rank/feature_gram.hpp"
#include "kernridge/low_rank/pivoted_cholesky.hpp"

namespace kernridge::bindings {
namespace {

py::tuple choose_pivots(const Kernel& kernel, py::handle points, const py::array& weights,
                        Index most, double tolerance, std::uint64_t seed) {
  const Points x = as_points(points);
  require(weights.size() == x.count, "there must be one weight for each point");
  PivotedCholesky low_rank(kernel, x, as_vector(weights), tolerance, seed);
  const Matrix factor = interruptible([&] {
    while (low_rank.grow(std::min(4 * kBlockUnit, 2 * x.count), most - low_rank.rank()))
      checkpoint();
    return low_rank.pivot_factor();
  });
  return py::make_tuple(py::array_t<Index>(low_rank.rank(), low_rank.pivots().data()),
                        to_numpy(factor));
}

LinearMap as_map(const py::function& function) {
  return [&function](const Matrix& columns) {
    const py::array result = function(to_numpy(columns));
    Matrix image = as_view(result);
    require(image.rows() == columns.rows() && image.cols() == columns.cols(),
            "a linear map must keep the shape");
    return image;
  };
}

// Nearly all of the time passes in the two maps, which release the GIL themselves.
py::tuple iterate(const py::function& apply, const py::function& precondition, const py::array& b,
                  const py::array& energy_goal, double energy_floor, Index max_steps,
                  bool checks_alongside) {
  const Matrix right = as_view(b);
  CgOptions options;
  options.energy_goal = as_vector(energy_goal);
  require(options.energy_goal.size() == right.cols(), "there must be one goal for each column");
  options.residual_goal = Vector::Constant(right.cols(), kInfinity);
  options.energy_floor = energy_floor;
  options.max_steps = max_steps;
  options.checks_alongside = checks_alongside;
  Matrix x;
  const CgSummary summary =
      conjugate_gradients(as_map(apply), as_map(precondition), right, options, x);
  return py::make_tuple(to_numpy(x), summary.converged, summary.steps);
}

}  // namespace

void bind_streaming(py::module_& module) {
  module.def("pivoted_cholesky", choose_pivots);
  module.def("conjugate_gradients", iterate);

  py::class_<FeatureGram>(module, "FeatureGram", py::module_local())
      .def(py::init([](const Kernel& kernel, py::handle centres, const LowerMatrix<double>* factor,
                       Index extra, Index sketch_rows) {
             const Points z = as_points(centres);
             return interruptible([&] {
               return std::make_unique<FeatureGram>(kernel, z, factor, extra, sketch_rows);
             });
           }),
           py::keep_alive<1, 2>(), py::keep_alive<1, 4>())
      .def(
          "add",
          [](FeatureGram& gram, py::handle rows, const py::array& extra, const py::array& weights) {
            const Points x = as_points(rows);
            const ConstView values = as_view(extra);
            const Vector w = as_vector(weights);
            interruptible([&] { gram.add(x, values, w); });
          })
      .def("flush", [](FeatureGram& gram) { interruptible([&] { gram.flush(); }); })
      .def("finish", [](FeatureGram& gram) {
        py::array result = new_matrix(gram.size(), gram.size());
        const View out = as_writable(result);
        interruptible([&] { gram.finish(out); });
        return result;
      });

  module.def("misfit_product", [](const Kernel& kernel, py::handle rows, py::handle centres,
                                  const py::array& coefficients, const py::array& offsets,
                                  const py::array& weights) {
    const Points x = as_points(rows), z = as_points(centres);
    const ConstView c = as_view(coefficients), o = as_view(offsets);
    const Vector w = as_vector(weights);
    return to_numpy(interruptible([&] { return misfit_product(kernel, x, z, c, o, w); }));
  });
}

}  // namespace kernridge::bindings
