// An iteration survives a wrong float32 product, so only these checks would notice one.
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/single_kernel.hpp"
#include "kernridge/kernels/stored_kernel.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"
#include "plain_kernels.hpp"

using namespace kernridge;

void test_products(Index n, Index features, Index targets) {
  const Matrix x = uniform(features, n), v = 1e60 * uniform(n, targets);
  const Points points = points_of(x);
  int served = 0;
  for (const auto& [name, k] : plain_matrices(x, x)) {
    const Kernel kernel = named(name);
    if (!kernel.is_definite()) continue;
    const Matrix expected = times(k, v);
    const double size = expected.cwiseAbs().maxCoeff();
    const StoredKernel<double> whole(kernel, points);
    CHECK(close(whole.times(view(v)), expected, 1e-13 * size));
    CHECK(close(StoredKernel<float>(kernel, points).times(view(v)), expected, 1e-6 * size));
    const StoredKernel<float> copy(whole, kernel_diagonal(kernel, points));
    CHECK(close(copy.times(view(v)), expected, 1e-6 * size));
    if (!SingleKernel::serves(kernel, points)) continue;
    CHECK(close(SingleKernel(kernel, points).times(view(v)), expected, 1e-6 * size));
    ++served;
  }
  CHECK(served == 5);
}

// Returns the number of exact products.
int solve_with_error(double error) {
  const Index n = 60;
  const Matrix x = uniform(3, n), b = uniform(n, 2), a = plain_rbf(x, x) + Matrix::Identity(n, n);
  const Matrix noise = uniform(n, n).array() - 0.5, rough = a + error * (noise + noise.transpose());
  CgOptions options;
  options.residual_goal = options.energy_goal = Vector::Constant(2, 1e-10);
  options.max_steps = 500;
  options.rough_apply = [&](const Matrix& v) { return times(rough, v); };
  options.rough_error = 1e-5;
  int exact = 0;
  Matrix solution;
  const auto apply = [&](const Matrix& v) { return ++exact, times(a, v); };
  const auto same = [](const Matrix& r) { return r; };
  CHECK(conjugate_gradients(apply, same, b, options, solution).converged);
  CHECK(close(times(a, solution), b, 1e-10));
  return exact;
}

int main() {
  test_products(1, 2, 1);
  test_products(250, 19, 7);
  test_products(493, 3, 1);
  CHECK(solve_with_error(1e-7) <= 3);
  for (const double error : {1e-4, 1e-2, 10.0, std::nan("")}) CHECK(solve_with_error(error) > 3);
  return failures > 0;
}
