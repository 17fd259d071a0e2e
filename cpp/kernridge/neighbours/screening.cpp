#include "kernridge/neighbours/screening.hpp"

#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/neighbours/local_factor.hpp"

namespace kernridge {
namespace {

constexpr Index kSampledRows = 32;
constexpr auto& kCounts = Screening::kNeighbours;
constexpr Index kMost = kCounts.back(), kHalf = kCounts.size() - 2, kQuarter = kCounts.size() - 4;
static_assert(2 * kCounts[kHalf] == kMost && 4 * kCounts[kQuarter] == kMost);
// Each doubling of the neighbours is taken to gain at most this share of what the one before did.
constexpr double kSlowestDecay = 0.8;

}  // namespace

double Screening::flops(const Kernel& kernel, const Points& points, Index rank) {
  return kSampledRows * LocalFactor::flops(kernel, points, std::min(kMost, points.count), rank);
}

Screening Screening::measure(const Kernel& kernel, const KdTree& tree, const Vector& ridge,
                             const Matrix* explained) {
  const Points points = tree.points();
  std::array<Screening, kSampledRows> rows{};
  std::array<double, kSampledRows> widenings{};
  PerWorker<LocalFactor> factors;
  parallel_for(kSampledRows, flops(kernel, points, 0), [&](Index sample) {
    const Index own = (2 * sample + 1) * tree.size() / (2 * kSampledRows);
    std::vector<Neighbour> found;
    tree.nearest(points.row(own), kMost + 1, found);
    std::vector<Index> chosen;
    for (const Neighbour& neighbour : found) {
      if (neighbour.position != own) chosen.push_back(neighbour.position);
    }
    const Index last = std::ssize(chosen);
    chosen.push_back(own);
    LocalFactor& local = factors.get(kernel, points, ridge, explained);
    local.factor(chosen);
    // The squares of the last row of L are what each neighbour in turn takes off the variance.
    for (std::size_t k = 0; k < kCounts.size(); ++k) {
      double left = 0;
      for (Index j = kCounts[k]; j < last; ++j)
        left += std::pow(local(last, j) / local(last, last), 2);
      rows[sample].excess[k] = std::log1p(left);
    }
    const double ratio = found.back().squared_distance / found[found.size() / 4].squared_distance;
    if (std::isfinite(ratio)) widenings[sample] = std::log(ratio) / 2;
  });

  Screening mean{};
  double widening = 0;
  for (Index sample = 0; sample < kSampledRows; ++sample) {
    for (std::size_t k = 0; k < kCounts.size(); ++k)
      mean.excess[k] += rows[sample].excess[k] / kSampledRows;
    widening += widenings[sample] / kSampledRows;
  }
  // Four times as many points lie within a radius that is wider by that logarithm.
  mean.dimension = std::min(std::log(4.0) / widening, double(points.dimension));

  // The rows beyond those seen add the rest of a geometric series.
  const double gain = mean.excess[kHalf], before = mean.excess[kQuarter] - gain;
  const double decay = gain < kSlowestDecay * before ? gain / before : kSlowestDecay;
  for (double& excess : mean.excess) excess += gain * decay / (1 - decay);
  return mean;
}

}  // namespace kernridge
