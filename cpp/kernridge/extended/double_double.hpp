// Numbers of about 32 digits, each held as the unevaluated sum of two doubles, a run of them at a
// time. The sums and products are those of Dekker, "A floating-point technique for extending the
// available precision", Numerische Mathematik 18 (1971). They are exact only if the compiler fuses
// no multiplication with an addition, so the build turns that off for this folder.
#pragma once

#include <array>
#include <cstring>

#include "kernridge/tiles/panels.hpp"

namespace kernridge::extended {

// Several packets, so that the long chain of dependent steps in each hides behind the others.
struct Run {
  static constexpr Index kLength = kPanelRows;
  using Values = std::array<double, kLength>;

  simd::Packet packets[kTilePackets];

  Run() = default;
  KERNRIDGE_INLINE Run(double value) {
    KERNRIDGE_UNROLL
    for (int i = 0; i < kTilePackets; ++i) packets[i] = simd::splat(value);
  }
  explicit Run(const Values& values) { std::memcpy(packets, values.data(), sizeof packets); }

  KERNRIDGE_INLINE double operator[](Index lane) const {
    double value;
    std::memcpy(&value, reinterpret_cast<const char*>(packets) + lane * sizeof value, sizeof value);
    return value;
  }
  void set(Index lane, double value) {
    std::memcpy(reinterpret_cast<char*>(packets) + lane * sizeof value, &value, sizeof value);
  }
};

#define KERNRIDGE_EACH_PACKET(expression)                                                 \
  Run result;                                                                             \
  KERNRIDGE_UNROLL for (int i = 0; i < kTilePackets; ++i) result.packets[i] = expression; \
  return result

KERNRIDGE_INLINE Run operator+(const Run& a, const Run& b) {
  KERNRIDGE_EACH_PACKET(simd::padd(a.packets[i], b.packets[i]));
}
KERNRIDGE_INLINE Run operator-(const Run& a, const Run& b) {
  KERNRIDGE_EACH_PACKET(simd::psub(a.packets[i], b.packets[i]));
}
KERNRIDGE_INLINE Run operator*(const Run& a, const Run& b) {
  KERNRIDGE_EACH_PACKET(simd::pmul(a.packets[i], b.packets[i]));
}
KERNRIDGE_INLINE Run operator/(const Run& a, const Run& b) {
  KERNRIDGE_EACH_PACKET(simd::pdiv(a.packets[i], b.packets[i]));
}
KERNRIDGE_INLINE Run multiply_add(const Run& a, const Run& b, const Run& c) {
  KERNRIDGE_EACH_PACKET(simd::pmadd(a.packets[i], b.packets[i], c.packets[i]));
}
// a·b - rounded, exactly, where `rounded` is their product in float64.
KERNRIDGE_INLINE Run product_error(const Run& a, const Run& b, const Run& rounded) {
  KERNRIDGE_EACH_PACKET(
      Eigen::internal::twoprod_low(a.packets[i], b.packets[i], rounded.packets[i]));
}
// In each lane, a < b ? yes : no, which is `no` for NaN.
KERNRIDGE_INLINE Run if_less(const Run& a, const Run& b, const Run& yes, const Run& no) {
  KERNRIDGE_EACH_PACKET(
      simd::pselect(simd::pcmp_lt(a.packets[i], b.packets[i]), yes.packets[i], no.packets[i]));
}

struct Number {
  double high = 0, low = 0;
};

struct Wide {
  Run high, low;

  Wide() = default;
  KERNRIDGE_INLINE Wide(const Run& high, const Run& low) : high(high), low(low) {}
  KERNRIDGE_INLINE Wide(Number number) : high(number.high), low(number.low) {}
  KERNRIDGE_INLINE Wide(double value) : high(value), low(0.0) {}

  KERNRIDGE_INLINE Number operator[](Index lane) const { return {high[lane], low[lane]}; }
  void set(Index lane, Number number) {
    high.set(lane, number.high);
    low.set(lane, number.low);
  }
};

KERNRIDGE_INLINE Wide exact_sum(const Run& a, const Run& b) {
  const Run sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// The same in half the steps, where the first term is the larger.
KERNRIDGE_INLINE Wide ordered_sum(const Run& large, const Run& small) {
  const Run sum = large + small;
  return {sum, small - (sum - large)};
}

// Both leave the low part unnormalised, for a sum of many terms that is normalised once.
KERNRIDGE_INLINE Wide loose_product(const Wide& a, const Wide& b) {
  const Run high = a.high * b.high;
  const Run low = multiply_add(a.high, b.low, product_error(a.high, b.high, high));
  return {high, multiply_add(a.low, b.high, low)};
}
KERNRIDGE_INLINE void accumulate(Wide& total, const Wide& term) {
  const Wide sum = exact_sum(total.high, term.high);
  total = {sum.high, total.low + (sum.low + term.low)};
}
KERNRIDGE_INLINE Wide normalised(const Wide& a) { return exact_sum(a.high, a.low); }

// Calls, since inlining them everywhere would only slow the build. A sum errs by a share of its
// terms, and not of its result.
Wide operator+(const Wide& a, const Wide& b);
Wide operator-(const Wide& a, const Wide& b);
Wide operator*(const Wide& a, const Wide& b);
Wide operator/(const Wide& a, const Wide& b);
Wide if_less(const Run& a, const Run& b, const Wide& yes, const Wide& no);
Wide abs(const Wide& x);
Wide sqrt(const Wide& x);
Wide exp(const Wide& x);
Wide log(const Wide& x);
Wide power(const Wide& base, double exponent);
// sin²(πx).
Wide squared_sine(const Wide& x);

}  // namespace kernridge::extended
