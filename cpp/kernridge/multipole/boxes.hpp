// Boxes that are halved along every axis. Their centres are exact in floating point, so two boxes
// of one size lie a whole number of widths apart even among timestamps of nineteen digits.
#pragma once

#include <array>
#include <optional>

#include "kernridge/multipole/sites.hpp"

namespace kernridge::multipole {

// Beyond this, a polynomial that is accurate to rounding has too many terms to pay.
inline constexpr int kMostAxes = 3;
using Coordinates = std::array<double, kMostAxes>;

struct Box {
  Range sites;
  Coordinates centre;
};

struct Bounds {
  Coordinates centre, half_widths;
};

// A box around both sets that is a cube in units of the length scales, unless that overflows.
std::optional<Bounds> bounding_cube(const Sites& rows, const Sites& cols,
                                    std::span<const double> inverse_lengths);

// Whether the centres of the box's children would be exact.
bool can_halve(const Box& box, const Coordinates& half_widths, int axes);

struct Children {
  std::vector<Box> boxes;   // none is empty
  std::vector<int> starts;  // where each parent's children begin, and then their number
};

// Halves the boxes that are `chosen`, and sorts their sites to match.
Children halve(Sites& sites, const std::vector<Box>& boxes, const std::vector<char>& chosen,
               const Coordinates& half_widths);

}  // namespace kernridge::multipole
