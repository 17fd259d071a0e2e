#include "kernridge/kernridge.hpp"

#include <cmath>

#include "kernridge/base/finite.hpp"
#include "kernridge/exact/exact.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/multipole/fast_product.hpp"

namespace kernridge::detail {
namespace {

using RowMatrix = KernelRidge::RowMatrix;

auto mapped(Table table) { return RowMatrix::Map(table.data, table.rows, table.cols); }

Kernel kernel_of(const Options& options, Index features) {
  const KernelParameters parameters{options.gamma.value_or(1 / double(features)), options.degree,
                                    options.coef0, options.shape};
  require(
      parameters.gamma >= 0 && parameters.degree >= 0 && parameters.shape > 0 &&
          std::isfinite(parameters.gamma + parameters.degree + parameters.coef0 + parameters.shape),
      "gamma, degree, coef0 and shape must be finite, and only coef0 may be negative");
  require(options.kernel != "precomputed", "a precomputed kernel is only available from Python");
  return Kernel(options.kernel, parameters);
}

Points points_of(Table x, const Kernel& kernel) {
  require(mapped(x).allFinite(), "x contains NaN or infinity");
  require(kernel.metrics()[0].kind != MetricKind::chi2 || (mapped(x).array() >= 0).all(),
          "the chi2 kernels take no negative values in x");
  return {x.rows, x.cols, x.data};
}

}  // namespace

double fit(const Options& options, Table x, Table y, Table weights, double* dual,
           double* intercept) {
  require(x.rows > 0 && x.cols > 0 && y.cols > 0, "x and y must not be empty");
  require(y.rows == x.rows, "x and y must have the same number of rows");
  require(mapped(y).allFinite(), "y contains NaN or infinity");
  require(options.alpha >= 0 && options.alpha < kInfinity, "alpha must be finite and not negative");
  require(options.tol > 0 && options.max_iter > 0, "tol and max_iter must be positive");
  Vector w = Vector::Ones(x.rows);
  if (weights.rows > 0) w = mapped(weights);
  require(w.size() == x.rows && w.allFinite() && w.minCoeff() >= 0 && w.maxCoeff() > 0,
          "weights must have one finite value for each row, none negative and not all zero");

  std::vector<Index> counted = every(x.rows);
  std::erase_if(counted, [&](Index i) { return !std::isfinite(options.alpha / w[i]); });
  const Kernel kernel = kernel_of(options, x.cols);
  const PointSubset points(points_of(x, kernel), counted);
  const Matrix targets = mapped(y)(counted, Eigen::placeholders::all);
  const ExactSolution found =
      solve_exact({kernel, points.points(), options.alpha / w(counted).array()}, view(targets),
                  {solver_named(options.solver), options.fit_intercept, options.tol,
                   options.max_iter, options.memory_limit});
  RowMatrix::Map(dual, y.rows, y.cols).setZero()(counted, Eigen::placeholders::all) =
      found.coefficients;
  Vector::Map(intercept, y.cols) = found.intercept;
  return found.residual;
}

void predict(const Options& options, Table points, Table dual, Table x, double* out) {
  const Kernel kernel = kernel_of(options, points.cols);
  cheapest_kernel_product(kernel, points_of(x, kernel), {points.rows, points.cols, points.data},
                          view(mapped(dual)), writable(RowMatrix::Map(out, x.rows, dual.cols)));
  if (!all_finite(out, x.rows * dual.cols)) throw kernel_overflow();
}

}  // namespace kernridge::detail
