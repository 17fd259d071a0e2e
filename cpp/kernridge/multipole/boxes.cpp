#include "kernridge/multipole/boxes.hpp"

#include <algorithm>
#include <cmath>

#include "kernridge/base/parallel.hpp"

namespace kernridge::multipole {
namespace {

// A width has about this many binary digits: few, so that centres stay exact down to the last
// digits of the data, but enough to make a cube to within a few percent.
constexpr int kWidthDigits = 5;
// Moving one site along one axis, in flops.
constexpr double kPartitionFlops = 200;
// Widths between these neither overflow nor vanish when they are doubled or inverted.
constexpr double kNarrowest = 1e-290, kWidest = 1e290;

}  // namespace

std::optional<Bounds> bounding_cube(const Sites& rows, const Sites& cols,
                                    std::span<const double> inverse_lengths) {
  const int axes = int(inverse_lengths.size());
  Coordinates lowest{};
  double side = 0;
  for (int axis = 0; axis < axes; ++axis) {
    double low = kInfinity, high = -kInfinity;
    for (const Sites* sites : {&rows, &cols}) {
      for (Index site = 0; site < sites->count(); ++site) {
        low = std::min(low, sites->at(site)[axis]);
        high = std::max(high, sites->at(site)[axis]);
      }
    }
    lowest[axis] = low;
    side = std::max(side, (high - low) * inverse_lengths[axis]);
  }
  Bounds cube{};
  for (int axis = 0; axis < axes; ++axis) {
    const double width = (side > 0 ? side : 1) / inverse_lengths[axis];
    if (!(width > kNarrowest && width < kWidest)) return {};
    const double step = std::ldexp(1.0, std::ilogb(width) - kWidthDigits);
    const double corner = std::floor(lowest[axis] / step) * step;
    cube.half_widths[axis] = (std::ceil(width / step) + 2) * step / 2;
    cube.centre[axis] = corner + cube.half_widths[axis];
    if (cube.centre[axis] - corner != cube.half_widths[axis]) return {};
  }
  return cube;
}

bool can_halve(const Box& box, const Coordinates& half_widths, int axes) {
  for (int axis = 0; axis < axes; ++axis) {
    const double centre = std::abs(box.centre[axis]), shift = half_widths[axis] / 2;
    if (shift < kNarrowest || (centre + shift) - centre != shift) return false;
  }
  return true;
}

Children halve(Sites& sites, const std::vector<Box>& boxes, const std::vector<char>& chosen,
               const Coordinates& half_widths) {
  const int axes = int(sites.points().dimension), most = 1 << axes;
  std::vector<Index> parents;
  double flops = 0;
  for (Index box = 0; box < std::ssize(boxes); ++box) {
    if (!chosen[box]) continue;
    parents.push_back(box);
    flops += kPartitionFlops * double(axes * boxes[box].sites.count);
  }
  Children children{std::vector<Box>(parents.size() * most), std::vector<int>(boxes.size() + 1)};
  parallel_for(std::ssize(parents), flops, [&](Index task) {
    Box* family = &children.boxes[task * most];
    family[0] = boxes[parents[task]];
    for (int axis = 0, span = most; axis < axes; ++axis, span /= 2) {
      for (int child = 0; child < most; child += span) {
        Box &lower = family[child], &upper = family[child + span / 2];
        upper = lower;
        lower.sites.count = sites.partition(lower.sites, axis, lower.centre[axis]);
        upper.sites = {lower.sites.end(), upper.sites.count - lower.sites.count};
        lower.centre[axis] -= half_widths[axis] / 2;
        upper.centre[axis] += half_widths[axis] / 2;
      }
    }
    children.starts[parents[task] + 1] =
        int(std::count_if(family, family + most, [](const Box& b) { return b.sites.count > 0; }));
  });
  std::erase_if(children.boxes, [](const Box& box) { return box.sites.count == 0; });
  for (std::size_t box = 0; box < boxes.size(); ++box) {
    children.starts[box + 1] += children.starts[box];
  }
  return children;
}

}  // namespace kernridge::multipole
