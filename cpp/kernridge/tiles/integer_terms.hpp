// What the register tile sums for whole numbers, in lanes of 32 bits. Each term says:
//
//   element(u, sign, is_row)    how a stored byte b is put into a lane, where u is b ^ sign
//   offset(sign, is_row)        what must be added to that element to give the byte's number
//   add(sum, x, z), total(sum)  one step, and each lane's sum after at most kDepth of them
//
// Not every processor that runs a variant has the extensions used here. They are written as
// assembly, because a compiler that was allowed them could use them in any inline function, and the
// linker might keep that copy for all.
#pragma once

#include <bit>
#include <cstdint>

#include "kernridge/tiles/register_tile.hpp"

#if defined(EIGEN_VECTORIZE_AVX512)
#define KERNRIDGE_X86(name) _mm512_##name
#elif defined(EIGEN_VECTORIZE_AVX2)
#define KERNRIDGE_X86(name) _mm256_##name
#elif defined(EIGEN_VECTORIZE_SSE2) && !defined(EIGEN_VECTORIZE_AVX)
#define KERNRIDGE_X86(name) _mm_##name
#elif defined(EIGEN_VECTORIZE_NEON) && defined(__aarch64__)
#define KERNRIDGE_ARM
#endif

#if defined(__GNUC__) && (defined(EIGEN_VECTORIZE_AVX2) || defined(KERNRIDGE_ARM))
#define KERNRIDGE_BYTE_PRODUCTS
#endif
#if defined(__GNUC__) && defined(EIGEN_VECTORIZE_AVX512)
#define KERNRIDGE_LANE_COUNTS
#endif

namespace kernridge::integer_terms {

using Words = simd::PacketOf<int>;
using Eigen::internal::pand;
using simd::padd;

// The plain fallback: term(x, z) for each lane.
template <class Term>
KERNRIDGE_INLINE Words by_lane(Words x, Words z, const Term& term) {
  int left[simd::kLanesOf<int>], right[simd::kLanesOf<int>];
  simd::pstoreu(left, x), simd::pstoreu(right, z);
  for (int i = 0; i < simd::kLanesOf<int>; ++i) left[i] = term(left[i], right[i]);
  return simd::load(left);
}

struct WholeLanes {
  // A strip this deep stays in the first cache level, and no sum of it overflows.
  static constexpr Index kDepth = 256;
  static int offset(int, bool) { return 0; }
  static KERNRIDGE_INLINE Words total(Words sum) { return sum; }
};

// Two numbers of 16 bits in a lane.
struct Pairs : WholeLanes {
  using Element = std::int16_t;
  static Element element(int u, int sign, bool) { return Element(u - sign); }
};

struct PairProducts : Pairs {
  static KERNRIDGE_INLINE Words add(Words sum, Words x, Words z) {
#if defined(KERNRIDGE_X86)
    return KERNRIDGE_X86(add_epi32)(sum, KERNRIDGE_X86(madd_epi16)(x, z));
#elif defined(KERNRIDGE_ARM)
    const int16x8_t a = vreinterpretq_s16_s32(x), b = vreinterpretq_s16_s32(z);
    return padd(sum, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
#else
    return padd(sum, by_lane(x, z, [](int a, int b) {
                  return Element(a) * Element(b) + (a >> 16) * (b >> 16);
                }));
#endif
  }
};

struct PairMinima : Pairs {
  static KERNRIDGE_INLINE Words add(Words sum, Words x, Words z) {
#if defined(KERNRIDGE_X86)
    return PairProducts::add(sum, KERNRIDGE_X86(min_epi16)(x, z), KERNRIDGE_X86(set1_epi16)(1));
#elif defined(KERNRIDGE_ARM)
    return vpadalq_s16(sum, vminq_s16(vreinterpretq_s16_s32(x), vreinterpretq_s16_s32(z)));
#else
    return padd(sum, by_lane(x, z, [](int a, int b) {
                  return std::min(Element(a), Element(b)) + std::min(a >> 16, b >> 16);
                }));
#endif
  }
};

#ifdef KERNRIDGE_BYTE_PRODUCTS
// Four bytes in a lane, for VNNI, which takes the rows signed, or for Arm's dot product.
struct ByteProducts : WholeLanes {
#ifdef KERNRIDGE_ARM
  static constexpr int kRowShift = 0;
#else
  static constexpr int kRowShift = 128;
#endif
  using Element = std::uint8_t;
  static Element element(int u, int, bool is_row) { return Element(u - is_row * kRowShift); }
  static int offset(int sign, bool is_row) { return is_row * kRowShift - sign; }

  static KERNRIDGE_INLINE Words add(Words sum, Words x, Words z) {
#if defined(EIGEN_VECTORIZE_AVX512)
    __asm__("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(x), "v"(z));
#elif defined(EIGEN_VECTORIZE_AVX2)
    __m256i raw = sum;
    __asm__("%{vex%} vpdpbusd %1, %2, %0" : "+x"(raw) : "x"(__m256i(x)), "x"(__m256i(z)));
    sum = raw;
#elif defined(__ARM_FEATURE_DOTPROD)
    __asm__("udot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(z));
#else
    __asm__(".arch armv8.2-a+dotprod\nudot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(z));
#endif
    return sum;
  }
};
#endif

// The bits that two lanes share.
struct Bits : WholeLanes {
  using Element = std::uint8_t;
  static Element element(int u, int, bool) { return Element(u); }
};

#ifdef KERNRIDGE_LANE_COUNTS
struct LaneCounts : Bits {
  static KERNRIDGE_INLINE Words add(Words sum, Words x, Words z) {
    Words shared = pand(x, z);
    __asm__("vpopcntd %0, %0" : "+v"(shared));
    return padd(sum, shared);
  }
};
#endif

#if defined(KERNRIDGE_X86)
// Each byte holds four bits, whose count is looked up, and sums its own counts.
struct BitCounts : WholeLanes {
  static constexpr Index kDepth = 255 / 4;
  using Element = std::uint16_t;
  static Element element(int u, int, bool) { return Element((u | u << 4) & 0x0f0f); }

  static KERNRIDGE_INLINE Words add(Words sum, Words x, Words z) {
    const Words shared = pand(x, z);
#ifdef EIGEN_VECTORIZE_AVX2
    const __m128i table = _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
#ifdef EIGEN_VECTORIZE_AVX512
    return padd<Words>(sum, _mm512_shuffle_epi8(_mm512_broadcast_i32x4(table), shared));
#else
    return padd<Words>(sum, _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), shared));
#endif
#else
    return padd(sum, add_halves<2>(add_halves<1>(shared, 0x05050505), 0x03030303));
#endif
  }
  static KERNRIDGE_INLINE Words total(Words sum) {
    return add_halves<16>(add_halves<8>(sum, 0x00ff00ff), 0xffff);
  }

 private:
  template <int Shift>
  static KERNRIDGE_INLINE Words add_halves(Words x, int lower) {
    const Words mask = simd::splat(lower);
    return padd(pand(x, mask), pand<Words>(KERNRIDGE_X86(srli_epi32)(x, Shift), mask));
  }
};
#elif defined(KERNRIDGE_ARM)
// Each byte sums its own counts.
struct BitCounts : Bits {
  static constexpr Index kDepth = 255 / 8;
  static KERNRIDGE_INLINE Words add(Words sum, Words x, Words z) {
    return padd(sum, vreinterpretq_s32_u8(vcntq_u8(vreinterpretq_u8_s32(pand(x, z)))));
  }
  static KERNRIDGE_INLINE Words total(Words sum) {
    return vreinterpretq_s32_u32(vpaddlq_u16(vpaddlq_u8(vreinterpretq_u8_s32(sum))));
  }
};
#else
struct BitCounts : Bits {
  static KERNRIDGE_INLINE Words add(Words sum, Words x, Words z) {
    return padd(sum, by_lane(x, z, [](int a, int b) { return std::popcount(unsigned(a & b)); }));
  }
};
#endif

}  // namespace kernridge::integer_terms
