#include "kernridge/kernels/turned_points.hpp"

#include <algorithm>

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels/terms.hpp"

namespace kernridge {
namespace {

using namespace simd;

constexpr Index kGroup = TurnedPoints::kGroup;

template <class Term>
KERNRIDGE_INLINE void sum_for_group(Term term, const double* x, const double* z, Index width,
                                    double* out) {
  constexpr int kPackets = kGroup / kLanes;
  Packet sums[kPackets];
  KERNRIDGE_UNROLL
  for (int p = 0; p < kPackets; ++p) sums[p] = splat(0.0);
  for (Index k = 0; k < width; ++k, z += kGroup) {
    const auto at = [k](const double* array) { return splat(array[k]); };
    KERNRIDGE_UNROLL
    for (int p = 0; p < kPackets; ++p) sums[p] = term.add(sums[p], at(x), load(z + p * kLanes), at);
  }
  KERNRIDGE_UNROLL
  for (int p = 0; p < kPackets; ++p) pstoreu(out + p * kLanes, sums[p]);
}

}  // namespace

TurnedPoints::TurnedPoints(const Points& points)
    : count_(points.count), dimension_(points.dimension) {
  require(!points.is_sparse(), "only dense points can be turned");
  double* values = values_.reserve(round_up(count_, kGroup) * dimension_);
  for (Index i = 0; i < round_up(count_, kGroup); ++i) {
    const double* point = points.row(std::min(i, count_ - 1));
    double* to = values + i / kGroup * kGroup * dimension_ + i % kGroup;
    for (Index k = 0; k < dimension_; ++k) to[k * kGroup] = point[k];
  }
}

bool TurnedPoints::can_evaluate(const Kernel& kernel) {
  return std::ranges::all_of(kernel.metrics(), [](const Metric& metric) {
    return metric.is_distance() || metric.kind == MetricKind::dot;
  });
}

void TurnedPoints::kernel_row(const Kernel& kernel, const double* x, Index first, Index count,
                              double* out, Buffer<double>& scratch) const {
  const Index padded = round_up(count, kGroup);
  kernel.program().run(padded, out, scratch, [&](Index index, double* values) {
    const Metric& metric = kernel.metrics()[index];
    const double* z = values_.data() + first * dimension_ + metric.first * kGroup;
    terms::with_term(metric, [&](auto term) {
      for (Index j = 0; j < padded; j += kGroup) {
        sum_for_group(term, x + metric.first, z + j * dimension_, metric.width(dimension_),
                      values + j);
      }
    });
  });
}

}  // namespace kernridge
