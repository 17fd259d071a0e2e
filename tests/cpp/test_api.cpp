// Compiled without the library's instruction-set flags, as a user's program may be.
#include "check.hpp"
#include "kernridge/kernridge.hpp"

using kernridge::KernelRidge;

int main() {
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
  options.kernel = "poly";
  CHECK(throws<kernridge::ConditioningError>([&] { KernelRidge(x.array() + 2000, y, options); }));
  return failures > 0;
}
