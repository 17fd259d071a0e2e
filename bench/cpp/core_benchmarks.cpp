// The block builder, the factorisation and the fused product, each as a share of measured peak.
#include <benchmark/benchmark.h>

#include <chrono>
#include <optional>
#include <random>

#include "kernridge/exact/ridge_system.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/triangular.hpp"
#include "peak.hpp"

namespace kernridge {
namespace {

// An rbf problem on normal points, with plain formulas to check answers against.
struct Problem {
  Problem(Index n, Index dimension, Index targets = 1)
      : x(normal(dimension, n)),
        v(normal(n, targets)),
        kernel("rbf", parameters(dimension)),
        points{n, dimension, x.data()},
        system{kernel, points, Vector::Constant(n, 0.01)} {}

  static Matrix normal(Index rows, Index cols) {
    std::mt19937_64 random(rows);
    std::normal_distribution<double> draw;
    return Matrix::NullaryExpr(rows, cols, [&] { return draw(random); });
  }
  static KernelParameters parameters(Index dimension) {
    KernelParameters chosen;
    chosen.gamma = 1.2 / double(dimension);
    return chosen;
  }

  Vector last_row() const {
    const Vector squared = (x.colwise() - x.col(x.cols() - 1)).colwise().squaredNorm();
    return (-parameters(x.rows()).gamma * squared).array().exp();
  }
  // A multiply-add for each feature, and 20 flops for an exponential.
  double flops_per_entry() const { return 2 * double(x.rows()) + 20; }

  Matrix x, v;
  Kernel kernel;
  Points points;
  RidgeSystem system;
};

// Times only `work`, and adds the time to `seconds`.
template <class Work>
void timed(benchmark::State& state, double& seconds, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  state.SetIterationTime(elapsed.count());
  seconds += elapsed.count();
}

void report(benchmark::State& state, double flops, double seconds, double error, double allowed,
            double peak = peak_flops()) {
  const double rate = flops * double(state.iterations()) / seconds;
  state.counters["GFLOP/s"] = rate / 1e9;
  state.counters["%peak"] = 100 * rate / peak;
  state.counters["error"] = error;
  state.counters["max_MB"] = peak_megabytes();
  if (!(error <= allowed)) state.SkipWithError("wrong answer");
}

void block_builder(benchmark::State& state) {
  const Index n = state.range(0);
  const Problem problem(n, state.range(1));
  const Vector expected = problem.last_row();
  double seconds = 0, error = 0;
  for (auto _ : state) {
    std::optional<LowerMatrix<double>> a;
    timed(state, seconds, [&] { a = problem.system.build<double>(); });
    for (Index j = 0; j < n - 1; ++j)
      error = std::max(error, std::abs((*a)(n - 1, j) - expected[j]));
  }
  report(state, double(n * n) / 2 * problem.flops_per_entry(), seconds, error, 1e-14);
}

template <class T>
void factorisation(benchmark::State& state) {
  const Index n = state.range(0);
  const Problem problem(n, 8);
  double seconds = 0;
  Matrix c;
  for (auto _ : state) {
    LowerMatrix<T> a = problem.system.build<T>();
    timed(state, seconds, [&] {
      if (!factor_in_place(a)) state.SkipWithError("not positive definite");
    });
    c = problem.v;
    solve_in_place(a, writable(c));
  }
  const double residual = (problem.system.apply(c) - problem.v).norm() / problem.v.norm();
  report(state, double(n * n * n) / 3, seconds, residual, 1e5 * std::numeric_limits<T>::epsilon(),
         peak_flops() * 8 / sizeof(T));
}

template <bool Symmetric>
void fused_product(benchmark::State& state) {
  const Index n = state.range(0), targets = state.range(2);
  const Problem problem(n, state.range(1), targets);
  const Points& points = problem.points;
  Matrix out(n, targets);
  double seconds = 0;
  for (auto _ : state) {
    timed(state, seconds, [&] {
      if (Symmetric) out = symmetric_kernel_product(problem.kernel, points, view(problem.v));
      if (!Symmetric)
        kernel_product(problem.kernel, points, points, view(problem.v), writable(out));
    });
  }
  const double error = std::abs(out(n - 1, 0) - problem.last_row().dot(problem.v.col(0)));
  const double per_entry = problem.flops_per_entry() / (Symmetric ? 2 : 1) + 2 * double(targets);
  report(state, double(n * n) * per_entry, seconds, error, 1e-11);
}

void timing(benchmark::internal::Benchmark* b) {
  b->UseManualTime()->Unit(benchmark::kMillisecond);
}

BENCHMARK(fused_product<false>)
    ->ArgNames({"n", "d", "targets"})
    ->Args({10000, 1, 1})
    ->Args({10000, 8, 1})
    ->Args({10000, 32, 1})
    ->Args({4000, 2000, 1})
    ->Args({10000, 8, 500})
    ->Apply(timing);
BENCHMARK(fused_product<true>)->ArgNames({"n", "d", "targets"})->Args({10000, 8, 1})->Apply(timing);
BENCHMARK(block_builder)->ArgNames({"n", "d"})->Args({10000, 8})->Args({10000, 500})->Apply(timing);
BENCHMARK(factorisation<double>)->ArgName("n")->Arg(1000)->Arg(4000)->Arg(10000)->Apply(timing);
BENCHMARK(factorisation<float>)->ArgName("n")->Arg(1000)->Arg(4000)->Arg(10000)->Apply(timing);

}  // namespace
}  // namespace kernridge
