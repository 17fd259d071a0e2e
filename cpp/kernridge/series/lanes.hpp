// Numbers that go through the same arithmetic side by side, one for each segment of a series.
#pragma once

#include "kernridge/kernels/elementary.hpp"

namespace kernridge::series {

template <int Packets>
struct Lanes {
  static constexpr Index kCount = Packets * simd::kLanes;

  simd::Packet packets[Packets];

  Lanes() = default;
  KERNRIDGE_INLINE Lanes(double value) {
    KERNRIDGE_UNROLL
    for (int i = 0; i < Packets; ++i) packets[i] = simd::splat(value);
  }

  double& operator[](Index lane) { return reinterpret_cast<double*>(packets)[lane]; }
  double operator[](Index lane) const { return reinterpret_cast<const double*>(packets)[lane]; }

  double sum() const {
    double total = 0;
    for (int i = 0; i < Packets; ++i) total += simd::predux(packets[i]);
    return total;
  }

#define KERNRIDGE_LANEWISE(signature, expression)                                      \
  friend KERNRIDGE_INLINE Lanes signature {                                            \
    Lanes result;                                                                      \
    KERNRIDGE_UNROLL for (int i = 0; i < Packets; ++i) result.packets[i] = expression; \
    return result;                                                                     \
  }

  // clang-format off
  KERNRIDGE_LANEWISE(operator+(const Lanes& a, const Lanes& b), simd::padd(a.packets[i], b.packets[i]))
  KERNRIDGE_LANEWISE(operator-(const Lanes& a, const Lanes& b), simd::psub(a.packets[i], b.packets[i]))
  KERNRIDGE_LANEWISE(operator*(const Lanes& a, const Lanes& b), simd::pmul(a.packets[i], b.packets[i]))
  KERNRIDGE_LANEWISE(operator/(const Lanes& a, const Lanes& b), simd::pdiv(a.packets[i], b.packets[i]))
  KERNRIDGE_LANEWISE(lesser(const Lanes& a, const Lanes& b), simd::pmin(a.packets[i], b.packets[i]))
  KERNRIDGE_LANEWISE(logarithm(const Lanes& a), Eigen::internal::plog(a.packets[i]))
  KERNRIDGE_LANEWISE(exp_of_minus(const Lanes& a), simd::decay(1, a.packets[i]))
  KERNRIDGE_LANEWISE(cos_of_turns(const Lanes& a), simd::cos_turns(a.packets[i]))
  KERNRIDGE_LANEWISE(where_less(const Lanes& a, const Lanes& b, const Lanes& yes, const Lanes& no),
                     simd::pselect(simd::pcmp_lt(a.packets[i], b.packets[i]), yes.packets[i], no.packets[i]))
  // clang-format on
#undef KERNRIDGE_LANEWISE

  KERNRIDGE_INLINE void operator+=(const Lanes& other) { *this = *this + other; }
  KERNRIDGE_INLINE void operator-=(const Lanes& other) { *this = *this - other; }
};

}  // namespace kernridge::series
