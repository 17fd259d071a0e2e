// Compiled without the library's instruction-set flags, as a user's program may be.
#include <cmath>

#include "check.hpp"
#include "kernridge/kernridge.hpp"

using kernridge::KernelRidge;

using namespace kernridge::kernels;
using Eigen::MatrixXd;

kernridge::Options options_for(const Kernel& kernel) {
  kernridge::Options options;
  options.kernel = kernel;
  options.alpha = 0.1;
  return options;
}

Kernel every_kernel() {
  return Linear().on_columns({0}) + Constant(0.4) +
         0.3 * (Periodic(0.7, {0.4, 0.9}) * RBF({2.0, 0.5})).on_columns({2, 0}) +
         (Matern(0.6, 2.5) + RationalQuadratic(0.8, 2).on_columns({1})).on_columns({0, 1}) *
             Categorical(0.2).on_columns({3}) +
         Laplacian(3) * Polynomial(2, 0.5, 0.1) * 2 + Tanimoto() * Categorical(0).on_columns({3});
}

MatrixXd every_formula(const MatrixXd& a, const MatrixXd& b) {
  return MatrixXd::NullaryExpr(a.rows(), b.rows(), [&](Eigen::Index i, Eigen::Index j) {
    const Eigen::RowVector4d x = a.row(i), z = b.row(j), d = x - z;
    const auto square = [](double value) { return value * value; };
    const double pi = std::acos(-1), r = std::sqrt(5) * std::hypot(d[0], d[1]) / 0.6,
                 dot = x.dot(z);
    const double sines = square(std::sin(pi * d[2] / 0.4)) + square(std::sin(pi * d[0] / 0.9));
    return x[0] * z[0] + 0.4 +
           0.3 * std::exp(-2 * sines / 0.49 - (square(d[2] / 2) + square(d[0] / 0.5)) / 2) +
           ((1 + r + r * r / 3) * std::exp(-r) + 1 / square(1 + square(d[1] / 0.8) / 4)) *
               (d[3] == 0 ? 1 : 0.2) +
           2 * std::exp(-d.lpNorm<1>() / 3) * square(0.5 * dot + 0.1) +
           (d[3] == 0) * dot / (x.dot(x) + z.dot(z) - dot);
  });
}

// Rows whose last column is one of three categories.
MatrixXd table(Eigen::Index rows) {
  MatrixXd x = uniform(rows, 4);
  x.col(3) = (3 * x.col(3)).array().floor();
  return x;
}

// The weights u that a fit gives its targets at a new row are its predictions of the columns of the
// identity. Its variance there is that of the error f(x) - uᵀy, with or without an intercept.
void test_expression_and_variance(bool fit_intercept) {
  const MatrixXd x = table(40), x_new = table(400), y = MatrixXd::Identity(40, 40);
  const Eigen::VectorXd weights = uniform(40, 1).array() + 0.5;
  kernridge::Options options = options_for(every_kernel());
  options.fit_intercept = fit_intercept;
  const KernelRidge model(x, y, options, weights);
  MatrixXd a = every_formula(x, x);
  a.diagonal() += options.alpha * weights.cwiseInverse();
  CHECK(close(times(a, model.dual_coef()).rowwise() + model.intercept(), y, 1e-11));
  const MatrixXd cross = every_formula(x_new, x), u = model.predict(x_new);
  CHECK(close(u, times(cross, model.dual_coef()).rowwise() + model.intercept(), 1e-11));

  const MatrixXd of_error = every_formula(x_new, x_new).diagonal() +
                            (times(u, a) - 2 * cross).cwiseProduct(u).rowwise().sum();
  const MatrixXd amplitudes = model.dual_coef().diagonal().transpose() / (40 - fit_intercept);
  CHECK(close(KernelRidge(model).variance(x_new), times(of_error, amplitudes), 1e-11));
}

void test_refusals() {
  const MatrixXd x = table(30), y = uniform(30, 1);
  for (const Kernel& kernel : {RBF(0), RBF({1, 2}), Matern(1, 2), Periodic(1, -1), Categorical(2),
                               -1 * RBF(), RationalQuadratic(1, 0), Polynomial(-1), RBF(NAN),
                               Linear().on_columns({4}), Linear().on_columns({})}) {
    CHECK(throws<std::invalid_argument>([&] { KernelRidge(x, y, options_for(kernel)); }));
  }
  CHECK(throws<std::invalid_argument>([] { (void)RBF().on_columns({1}).on_columns({2}); }));
  kernridge::Options options = options_for(RBF());
  options.gamma = 1;
  CHECK(throws<std::invalid_argument>([&] { KernelRidge(x, y, options); }));
  for (const char* name : {"fourier", "euclidean", "manhattan", "precomputed"}) {
    options.kernel = name;
    CHECK(throws<std::invalid_argument>([&] { KernelRidge(x, y, options); }));
  }
  options.kernel = "sigmoid";
  const KernelRidge indefinite(x, y, options);
  CHECK(throws<std::invalid_argument>([&] { indefinite.variance(x); }));
  options.kernel = "rbf";
  options.memory_limit = 1e5;
  const KernelRidge confined(x, y, options);
  CHECK(throws<kernridge::MemoryLimitError>([&] { confined.variance(x); }));
}

// Rows on two points reduce to two equations, whose solution is known for any alpha.
void test_refinement(double alpha, bool fit_intercept) {
  const int half = 100;
  MatrixXd x(2 * half, 1), y = uniform(2 * half, 1);
  x << MatrixXd::Zero(half, 1), MatrixXd::Ones(half, 1);
  kernridge::Options options = options_for(RBF());
  options.alpha = alpha;
  options.fit_intercept = fit_intercept;
  const KernelRidge model(x, y, options);
  const double between = std::exp(-0.5), ridge = alpha / half;
  const double level = y.mean() * (fit_intercept ? 1 : (1 + between) / (1 + between + ridge));
  const double step = (y.topRows(half).mean() - y.mean()) * (1 - between) / (1 - between + ridge);
  CHECK(model.numerical_error() <= 1e-8);
  CHECK(close(model.predict(x.middleRows(half - 1, 2)), Eigen::Vector2d(level + step, level - step),
              1e-9));
}

void test_a_fit_that_no_machine_holds() {
  kernridge::Options options = options_for(RBF());
  options.solver = "cholesky";
  const MatrixXd x = uniform(3'000'000, 1);
  CHECK(throws<kernridge::MemoryLimitError>([&] { KernelRidge(x, x, options); }));
}

int main() {
  for (const double alpha : {1e-2, 1e-10, 1e-16}) {
    test_refinement(alpha, false);
    test_refinement(alpha, true);
  }
  test_a_fit_that_no_machine_holds();
  test_expression_and_variance(false);
  test_expression_and_variance(true);
  test_refusals();

  const Eigen::MatrixXd x = uniform(120, 3), y = uniform(120, 2);
  Eigen::VectorXd weights = Eigen::VectorXd::Constant(120, 2);
  weights.tail(20).setZero();
  kernridge::Options options;
  options.kernel = "matern32";
  options.fit_intercept = true;
  const KernelRidge weighted(x, y, options, weights);
  options.alpha /= 2;
  const KernelRidge fewer(x.topRows(100), y.topRows(100), options);
  CHECK(close(weighted.predict(x), fewer.predict(x), 1e-12));
  CHECK(close(fewer.predict(x.topRows(100)) + options.alpha * fewer.dual_coef(), y.topRows(100),
              1e-12));
  CHECK(weighted.dual_coef().bottomRows(20).isZero(0));

  CHECK(throws<std::invalid_argument>([&] { KernelRidge(x, y.topRows(5)); }));
  CHECK(throws<std::invalid_argument>([&] { KernelRidge(x / 0.0, y); }));
  CHECK(throws<std::invalid_argument>([&] { KernelRidge(x, y, {}, -weights); }));
  CHECK(throws<std::invalid_argument>([&] { fewer.predict(y); }));
  options.kernel = "rbf";
  options.gamma = 1e-6;
  options.alpha = 1e-40;
  CHECK(throws<kernridge::ConditioningError>([&] { KernelRidge(x, y, options); }));
  return failures > 0;
}
