// The elementary functions that dominate kernel evaluation, each within two units of rounding.
// They skip what a kernel never needs, which makes them about twice as fast as general ones.
#pragma once

#include <array>
#include <numbers>

#include "kernridge/base/simd.hpp"

namespace kernridge::simd {

// Highest power first.
template <class P, std::size_t Size>
KERNRIDGE_INLINE P polynomial(P x, const std::array<double, Size>& coefficients) {
  P value = pset1<P>(coefficients[0]);
  KERNRIDGE_UNROLL
  for (std::size_t i = 1; i < Size; ++i) value = pmadd(value, x, pset1<P>(coefficients[i]));
  return value;
}

// The same in place, for several packets in step. One packet's chain of multiply-adds is longer
// than most processors can look ahead, so they would not overlap the chains by themselves.
template <class P, int Chains, class T, std::size_t Size>
KERNRIDGE_INLINE void polynomial_in_step(P (&x)[Chains], const std::array<T, Size>& coefficients) {
  P value[Chains];
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) value[k] = pset1<P>(coefficients[0]);
  KERNRIDGE_UNROLL
  for (std::size_t i = 1; i < Size; ++i) {
    KERNRIDGE_UNROLL
    for (int k = 0; k < Chains; ++k) value[k] = pmadd(value[k], x[k], pset1<P>(coefficients[i]));
  }
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) x[k] = value[k];
}

template <class P>
KERNRIDGE_INLINE P if_equal(P x, P z, P same, P other) {
  return pselect(pcmp_eq(x, z), same, other);
}

#if defined(EIGEN_VECTORIZE_AVX512)

// Eigen would turn the comparison's mask into a packet, and back.
KERNRIDGE_INLINE Packet if_equal(Packet x, Packet z, Packet same, Packet other) {
  return _mm512_mask_mov_pd(same, _mm512_cmp_pd_mask(x, z, _CMP_NEQ_UQ), other);
}

// 2ᵗ for t ≤ 0: a table of sixteenths times a polynomial in the rest.
KERNRIDGE_INLINE Packet exp2_nonpositive(Packet t) {
  alignas(64) static constexpr double kSixteenths[16] = {1.0,
                                                         1.0442737824274138,
                                                         1.0905077326652577,
                                                         1.1387886347566916,
                                                         1.189207115002721,
                                                         1.241857812073484,
                                                         1.2968395546510096,
                                                         1.3542555469368927,
                                                         1.4142135623730951,
                                                         1.4768261459394993,
                                                         1.5422108254079407,
                                                         1.6104903319492543,
                                                         1.681792830507429,
                                                         1.7562521603732995,
                                                         1.8340080864093424,
                                                         1.9152065613971474};
  // Chebyshev fit of (2ʳ - 1)/r on |r| ≤ 1/32.
  static constexpr std::array kSlope = {0.00015403723980749256, 0.0013333781576784268,
                                        0.009618129106919537,   0.0555041086566393,
                                        0.24022650695910075,    0.6931471805599457};
  // Adding this rounds to sixteenths and leaves the table index in the lowest bits.
  const Packet shifted = padd(t, splat(0x1.8p48));
  // What is left after rounding to four binary places. It is zero for infinity, so t needs no
  // limit.
  const Packet r = _mm512_reduce_pd(t, 4 << 4 | _MM_FROUND_NO_EXC), rounded = psub(t, r);
  const Packet base = _mm512_permutex2var_pd(load(kSixteenths), _mm512_castpd_si512(shifted),
                                             load(kSixteenths + 8));
  return _mm512_scalef_pd(pmadd(pmul(base, r), polynomial(r, kSlope), base), rounded);
}

template <int Chains>
KERNRIDGE_INLINE void exp2_in_step(Packet (&t)[Chains]) {
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) t[k] = exp2_nonpositive(t[k]);
}

#elif defined(EIGEN_VECTORIZE_SSE2) || defined(EIGEN_VECTORIZE_NEON)

KERNRIDGE_INLINE Packet low_bits_to_exponent(Packet x) {
#if defined(EIGEN_VECTORIZE_AVX2)
  return _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(x), 52));
#elif defined(EIGEN_VECTORIZE_SSE2)
  return _mm_castsi128_pd(_mm_slli_epi64(_mm_castpd_si128(x), 52));
#else
  return vreinterpretq_f64_u64(vshlq_n_u64(vreinterpretq_u64_f64(x), 52));
#endif
}

// t ← 2ᵗ for t ≤ 0: a power of two times a polynomial in the rest.
template <int Chains>
KERNRIDGE_INLINE void exp2_in_step(Packet (&t)[Chains]) {
  // Chebyshev fit of 2ʳ on |r| ≤ 1/2.
  static constexpr std::array kPower = {
      4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07, 1.321544258792169e-06,
      1.525273382983612e-05,  0.0001540353044173605, 0.0013333558146416936,  0.009618129107606888,
      0.0555041086648216,     0.24022650695910097,   0.6931471805599453,     1.0};
  // Adding this rounds to an integer and leaves the biased exponent in the lowest bits. At the
  // lower limit that exponent is zero, and so is the result.
  const Packet shift = splat(0x1.8p52 + 1023);
  Packet whole[Chains];
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) {
    const Packet limited = pmax(t[k], splat(-1023.0)), shifted = padd(limited, shift);
    t[k] = psub(limited, psub(shifted, shift));
    whole[k] = low_bits_to_exponent(shifted);
  }
  polynomial_in_step(t, kPower);
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) t[k] = pmul(t[k], whole[k]);
}

KERNRIDGE_INLINE Packet exp2_nonpositive(Packet t) {
  Packet one[] = {t};
  exp2_in_step(one);
  return one[0];
}

#else

KERNRIDGE_INLINE Packet exp2_nonpositive(Packet t) { return Eigen::internal::pexp2(t); }

template <int Chains>
KERNRIDGE_INLINE void exp2_in_step(Packet (&t)[Chains]) {
  for (Packet& one : t) one = exp2_nonpositive(one);
}

#endif

#if defined(EIGEN_VECTORIZE_AVX512)

inline constexpr bool kComputesRoots = true;

// Faster than the instruction. With y ≈ 1/√x to 14 bits and e = 1 - xy², the root is
// xy/√(1 - e) = xy(1 + e/2 + 3e²/8 + 5e³/16 + ...).
KERNRIDGE_INLINE Packet square_root(Packet x) {
  const Packet y = _mm512_rsqrt14_pd(x), rough = pmul(x, y), e = pnmadd(rough, y, splat(1.0));
  const Packet correction = pmul(e, polynomial(e, std::array{5.0 / 16, 3.0 / 8, 0.5}));
  // The table of classes that hands back x itself where it is zero or infinity.
  const __m512i keep_ends = _mm512_set1_epi64(1 << 8 | 1 << 20);
  return _mm512_fixupimm_pd(pmadd(rough, correction, rough), x, keep_ends, 0);
}

#else

inline constexpr bool kComputesRoots = false;

KERNRIDGE_INLINE Packet square_root(Packet x) { return psqrt(x); }

#endif

// The power of two that exp(-rate·x) is.
KERNRIDGE_INLINE Packet decay_exponent(double rate, Packet x) {
  return pmul(x, splat(-rate * std::numbers::log2e));
}

// exp(-rate·x) for rate·x ≥ 0.
KERNRIDGE_INLINE Packet decay(double rate, Packet x) {
  return exp2_nonpositive(decay_exponent(rate, x));
}

// sin(2πs) for |s| ≤ 1/4.
template <class P>
KERNRIDGE_INLINE P sin_small_turns(P s) {
  // Chebyshev fit of sin(2πs)/s in s² on |s| ≤ 1/4.
  static constexpr std::array kSine = {0.10089695501646812, -0.7177337921413454, 3.8199280942271643,
                                       -15.0946416761179,   42.058693925428685,  -76.70585975282492,
                                       81.60524927607362,   -41.341702240399755, 6.283185307179586};
  return pmul(s, polynomial(pmul(s, s), kSine));
}

// cos(2πt). Counting in turns makes the reduction of large arguments exact.
KERNRIDGE_INLINE Packet cos_turns(Packet t) {
  return sin_small_turns(psub(splat(0.25), pabs(psub(t, print(t)))));
}

}  // namespace kernridge::simd
