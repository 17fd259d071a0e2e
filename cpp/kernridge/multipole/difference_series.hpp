// Between two boxes of one size, a stationary kernel is a function of the difference x - z alone.
// That has as many variables as a point and not twice as many, so it is cheap to fit and to check.
#pragma once

#include "kernridge/multipole/chebyshev_basis.hpp"
#include "kernridge/multipole/stationary_kernel.hpp"

namespace kernridge::multipole {

// How many widths apart two boxes lie along each axis, without the sign.
using Separation = std::array<int, kMostAxes>;

// Σ coefficients[i + s·(j + s·k)]·Tᵢ·Tⱼ·Tₖ for s = degree + 1, on the box of all differences. Terms
// whose total degree is higher than `degree` are zero.
struct DifferenceSeries {
  int degree;
  Vector coefficients;
};

// A series that is measured to match the kernel to rounding, or nothing if there is none: the
// kernel has a cusp or a crease between these boxes, or it varies too quickly.
std::optional<DifferenceSeries> fit_series(const StationaryKernel& kernel,
                                           const Separation& separation,
                                           const Coordinates& half_widths);

double fit_series_flops(const StationaryKernel& kernel);

}  // namespace kernridge::multipole
