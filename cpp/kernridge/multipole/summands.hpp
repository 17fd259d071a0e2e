#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge::multipole {

// factor·(the tree that these nodes form), over the metrics of the kernel that it came from.
struct Summand {
  double factor;
  std::span<const Node> nodes;
};

// The kernel as a sum, with constant factors multiplied out. They refer to the kernel's nodes.
std::vector<Summand> summands(const Kernel& kernel);

}  // namespace kernridge::multipole
