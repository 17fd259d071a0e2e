#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/derivatives.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/kernels/misfit_product.hpp"
#include "plain_kernels.hpp"

using namespace kernridge;

struct SparsePoints {
  explicit SparsePoints(const Matrix& x) : count(x.cols()), dimension(x.rows()) {
    for (Index i = 0; i < count; ++i) {
      for (Index k = 0; k < dimension; ++k) {
        if (x(k, i) != 0) values.push_back(x(k, i)), features.push_back(k);
      }
      starts.push_back(std::ssize(values));
    }
  }
  Points points() const {
    return {count, dimension, values.data(), features.data(), starts.data()};
  }

  Index count, dimension;
  std::vector<double> values;
  std::vector<std::int64_t> features, starts{0};
};

void test_every_kernel(Index rows, Index cols, Index features, Index targets) {
  const Matrix x = (uniform(features, rows).array() - 0.5).max(0), v = uniform(cols, targets);
  Matrix z = (uniform(features, cols).array() - 0.5).max(0);
  z.col(0) = x.col(0);
  const SparsePoints sparse_x(x), sparse_z(z);
  for (const auto& [name, expected] : plain_matrices(x, z)) {
    const Kernel kernel = named(name);
    const double allowed = 1e-13 * (1 + expected.cwiseAbs().maxCoeff());
    for (const auto& [a, b] :
         {std::pair{points_of(x), points_of(z)}, {sparse_x.points(), sparse_z.points()}}) {
      Matrix k(rows, cols), product(rows, targets);
      kernel_matrix(kernel, a, b, writable(k));
      CHECK(close(k, expected, allowed));
      kernel_product(kernel, a, b, view(v), writable(product));
      CHECK(close(product, times(expected, v), allowed * double(cols)));
      CHECK(std::abs(kernel_diagonal(kernel, a)[0] - expected(0, 0)) <= allowed);
    }
  }
}

void test_products(Index n, Index features) {
  const Matrix x = uniform(features, n), v = uniform(n, 2), k = plain_rbf(x, x);
  CHECK(close(symmetric_kernel_product(named("rbf"), points_of(x), view(v)), times(k, v), 1e-11));
  const Vector weights = uniform(n, 1);
  const Matrix sums =
      misfit_product(named("rbf"), points_of(x), points_of(x), view(v), view(v), weights);
  CHECK(close(sums.topRows(n), times(k, weights.asDiagonal() * (times(k, v) + v)), 1e-8));
}

void test_derivatives(Index n, Index features) {
  const Matrix x = uniform(features, n), m = uniform(n, n), k = plain_rbf(x, x), c = uniform(n, 1);
  Matrix gradient(n, features);
  kernel_gradient(named("rbf"), points_of(x), points_of(x), c, writable(gradient));
  const Kernel scaled("rbf", {kGamma}, std::vector<double>(features, 1.0));
  const Vector on_scales =
      contract_derivatives(scaled, points_of(x), symmetric_part(view(m)), view(c), view(c), false)
          .by_scale[0];
  const Matrix weights = m + times(c, c.transpose());
  for (Index f = 0; f < features; ++f) {
    const Matrix difference = x.row(f).transpose().replicate(1, n).rowwise() - x.row(f);
    const Matrix slope = -2 * kGamma * k.cwiseProduct(difference);
    CHECK(close(gradient.col(f), times(slope, c), 1e-12));
    CHECK(std::abs(on_scales[f] - slope.cwiseProduct(difference).cwiseProduct(weights).sum()) <
          1e-9);
  }
}

int main() {
  test_every_kernel(1, 1, 1, 1);
  test_every_kernel(3, 800, 9, 2);
  test_every_kernel(97, 35, 3, 9);
  test_every_kernel(25, 13, 251, 1);
  for (const Index n : {1, 101, 330}) {
    for (const Index features : {2, 19}) {
      test_products(n, features);
      test_derivatives(n, features);
    }
  }
  CHECK(throws<std::invalid_argument>([] { Kernel("unknown"); }));
  return failures > 0;
}
