// Each profile gives the kernel's value, and its derivative, at a packet of metric values. One
// with a coef0 or a shape also gives `extra_slope`, the derivative in coef0 or in log(shape). One
// that decays exponentially gives its value in two parts, as value(x, 2^exponent(x)), so that the
// powers of several packets can be taken in step.
#pragma once

#include <cmath>

#include "kernridge/kernels/elementary.hpp"
#include "kernridge/kernels/expression.hpp"

namespace kernridge::profiles {

using namespace simd;

// A copy of the scalars, which the compiler can keep in registers.
template <int GammaPower>
struct Profile : KernelParameters {
  static constexpr int kGammaPower = GammaPower;
  static constexpr bool kTwoLoops = false;

  Packet argument(Packet metric) const { return metric; }
  Packet value(Packet, Packet power) const { return power; }
  KERNRIDGE_INLINE Packet affine(Packet dot) const {
    return pmadd(dot, splat(gamma), splat(coef0));
  }
};

// A profile can take a costly function of the metric as its `argument`. Its value and slope are
// then functions of that argument, but the slope is still the derivative in the metric. A loop of
// its own for the argument pays where the whole is a longer chain than the processor can overlap.
struct Radial : Profile<2> {
  static constexpr bool kTwoLoops = kComputesRoots;
  Packet argument(Packet squared) const { return square_root(squared); }
  // Capped where the kernel is zero anyway, so that an infinite distance cannot give ∞·0.
  KERNRIDGE_INLINE Packet radius(Packet distance, double factor) const {
    return pmin(pmul(distance, splat(factor * gamma)), splat(1000.0));
  }
};

struct Identity : Profile<0> {
  Packet value(Packet x) const { return x; }
  Packet slope(Packet) const { return splat(1.0); }
};

struct Negation : Profile<0> {
  Packet value(Packet x) const { return psub(splat(0.0), x); }
  Packet slope(Packet) const { return splat(-1.0); }
};

struct SquareRoot : Profile<0> {
  Packet value(Packet x) const { return psqrt(x); }
  Packet slope(Packet x) const {
    return pselect(pcmp_lt(splat(0.0), x), pdiv(splat(0.5), psqrt(x)), splat(0.0));
  }
};

struct Exponential : Profile<1> {
  Packet exponent(Packet x) const { return decay_exponent(gamma, x); }
  Packet slope(Packet x) const { return pmul(decay(gamma, x), splat(-gamma)); }
};

struct Matern12 : Radial {
  Packet exponent(Packet distance) const { return decay_exponent(gamma, distance); }
  // At the cusp this is zero, the mean of the one-sided derivatives.
  Packet slope(Packet distance) const {
    const Packet away = pdiv(pmul(decay(gamma, distance), splat(-gamma / 2)), distance);
    return pselect(pcmp_lt(splat(0.0), distance), away, splat(0.0));
  }
};

struct Matern32 : Radial {
  Packet exponent(Packet distance) const {
    return decay_exponent(1, radius(distance, std::numbers::sqrt3));
  }
  Packet value(Packet distance, Packet power) const {
    return pmadd(radius(distance, std::numbers::sqrt3), power, power);
  }
  Packet slope(Packet distance) const {
    return pmul(decay(1, radius(distance, std::numbers::sqrt3)), splat(-1.5 * gamma * gamma));
  }
};

struct Matern52 : Radial {
  static constexpr double kSqrt5 = 2.23606797749979;
  Packet exponent(Packet distance) const { return decay_exponent(1, radius(distance, kSqrt5)); }
  Packet value(Packet distance, Packet power) const {
    return pmul(polynomial(radius(distance, kSqrt5), std::array{1.0 / 3, 1.0, 1.0}), power);
  }
  Packet slope(Packet distance) const {
    const Packet r = radius(distance, kSqrt5);
    return pmul(pmul(padd(r, splat(1.0)), decay(1, r)), splat(-5.0 / 6 * gamma * gamma));
  }
};

struct RationalQuadratic : Profile<1> {
  static constexpr bool kTwoLoops = true;
  Packet argument(Packet squared) const {
    return Eigen::internal::generic_log1p(pmin(pmul(squared, splat(gamma / shape)), splat(1e308)));
  }
  Packet exponent(Packet log) const { return decay_exponent(shape, log); }
  Packet slope(Packet log) const { return pmul(decay(shape + 1, log), splat(-gamma)); }
  Packet extra_slope(Packet log) const {
    return pmul(pmul(decay(shape, log), splat(shape)), psub(psub(splat(1.0), decay(1, log)), log));
  }
};

inline bool is_small_whole(double x) { return x >= 0 && x < 64 && x == double(int(x)); }

KERNRIDGE_INLINE Packet power(Packet base, double exponent) {
  if (!is_small_whole(exponent)) return Eigen::internal::generic_pow(base, splat(exponent));
  Packet result = splat(1.0);
  for (int bits = int(exponent); bits > 0; bits >>= 1, base = pmul(base, base)) {
    if (bits & 1) result = pmul(result, base);
  }
  return result;
}

struct Polynomial : Profile<1> {
  Packet value(Packet dot) const { return power(affine(dot), degree); }
  Packet slope(Packet dot) const { return pmul(extra_slope(dot), splat(gamma)); }
  Packet extra_slope(Packet dot) const {
    return degree == 0 ? splat(0.0) : pmul(power(affine(dot), degree - 1), splat(degree));
  }
};

struct Sigmoid : Profile<1> {
  Packet value(Packet dot) const { return ptanh(affine(dot)); }
  Packet slope(Packet dot) const { return pmul(extra_slope(dot), splat(gamma)); }
  Packet extra_slope(Packet dot) const {
    const Packet k = value(dot);
    return pnmadd(k, k, splat(1.0));
  }
};

struct Wave : Profile<0> {
  Packet value(Packet turns) const { return pmul(cos_turns(turns), splat(gamma)); }
  Packet slope(Packet turns) const {
    return pmul(cos_turns(padd(turns, splat(0.25))), splat(2 * std::numbers::pi * gamma));
  }
};

}  // namespace kernridge::profiles
