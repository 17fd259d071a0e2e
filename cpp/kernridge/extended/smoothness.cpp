#include "kernridge/extended/smoothness.hpp"

#include <algorithm>
#include <cmath>

namespace kernridge::extended {
namespace {

// A few more than the highest order, to show that the series has ended. The number is odd, so that
// the samples include the middle of a side as well as its ends.
constexpr Index kSamples = kHighestOrder + 7;
constexpr Index kSampleRuns = ceil_div(kSamples, Run::kLength);
// A distance is smooth along a line through the other point, and least so along one that passes it
// at some share of the way to it.
constexpr double kPassingShares[] = {0.4, 0, 1.2};

// Row k of column j is cos(π·j·k / (kSamples - 1)), so that column 1 holds the samples' places.
using Cosines = std::vector<std::array<Wide, kSampleRuns>>;

const Cosines& cosines() {
  static const Cosines table = [] {
    Cosines all(kSamples);
    for (Index j = 0; j < kSamples; ++j) {
      for (Index run = 0; run < kSampleRuns; ++run) {
        Wide steps = 0;
        for (Index lane = 0; lane < Run::kLength; ++lane) {
          steps.high.set(lane, double(j * (run * Run::kLength + lane) % (2 * (kSamples - 1))));
        }
        all[j][run] = 1 - squared_sine(steps / double(2 * (kSamples - 1))) * 2;
      }
    }
    return all;
  }();
  return table;
}

// How many terms the kernel's Chebyshev series needs as x runs along one side, less z. On the other
// axes the two points differ by `across`.
int terms_needed(const Kernel& kernel, Index axis, Side side, double z, const Vector& across,
                 double allowed) {
  const Index axes = across.size();
  std::array<double, kSamples * multipole::kMostAxes> high{}, low{};
  const Number middle = plus({side.centre}, {-z});
  for (Index j = 0; j < kSamples; ++j) {
    std::copy_n(across.data(), axes, &high[j * axes]);
    const Number place = cosines()[1][j / Run::kLength][j % Run::kLength];
    const Number difference = plus(middle, times(place, {side.radius}));
    high[j * axes + axis] = difference.high;
    low[j * axes + axis] = difference.low;
  }
  const multipole::Coordinates origin{};
  Evaluator evaluator(kernel, {{kSamples, axes, high.data()}, low.data()},
                      {{1, axes, origin.data()}});
  std::array<Wide, kSampleRuns> series;
  series.fill(0);
  Wide values = 0;
  for (Index j = 0; j < kSamples; ++j) {
    if (j % Run::kLength == 0) {
      evaluator.load_rows(j);
      values = evaluator.values(0);
    }
    const double share = j == 0 || j == kSamples - 1 ? 0.5 : 1;
    const Number value = times(values[j % Run::kLength], {share});
    for (Index run = 0; run < kSampleRuns; ++run) {
      accumulate(series[run], loose_product(cosines()[j][run], value));
    }
  }
  double dropped = 0;
  for (Index k = kSamples - 1; k > 0; --k) {
    const Number sum = series[k / Run::kLength][k % Run::kLength];
    dropped += std::abs(sum.high + sum.low) * 2 / (kSamples - 1);
    if (!(dropped <= allowed)) return int(k) + 1;
  }
  return 1;
}

// The coordinates in the other box that a side finds hardest: the nearest, and those that bring a
// periodic kernel's peak onto it. Where the two overlap, its own middle stands for all of them.
std::vector<double> hardest_places(const Kernel& kernel, Index axis, const Points& box,
                                   const Points& other) {
  const double low = other.row(0)[axis], high = other.row(1)[axis];
  const double centre = Side::of(box, axis).centre;
  if (low < box.row(1)[axis] && high > box.row(0)[axis]) return {centre};
  const double nearest = std::clamp(centre, low, high);
  std::vector<double> places{nearest};
  for (const Metric& metric : kernel.metrics()) {
    if (axis < metric.first || axis >= metric.first + std::ssize(metric.periods)) continue;
    const double period = std::abs(metric.periods[axis - metric.first]);
    const double peak = centre + period * std::floor((nearest - centre) / period);
    places.insert(places.end(),
                  {std::clamp(peak, low, high), std::clamp(peak + period, low, high)});
  }
  return places;
}

}  // namespace

Vector gaps_between(const Points& box, const Points& other) {
  Vector gaps(box.dimension);
  for (Index k = 0; k < box.dimension; ++k) {
    gaps[k] = std::max({0.0, box.row(0)[k] - other.row(1)[k], other.row(0)[k] - box.row(1)[k]});
  }
  return gaps;
}

std::optional<Orders> orders_needed(const multipole::StationaryKernel& kernel, const Points& box,
                                    const Points& other, double allowed) {
  const Index axes = kernel.axes();
  if (!can_interpolate(kernel)) return {};
  const auto inverse_lengths = kernel.inverse_lengths();
  const Vector gaps = gaps_between(box, other);
  Orders orders{1, 1, 1};
  for (Index axis = 0; axis < axes; ++axis) {
    const Side side = Side::of(box, axis);
    if (side.radius == 0) continue;
    if (!std::isnormal(side.radius * kEpsilon * kEpsilon)) return {};
    if (2 * side.radius > kernel.widest_sampled_box(int(axis))) return {};
    // The outermost samples lie about this share of the radius apart.
    const double way = (gaps[axis] + side.radius / kSamples) * inverse_lengths[axis];
    for (const double z : hardest_places(kernel.on_sites(), axis, box, other)) {
      for (const double share : std::span(kPassingShares).first(axes > 1 ? 3 : 1)) {
        Vector across(axes);
        for (Index k = 0; k < axes; ++k) {
          // A periodic kernel comes back to its peak however wide the gap is.
          const bool is_periodic = kernel.widest_sampled_box(int(k)) < kInfinity;
          across[k] = std::max(is_periodic ? 0 : gaps[k], share * way / inverse_lengths[k]);
        }
        const int terms = terms_needed(kernel.on_sites(), axis, side, z, across, allowed);
        if (terms > kHighestOrder) return {};
        orders[axis] = std::max(orders[axis], terms);
      }
    }
  }
  return orders;
}

}  // namespace kernridge::extended
