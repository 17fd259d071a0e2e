// Each profile's loops over a run of metric values, a whole number of packets long.
#pragma once

#include "kernridge/kernels/expression.hpp"

namespace kernridge {

// How a value v reaches its destination: to (=, +=, *=) offset + factor·v.
struct Blend {
  enum Mode { assign, add, multiply } mode = assign;
  double offset = 0, factor = 1;
  // If given, v is first multiplied by exp(-damping·m), for these values m of another metric.
  // A profile that `decays` does so for nothing, by adding to its own exponent.
  const double* damped_by = nullptr;
  double damping = 0;

  bool is_plain() const { return mode == assign && offset == 0 && factor == 1; }
};

struct ProfileLoops {
  // `from` may be `to`.
  using Apply = void (*)(const KernelParameters&, const Blend&, const double* from, double* to,
                         Index count);
  Apply apply;

  // Writes the profile and its derivative in the metric.
  void (*linearise)(const KernelParameters&, const double* metric, double* value, double* slope,
                    Index count);

  // Writes ∂k/∂coef0, or ∂k/∂log(shape). Null for a profile that has neither.
  void (*extra_slope)(const KernelParameters&, const double* metric, double* slope, Index count);

  // The profile depends on gamma only through gamma^power·m, so ∂k/∂log(gamma) = power·m·∂k/∂m.
  int gamma_power;
  bool decays;
};

const ProfileLoops& profile_loops(Operation profile);

}  // namespace kernridge
