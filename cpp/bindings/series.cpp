#include "conversions.hpp"
#include "kernridge/series/product.hpp"
#include "kernridge/series/smoother.hpp"

namespace kernridge::bindings {
namespace {

using series::StateSpace;
using series::Timeline;

// Rows that are put in order once, for any kernel with a state-space form on that column.
class Series {
 public:
  Series(const Kernel& kernel, const Points& points)
      : points_(points), column_(model_of(kernel, points).column), line_(points, column_) {}

  series::Smoothed smooth(const Kernel& kernel, const py::array& ridges, const py::array& columns,
                          series::Wanted wanted) const {
    const Vector ridge = as_vector(ridges);
    const ConstView y = as_view(columns);
    require(ridge.size() == line_.size() && y.rows() == line_.size(),
            "y and the ridge must have one row for each point");
    return interruptible([&] { return series::smooth(model(kernel), line_, ridge, y, wanted); });
  }

  Vector variance(const Kernel& kernel, const Vector& ridge, const Points& queries) const {
    require(ridge.size() == line_.size(), "there must be one ridge for each point");
    const Vector all = series::smooth(model(kernel), with(kernel, queries), ridge,
                                      view(Matrix(ridge.size(), 0)), {.diagonal = true})
                           .diagonal;
    if (!all.allFinite() || (all.head(ridge.size()).array() < 0).any())
      throw ConditioningError("The system is too ill-conditioned for error bars. Raise alpha.");
    return all.tail(queries.count);
  }

  Matrix prior_draws(const Kernel& kernel, ConstView normals) const {
    return series::prior_draws(model(kernel), line_, normals);
  }

  StateSpace model(const Kernel& kernel) const {
    StateSpace found = model_of(kernel, points_);
    require(found.column == column_, "the kernel reads another column");
    return found;
  }

 private:
  static StateSpace model_of(const Kernel& kernel, const Points& points) {
    kernel.check(points, points);
    std::optional<StateSpace> found = StateSpace::of(kernel, points);
    require(found && points.count > 0, "the kernel has no state-space form on these points");
    return *std::move(found);
  }

  Timeline with(const Kernel& kernel, const Points& queries) const {
    kernel.check(queries, points_);
    require(!queries.is_sparse(), "a series needs dense points");
    return {line_, Timeline(queries, column_)};
  }

  Points points_;
  Index column_;
  Timeline line_;
};

// The flops and the bytes of smoothing so many rows, or None where there is no state-space form.
py::object series_cost(const Kernel& kernel, py::handle points, Index rows, Index columns,
                       bool with_slopes) {
  const Points x = as_points(points);
  kernel.check(x, x);
  const std::optional<StateSpace> model = StateSpace::of(kernel, x);
  if (!model || rows < 1) return py::none();
  const series::Wanted wanted{.likelihood = true, .slopes = with_slopes};
  return py::make_tuple(
      series::smoothing_flops(*model, rows, columns),
      series::smoothing_bytes(*model, rows, columns, wanted) + Timeline::bytes(rows));
}

}  // namespace

void bind_series(py::module_& module) {
  module.def("series_cost", series_cost);
  py::class_<Series>(module, "Series", py::module_local())
      .def(py::init([](const Kernel& kernel, py::handle points) {
             const Points x = as_points(points);
             return interruptible([&] { return Series(kernel, x); });
           }),
           py::keep_alive<1, 3>())
      .def("likelihood",
           [](const Series& own, const Kernel& kernel, const py::array& ridge,
              const py::array& columns) {
             const auto found = own.smooth(kernel, ridge, columns, {.likelihood = true});
             return py::make_tuple(found.log_determinant, to_numpy(found.gram));
           })
      .def("gradient",
           [](const Series& own, const Kernel& kernel, const py::array& ridge,
              const py::array& columns) {
             const auto found = own.smooth(kernel, ridge, columns, {.slopes = true});
             return py::make_tuple(
                 to_python(own.model(kernel).derivatives(kernel, found.slopes), false),
                 found.slopes.by_log_ridge);
           })
      .def("solve_and_invert",
           [](const Series& own, const Kernel& kernel, const py::array& ridge,
              const py::array& columns) {
             const auto found =
                 own.smooth(kernel, ridge, columns, {.solution = true, .diagonal = true});
             return py::make_tuple(to_numpy(found.solution), to_numpy(found.diagonal));
           })
      .def("variance",
           [](const Series& own, const Kernel& kernel, const py::array& ridge, py::handle queries) {
             const Vector noise = as_vector(ridge);
             const Points x = as_points(queries);
             return to_numpy(interruptible([&] { return own.variance(kernel, noise, x); }));
           })
      .def("states",
           [](const Series& own, const Kernel& kernel) { return own.model(kernel).states; })
      .def("prior_draws", [](const Series& own, const Kernel& kernel, const py::array& normals) {
        const ConstView z = as_view(normals);
        return to_numpy(interruptible([&] { return own.prior_draws(kernel, z); }));
      });
}

}  // namespace kernridge::bindings
