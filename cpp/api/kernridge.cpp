#include "kernridge/kernridge.hpp"

#include <cmath>
#include <mutex>

#include "kernridge/accuracy/accuracy.hpp"
#include "kernridge/base/finite.hpp"
#include "kernridge/base/host_limits.hpp"
#include "kernridge/base/sentence.hpp"
#include "kernridge/extended/cheapest_product.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/multipole/fast_product.hpp"
#include "settled_kernel.hpp"
#include "variance.hpp"

namespace kernridge::detail {
namespace {

using RowMatrix = KernelRidge::RowMatrix;

auto mapped(Table table) { return RowMatrix::Map(table.data, table.rows, table.cols); }

Points points_of(const RowMatrix& x) { return with_packing({x.rows(), x.cols(), x.data()}); }

// These rows of x, in the columns that the kernel reads.
RowMatrix gathered(Table x, const std::vector<Index>& rows, const SettledKernel& settled) {
  require(mapped(x).allFinite(), "x contains NaN or infinity");
  for (const Metric& metric : settled.kernel.metrics()) {
    require(metric.kind != MetricKind::chi2 || (mapped(x).array() >= 0).all(),
            "the chi2 kernels take no negative values in x");
  }
  return mapped(x)(rows, settled.columns);
}

// A stricter tol than the default makes a fit try harder, but is no reason to refuse it.
void require_promise_kept(double error, double tolerance) {
  if (error <= promised_error(std::max(tolerance, Options().tol))) return;
  throw ConditioningError(sentence(
      "The system is too ill-conditioned: in the highest precision that memory allows, rounding "
      "may move predictions by ",
      error, " of std(y). Raise alpha or tol, standardise x, or narrow the kernel."));
}

}  // namespace

// Holds only the rows that have weight.
struct Model {
  Model(const Options& given, Table x, const std::vector<Index>& rows, Vector ridge)
      : options(given),
        features(x.cols),
        settled(settle_kernel(options, features)),
        points(gathered(x, rows, settled)),
        system{settled.kernel, points_of(points), std::move(ridge)} {}

  RowMatrix new_points(Table x) const {
    require(x.cols == features, "x must have as many columns as it had in the fit");
    return gathered(x, every(x.rows), settled);
  }

  const PosteriorVariance& posterior() const {
    const std::lock_guard lock(factoring);
    if (!factored) {
      factored.emplace(system, options.fit_intercept, working_memory(options.memory_limit));
    }
    return *factored;
  }

  Options options;
  Index features;
  SettledKernel settled;
  RowMatrix points;
  RidgeSystem system;
  // Their low parts are empty unless predictions need them.
  extended::WideMatrix coefficients, intercept;
  Vector amplitudes;
  mutable std::mutex factoring;
  mutable std::optional<PosteriorVariance> factored;
};

std::shared_ptr<const Model> fit(const Options& options, Table x, Table y, Table weights,
                                 double* dual, double* intercept, double* residual, double* error) {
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
  w = w(counted).eval();
  const auto model = std::make_shared<Model>(options, x, counted, options.alpha / w.array());
  const Matrix targets = mapped(y)(counted, Eigen::placeholders::all);
  const AccurateSolution found =
      solve_accurately(model->system, view(targets),
                       {solver_named(options.solver), options.fit_intercept, options.tol,
                        options.max_iter, working_memory(options.memory_limit)});
  require_promise_kept(found.error, options.tol);
  RowMatrix::Map(dual, y.rows, y.cols).setZero()(counted, Eigen::placeholders::all) =
      found.coefficients;
  Vector::Map(intercept, y.cols) = found.intercept;
  *residual = found.residual;
  *error = found.error;

  model->coefficients.high = found.coefficients;
  model->coefficients.low = found.low_coefficients;
  model->intercept.high = found.intercept.transpose();
  model->intercept.low = found.low_intercept.transpose();
  // The amplitude of greatest likelihood is yᵀc over the degrees of freedom. With an intercept c
  // sums to zero, so centring y changes nothing but the rounding.
  const double freedom = double(std::max<Index>(w.size() - options.fit_intercept, 1));
  model->amplitudes.resize(y.cols);
  for (Index t = 0; t < y.cols; ++t) {
    const double mean = options.fit_intercept ? w.dot(targets.col(t)) / w.sum() : 0;
    const double misfit =
        ((targets.col(t).array() - mean) * found.coefficients.col(t).array()).sum();
    model->amplitudes[t] = std::max(misfit, 0.0) / freedom;
  }
  return model;
}

void predict(const Model& model, Table x, double* out) {
  const Index targets = model.coefficients.high.cols();
  const RowMatrix points = model.new_points(x);
  auto values = RowMatrix::Map(out, x.rows, targets);
  if (model.coefficients.low.size() == 0) {
    cheapest_kernel_product(model.settled.kernel, points_of(points), model.system.points,
                            view(model.coefficients.high), writable(values));
    values.rowwise() += model.intercept.high.row(0);
  } else {
    extended::WideMatrix sums = extended::fitted_sums(model.settled.kernel, points_of(points),
                                                      model.system.points, model.coefficients);
    sums += model.intercept;
    values = sums.high;
  }
  if (!all_finite(out, x.rows * targets)) throw kernel_overflow();
}

void variance(const Model& model, Table x, double* out) {
  const RowMatrix points = model.new_points(x);
  RowMatrix::Map(out, x.rows, model.amplitudes.size()) =
      model.posterior().at(points_of(points)) * model.amplitudes.transpose();
}

}  // namespace kernridge::detail
