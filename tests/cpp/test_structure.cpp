// The methods that need structure in the points or the kernel. Python tests them in depth; these
// checks take them to the platforms where only the core is built.
#include <numeric>

#include "kernridge/exact/exact.hpp"
#include "kernridge/extended/series_product.hpp"
#include "kernridge/extended/tree_product.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/multipole/fast_product.hpp"
#include "kernridge/neighbours/nearest_rows.hpp"
#include "kernridge/slopes/covariances.hpp"
#include "plain_kernels.hpp"

using namespace kernridge;

void test_solver(Solver asked, std::string_view answering, const std::string& name,
                 const Matrix& x) {
  const Kernel kernel = named(name);
  const Matrix y = uniform(x.cols(), 2);
  const RidgeSystem system{kernel, points_of(x), Vector::Constant(x.cols(), 0.1)};
  Matrix a = plain_matrices(x, x).at(name);
  a.diagonal() += system.ridge;
  const ExactSolution found = solve_exact(system, view(y), {asked, true});
  CHECK(found.solver == answering);
  CHECK(close(times(a, found.coefficients).rowwise() + found.intercept.transpose(), y, 1e-9));
}

Matrix lattice(Index across, Index down) {
  return Matrix::NullaryExpr(2, across * down, [&](Index axis, Index i) {
    return double(axis == 0 ? i % across : i / across);
  });
}

void test_fast_product(const std::string& name, Index features, double extent) {
  const Index n = 6000, checked = 6;
  const Matrix x = extent * uniform(features, n), v = uniform(n, 2).array() - 0.5;
  const Kernel kernel = named(name);
  const FastProduct product(kernel, points_of(x), points_of(x), {2, 1000});
  CHECK(!product.is_plain());
  const Matrix k = plain_matrices(x.leftCols(checked), x).at(name);
  CHECK(close(product.apply(view(v)).topRows(checked), times(k, v), 1e-11));
}

// The plain product in extended precision is the reference, and test_api checks that one.
void test_extended_products() {
  using extended::WideMatrix;
  const Index n = 2000, checked = 20;
  const Matrix x = 30 * uniform(1, n);
  const Points points = points_of(x), first{checked, 1, x.data()};
  const Kernel kernel = named("matern32");
  const WideMatrix v(uniform(n, 1));
  WideMatrix plain(checked, 1), by_tree(n, 1);
  extended::kernel_product(kernel, {first}, {points}, v.read(), plain.write());
  extended::add_tree_product(multipole::split(kernel, points)->stationary.at(0), points, points, v,
                             1e-25, by_tree);
  for (const WideMatrix& found :
       {by_tree, extended::series_product(kernel, points, points, v).value()}) {
    const Matrix high = found.high.topRows(checked) - plain.high;
    CHECK(close(high, plain.low - found.low.topRows(checked), 1e-25 * n));
  }
}

// Σ or Π of (1 + k), with one column to each k.
void test_column_terms(Operation join) {
  using enum MetricKind;
  using enum Operation;
  const std::vector<Metric> metrics{
      {manhattan, 0, 1}, {squared_distance, 1, 1}, {squared_distance, 2, 1}, {mismatch, 3, 1}};
  const Operation profiles[] = {exponential, matern32, matern52, exponential};
  const char* names[] = {"laplacian", "matern32", "matern52", "laplacian"};
  Matrix x = 20 * uniform(4, 101);
  x.row(3) = (x.row(3).array() > 10).cast<double>();
  Matrix expected = Matrix::Constant(x.cols(), x.cols(), join == product), found = expected;
  std::vector<Node> nodes;
  for (Index k = 0; k < 4; ++k) {
    nodes.insert(nodes.end(), {{profiles[k], k, {kGamma}}, {constant, 0, {1}}, {sum, 2}});
    const Matrix term = plain_matrices(x.row(k), x.row(k)).at(names[k]).array() + 1;
    expected = join == sum ? Matrix(expected + term) : Matrix(expected.cwiseProduct(term));
  }
  nodes.push_back({join, 4});
  const Kernel kernel(metrics, nodes);
  CHECK(kernel.grouped());
  kernel_matrix(kernel, points_of(x), points_of(x), writable(found));
  CHECK(close(found, expected, 1e-13));
}

void test_slopes(Index n) {
  const Matrix x = 3 * uniform(2, n), weights = uniform(3, n), k = plain_rbf(x, x);
  const Matrix expected = Matrix::NullaryExpr(n, n, [&](Index i, Index j) {
    const Vector slope = 2 * kGamma * (x.col(i) - x.col(j));
    const Vector u = weights.col(i).tail(2), v = weights.col(j).tail(2);
    return k(i, j) * ((weights(0, i) - u.dot(slope)) * (weights(0, j) + v.dot(slope)) +
                      2 * kGamma * u.dot(v));
  });
  std::vector<std::int64_t> owners(n);
  std::iota(owners.begin(), owners.end(), 0);
  const slopes::Functionals all{view(x.transpose()), view(weights.transpose()), owners.data()};
  Matrix found(n, n);
  slopes::covariance_matrix({named("rbf"), {0, 1}, {0, 1}, 2}, all, all, writable(found));
  CHECK(close(found, expected, 1e-13));
}

void test_variance_from_nearest_rows(Index n) {
  const Matrix x = 40 * uniform(2, n), queries = 40 * uniform(2, 9), k = plain_rbf(x, queries);
  const Kernel kernel = named("rbf");
  const RidgeSystem system{kernel, points_of(x), Vector::Constant(n, 0.1)};
  const Matrix solved = solve_exact(system, view(k), {Solver::cholesky}).coefficients;
  const Vector exact = 1 - k.cwiseProduct(solved).colwise().sum().array();
  const Vector excess =
      NearestRows(kernel, system.points, system.ridge).variance(points_of(queries)) - exact;
  CHECK(excess.minCoeff() > -1e-12 && excess.maxCoeff() < 1e-3);
}

int main() {
  test_solver(Solver::automatic, "lu", "sigmoid", 4 * uniform(3, 101).array() - 2);
  test_solver(Solver::crossed, "crossed", "rbf", lattice(19, 13));
  test_solver(Solver::sparse, "sparse", "matern32", 40 * uniform(2, 301));
  for (const char* name : {"matern12", "matern32", "matern52"}) {
    test_solver(Solver::state_space, "state_space", name, 100 * uniform(1, 201));
  }
  test_fast_product("matern32", 1, 30);
  test_fast_product("rbf", 2, 10);
  test_fast_product("rbf", 4, 300);
  test_extended_products();
  test_column_terms(Operation::sum);
  test_column_terms(Operation::product);
  test_slopes(53);
  test_variance_from_nearest_rows(401);
  return failures > 0;
}
