#pragma once

#include "kernridge/extended/grid.hpp"
#include "kernridge/multipole/stationary_kernel.hpp"

namespace kernridge::extended {

inline bool can_interpolate(const multipole::StationaryKernel& kernel) {
  return kernel.axes() <= multipole::kMostAxes && !kernel.has_categories();
}

// Along each axis, how far apart two boxes are. Each is given by its lowest and highest corner.
Vector gaps_between(const Points& box, const Points& other);

// The grid on `box` that interpolates the kernel to within `allowed` for any point of `other`, as
// measured along the lines where it is least smooth. Nothing if no grid does.
std::optional<Orders> orders_needed(const multipole::StationaryKernel& kernel, const Points& box,
                                    const Points& other, double allowed);

}  // namespace kernridge::extended
