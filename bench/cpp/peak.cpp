#include "peak.hpp"

#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <chrono>

#include "kernridge/base/parallel.hpp"
#include "kernridge/base/simd.hpp"

namespace kernridge {
namespace {

using namespace simd;

constexpr int kChains = 12;
constexpr Index kRounds = 10'000'000;

void multiply_add(Index) {
  double start = 0.5;
  benchmark::DoNotOptimize(start);
  const Packet factor = splat(start);
  Packet chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = splat(start + i);
  for (Index round = 0; round < kRounds; ++round) {
    KERNRIDGE_UNROLL
    for (int i = 0; i < kChains; ++i) chains[i] = pmadd(chains[i], factor, factor);
  }
  double total = 0;
  for (const Packet& chain : chains) total += predux(chain);
  benchmark::DoNotOptimize(total);
}

double measure() {
  const double flops = 2.0 * kLanes * kChains * kRounds * max_threads();
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    parallel_for(max_threads(), flops, multiply_add);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, flops / elapsed.count());
  }
  return best;
}

}  // namespace

double peak_flops() {
  static const double peak = measure();
  return peak;
}

double peak_megabytes() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return double(usage.ru_maxrss) / 1e6;
#else
  return double(usage.ru_maxrss) * 1024 / 1e6;
#endif
}

}  // namespace kernridge
