#include "kernridge/base/errors.hpp"
#include "kernridge/exact/exact.hpp"
#include "kernridge/low_rank/feature_gram.hpp"
#include "kernridge/svm/smo.hpp"
#include "plain_kernels.hpp"

using namespace kernridge;

void test_exact(Index n, Index features, Index targets, bool fit_intercept) {
  const Matrix x = 3 * uniform(features, n), y = uniform(n, targets);
  const Kernel kernel = named("rbf");
  const RidgeSystem system{kernel, points_of(x), 0.01 + uniform(n, 1).array()};
  Matrix a = plain_rbf(x, x);
  a.diagonal() += system.ridge;
  for (const std::string_view name : {"cholesky", "mixed", "cg"}) {
    const ExactSolution found = solve_exact(system, view(y), {solver_named(name), fit_intercept});
    CHECK(found.solver == name);
    CHECK(close(times(a, found.coefficients).rowwise() + found.intercept.transpose(), y, 1e-9));
    CHECK(!fit_intercept || std::abs(found.coefficients.sum()) < 1e-9);
  }
  CHECK(throws<MemoryLimitError>(
      [&] { solve_exact(system, view(y), {Solver::automatic, false, 1e-10, 9, 8}); }));
}

void test_feature_gram(Index n, Index m, Index features) {
  const Matrix x = uniform(features, n), centres = uniform(features, m), extra = uniform(n, 2);
  const Vector weights = uniform(n, 1);
  Matrix a(n, m + 2);
  a << plain_rbf(x, centres), extra;
  const Matrix expected = times(a.transpose(), weights.asDiagonal() * a);
  const Kernel kernel = named("rbf");
  for (const Index sketch_rows : {0, 2001}) {
    FeatureGram gram(kernel, points_of(centres), nullptr, 2, sketch_rows);
    gram.add(points_of(x), view(extra), weights);
    Matrix sum(m + 2, m + 2);
    gram.finish(writable(sum));
    CHECK(close(sum, expected, (sketch_rows ? 0.15 : 1e-13) * expected.maxCoeff()));
  }
}

void test_smo(Index n, double cache_bytes) {
  const Matrix x = 4 * uniform(3, n);
  const Vector y = x.row(0).array().sin().transpose() + 0.3 * uniform(n, 1).array(),
               bounds = Vector::Constant(n, 20);
  const SmoSolution found =
      solve_smo(named("rbf"), points_of(x), y, bounds, {0.1, 1e-4, -1, true, cache_bytes});
  const Vector& beta = found.coefficients;
  const Vector residual = (y - times(plain_rbf(x, x), beta)).array() - found.intercept;
  CHECK(std::abs(beta.sum()) < 1e-9);
  for (Index i = 0; i < n; ++i) {
    CHECK(std::abs(beta[i]) == 20 || std::abs(residual[i]) <= 0.1 + 1e-4);
    CHECK(beta[i] == 0 || residual[i] * std::copysign(1, beta[i]) >= 0.1 - 1e-4);
  }
}

int main() {
  for (const bool fit_intercept : {false, true}) {
    test_exact(2, 1, 1, fit_intercept);
    test_exact(97, 20, 7, fit_intercept);
    test_exact(313, 3, 2, fit_intercept);
  }
  test_feature_gram(1, 1, 1);
  test_feature_gram(1001, 25, 3);
  test_feature_gram(300, 101, 18);
  test_smo(1, 0);
  test_smo(301, 2e4);
  test_smo(301, 1e8);
  return failures > 0;
}
