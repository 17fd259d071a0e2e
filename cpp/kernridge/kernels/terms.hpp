// What each metric sums over features. Every function takes packets or scalars.
#pragma once

#include "kernridge/base/simd.hpp"
#include "kernridge/kernels/kernel.hpp"

namespace kernridge::terms {

using namespace simd;

// `add` returns sum + term(x, z), and `derivative` is that of the term in x. `scale()` gives the
// feature's scale, and is called only by terms that have one.

struct Product {
  template <class P, class Scale>
  static KERNRIDGE_INLINE P add(P sum, P x, P z, Scale) {
    return pmadd(x, z, sum);
  }
  template <class P, class Scale>
  static KERNRIDGE_INLINE P derivative(P, P z, Scale) {
    return z;
  }
};

// Subtracting before scaling keeps the digits of points far from the origin.
template <bool Scaled, class P, class Scale>
KERNRIDGE_INLINE P scaled(P difference, Scale scale) {
  if constexpr (Scaled) return pmul(difference, scale());
  return difference;
}

template <bool Scaled>
struct SquaredDifference {
  template <class P, class Scale>
  static KERNRIDGE_INLINE P add(P sum, P x, P z, Scale scale) {
    const P difference = scaled<Scaled>(psub(x, z), scale);
    return pmadd(difference, difference, sum);
  }
  template <class P, class Scale>
  static KERNRIDGE_INLINE P derivative(P x, P z, Scale scale) {
    const P half = scaled<Scaled>(scaled<Scaled>(psub(x, z), scale), scale);
    return padd(half, half);
  }
};

template <bool Scaled>
struct AbsoluteDifference {
  template <class P, class Scale>
  static KERNRIDGE_INLINE P add(P sum, P x, P z, Scale scale) {
    return padd(sum, scaled<Scaled>(P(pabs(psub(x, z))), scale));
  }
  template <class P, class Scale>
  static KERNRIDGE_INLINE P derivative(P x, P z, Scale scale) {
    const P zero = pset1<P>(0.0), one = pset1<P>(1.0);
    const P sign = psub(pselect(pcmp_lt(z, x), one, zero), pselect(pcmp_lt(x, z), one, zero));
    return scaled<Scaled>(sign, scale);
  }
};

struct Chi2 {
  // (x - z)/(x + z), and zero where both are zero.
  template <class P>
  static KERNRIDGE_INLINE P contrast(P x, P z) {
    return pdiv(psub(x, z), pmax(padd(x, z), pset1<P>(std::numeric_limits<double>::min())));
  }
  template <class P, class Scale>
  static KERNRIDGE_INLINE P add(P sum, P x, P z, Scale) {
    return pmadd(psub(x, z), contrast(x, z), sum);
  }
  template <class P, class Scale>
  static KERNRIDGE_INLINE P derivative(P x, P z, Scale) {
    const P c = contrast(x, z);
    return pmul(c, psub(pset1<P>(2.0), c));
  }
};

// Calls work(Term{}) with the term of the kernel's metric.
template <class Work>
void with_term(const Kernel& kernel, const Work& work) {
  switch (kernel.metric()) {
    case Metric::squared_distance:
      return kernel.scales() ? work(SquaredDifference<true>{}) : work(SquaredDifference<false>{});
    case Metric::manhattan:
      return kernel.scales() ? work(AbsoluteDifference<true>{}) : work(AbsoluteDifference<false>{});
    case Metric::chi2:
      return work(Chi2{});
    default:
      return work(Product{});
  }
}

template <class Term>
KERNRIDGE_INLINE double add_one(double sum, double x, double z, const double* scales, Index k) {
  return Term::add(sum, x, z, [&] { return scales[k]; });
}

// The metric of two dense points, vectorised along their features.
template <class Term>
KERNRIDGE_INLINE double dense_pair(const double* x, const double* z, Index dimension,
                                   const double* scales) {
  const auto add = [&](Packet sum, Index k) {
    return Term::add(sum, load(x + k), load(z + k), [&] { return load(scales + k); });
  };
  Index k = 0;
  double total = 0;
  if (dimension >= kLanes) {
    Packet even = splat(0.0), odd = even;
    for (; k + 2 * kLanes <= dimension; k += 2 * kLanes) {
      even = add(even, k);
      odd = add(odd, k + kLanes);
    }
    for (; k + kLanes <= dimension; k += kLanes) even = add(even, k);
    total = predux(padd(even, odd));
  }
  for (; k < dimension; ++k) total = add_one<Term>(total, x[k], z[k], scales, k);
  return total;
}

// The metric of two sparse points, by merging their features.
template <class Term>
double sparse_pair(const Points& xs, Index i, const Points& zs, Index j, const double* scales) {
  double total = 0;
  Index a = xs.start(i), b = zs.start(j);
  const Index a_end = xs.start(i + 1), b_end = zs.start(j + 1);
  while (a < a_end || b < b_end) {
    const Index in_x = a < a_end ? xs.features[a] : xs.dimension;
    const Index in_z = b < b_end ? zs.features[b] : zs.dimension;
    const Index k = std::min(in_x, in_z);
    const double x = in_x == k ? xs.values[a++] : 0, z = in_z == k ? zs.values[b++] : 0;
    total = add_one<Term>(total, x, z, scales, k);
  }
  return total;
}

}  // namespace kernridge::terms
