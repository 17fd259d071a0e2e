#include "check.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/eigensolver.hpp"
#include "kernridge/linalg/inverse.hpp"
#include "kernridge/linalg/lu.hpp"
#include "kernridge/linalg/matmul.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

using namespace kernridge;

Matrix symmetric(Index n) {
  const Matrix a = uniform(n, n).array() - 0.5;
  return a + a.transpose();
}

void test_cholesky(Index n) {
  const Matrix a = symmetric(n) + (1 + 2 * std::sqrt(n)) * Matrix::Identity(n, n);
  LowerMatrix<double> factor = to_tiles(view(a));
  CHECK(factor_in_place(factor));
  for (const Index columns : {1, 5, 27}) {
    const Matrix b = uniform(n, columns);
    Matrix x = b;
    solve_in_place(factor, writable(x));
    CHECK(close(times(a, x), b, 1e-12));
  }
  Matrix g(n, n);
  inverse(factor, writable(g));
  CHECK(close(times(a, g), Matrix::Identity(n, n), 1e-12));
  CHECK(close(inverse_diagonal(factor), g.diagonal(), 1e-14));

  LowerMatrix<double> spoiled = to_tiles(view(a));
  spoiled(n - 1, 0) = std::nan("");
  CHECK(!factor_in_place(spoiled));
}

void test_indefinite(Index n) {
  const Matrix a = symmetric(n), b = uniform(n, 2);
  Matrix work = a, x = b;
  CHECK(lu_solve_in_place({work.data(), n, n}, x, 0));
  CHECK(close(times(a, x), b, 1e-10));

  work = a;
  const Vector values = eigendecompose({work.data(), n, n});
  Matrix image(n, n);
  matmul(writable(image), Update::assign, view(a), view(work));
  CHECK(close(image, work * values.asDiagonal(), 1e-12));
  CHECK(close(times(work.transpose(), work), Matrix::Identity(n, n), 1e-12));
}

void test_a_failed_task_releases_those_that_wait() {
  Milestone never{0};
  CHECK(throws<std::domain_error>([&] {
    parallel_for(4, 1e12, [&](Index task) {
      if (task == 0) throw std::domain_error("stop");
      wait_until(never, 1);
    });
  }));
}

int main() {
  for (const Index n : {1, 2, 23, 49, 96, 97, 263}) {
    test_cholesky(n);
    test_indefinite(n);
  }
  test_a_failed_task_releases_those_that_wait();
  return failures > 0;
}
