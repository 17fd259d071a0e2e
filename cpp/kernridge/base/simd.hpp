// Eigen's packet layer, which spells SSE2, AVX2, AVX-512 and NEON alike.
// Every operation also accepts plain scalars.
#pragma once

#include "kernridge/base/types.hpp"

#if defined(__GNUC__)
#define KERNRIDGE_UNROLL _Pragma("GCC unroll 16")
#define KERNRIDGE_INLINE inline __attribute__((always_inline))
#define KERNRIDGE_INLINE_LAMBDA __attribute__((always_inline))
#else
#define KERNRIDGE_UNROLL
#define KERNRIDGE_INLINE __forceinline
#define KERNRIDGE_INLINE_LAMBDA
#endif

namespace kernridge::simd {

template <class T>
using PacketOf = typename Eigen::internal::packet_traits<T>::type;
template <class T>
inline constexpr int kLanesOf = Eigen::internal::packet_traits<T>::size;

using Packet = PacketOf<double>;
inline constexpr int kLanes = kLanesOf<double>;

using Eigen::internal::pabs;
using Eigen::internal::padd;
using Eigen::internal::pcmp_eq;
using Eigen::internal::pcmp_lt;
using Eigen::internal::pcmp_lt_or_nan;
using Eigen::internal::pdiv;
using Eigen::internal::ploadu;
using Eigen::internal::pmadd;
using Eigen::internal::pmax;
using Eigen::internal::pmin;
using Eigen::internal::pmul;
using Eigen::internal::pnmadd;
using Eigen::internal::predux;
using Eigen::internal::predux_any;
using Eigen::internal::prefetch;
using Eigen::internal::print;
using Eigen::internal::pselect;
using Eigen::internal::pset1;
using Eigen::internal::psqrt;
using Eigen::internal::pstoreu;
using Eigen::internal::psub;
using Eigen::internal::ptanh;

template <class T>
KERNRIDGE_INLINE PacketOf<T> load(const T* from) {
  return ploadu<PacketOf<T>>(from);
}

template <class T>
KERNRIDGE_INLINE PacketOf<T> splat(T value) {
  return pset1<PacketOf<T>>(value);
}

}  // namespace kernridge::simd
