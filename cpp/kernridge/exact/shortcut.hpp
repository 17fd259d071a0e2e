// Ways for an iteration to spend less on each of its n² products than evaluating K in float64.
#pragma once

#include "kernridge/exact/exact_methods.hpp"

namespace kernridge {

enum class Shortcut {
  none,
  single,       // K is evaluated in float32, which suits cheap entries
  kept,         // K is computed once and kept, which suits dear ones
  kept_single,  // the same in half the memory
  kept_twice,   // in both precisions, which suits many targets
};

// The system must outlive it. A solve with a float32 product should leave about `rough_error`.
SystemProduct product_by(Shortcut shortcut, const RidgeSystem& system, double rough_error);

}  // namespace kernridge
