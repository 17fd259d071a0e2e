// What each metric sums over features. Every function takes packets or scalars.
#pragma once

#include "kernridge/kernels/elementary.hpp"
#include "kernridge/kernels/kernel.hpp"

namespace kernridge::terms {

using namespace simd;

// `add` returns sum + term(x, z), and `derivative` is that of the term in x. `at(array)` reads this
// feature's entry of an array with one for each feature.

struct Product {
  template <class P, class At>
  KERNRIDGE_INLINE P add(P sum, P x, P z, At) const {
    return pmadd(x, z, sum);
  }
};

// Subtracting before scaling keeps the digits of points far from the origin.
template <bool Scaled>
struct Scaling {
  const double* scales = nullptr;

  template <class P, class At>
  KERNRIDGE_INLINE P scaled(P difference, At at) const {
    if constexpr (Scaled) return pmul(difference, at(scales));
    return difference;
  }
};

template <bool Scaled>
struct SquaredDifference : Scaling<Scaled> {
  template <class P, class At>
  KERNRIDGE_INLINE P add(P sum, P x, P z, At at) const {
    const P difference = this->scaled(psub(x, z), at);
    return pmadd(difference, difference, sum);
  }
  template <class P, class At>
  KERNRIDGE_INLINE P derivative(P x, P z, At at) const {
    const P half = this->scaled(this->scaled(psub(x, z), at), at);
    return padd(half, half);
  }
};

template <bool Scaled>
struct AbsoluteDifference : Scaling<Scaled> {
  template <class P, class At>
  KERNRIDGE_INLINE P add(P sum, P x, P z, At at) const {
    const P distance = pabs(psub(x, z));
    if constexpr (Scaled) return pmadd(distance, at(this->scales), sum);
    return padd(sum, distance);
  }
  template <class P, class At>
  KERNRIDGE_INLINE P derivative(P x, P z, At at) const {
    const P zero = pset1<P>(0.0), one = pset1<P>(1.0);
    const P sign = psub(pselect(pcmp_lt(z, x), one, zero), pselect(pcmp_lt(x, z), one, zero));
    return this->scaled(sign, at);
  }
};

struct Mismatch {
  const double* scales;  // or null

  template <class P, class At>
  KERNRIDGE_INLINE P add(P sum, P x, P z, At at) const {
    return if_equal(x, z, sum, padd(sum, scales ? at(scales) : pset1<P>(1.0)));
  }
  template <class P, class At>
  KERNRIDGE_INLINE P derivative(P, P, At) const {
    return pset1<P>(0.0);
  }
};

struct Periodic {
  const double *scales, *periods;  // scales may be null

  // The angle π(x - z)/period in turns, less whole periods. A fused multiply-add removes them
  // exactly, so points many periods apart keep the digits of their phase.
  template <class P>
  static KERNRIDGE_INLINE P turns(P x, P z, P period) {
    const P difference = psub(x, z), frequency = pdiv(pset1<P>(1.0), period);
    const P rest = pnmadd(P(print(pmul(difference, frequency))), period, difference);
    return pmul(rest, pmul(frequency, pset1<P>(0.5)));
  }
  template <class P, class At>
  KERNRIDGE_INLINE P add(P sum, P x, P z, At at) const {
    P sine = sin_small_turns(turns(x, z, at(periods)));
    if (scales) sine = pmul(sine, at(scales));
    return pmadd(sine, sine, sum);
  }
  template <class P, class At>
  KERNRIDGE_INLINE P derivative(P x, P z, At at) const {
    const P t = turns(x, z, at(periods)), scale = scales ? at(scales) : pset1<P>(1.0);
    const P rate = pdiv(pmul(pmul(scale, scale), pset1<P>(2 * std::numbers::pi)), at(periods));
    return pmul(pmul(sin_small_turns(t), sin_small_turns(psub(pset1<P>(0.25), P(pabs(t))))), rate);
  }
};

struct Chi2 {
  // (x - z)/(x + z), and zero where both are zero.
  template <class P>
  static KERNRIDGE_INLINE P contrast(P x, P z) {
    return pdiv(psub(x, z), pmax(padd(x, z), pset1<P>(std::numeric_limits<double>::min())));
  }
  template <class P, class At>
  KERNRIDGE_INLINE P add(P sum, P x, P z, At) const {
    return pmadd(psub(x, z), contrast(x, z), sum);
  }
  template <class P, class At>
  KERNRIDGE_INLINE P derivative(P x, P z, At) const {
    const P c = contrast(x, z);
    return pmul(c, psub(pset1<P>(2.0), c));
  }
};

// Calls work(term) with the term of a metric that sparse points can have.
template <class Work>
void with_sparse_term(const Metric& metric, const Work& work) {
  const double* scales = metric.scales.empty() ? nullptr : metric.scales.data();
  switch (metric.kind) {
    case MetricKind::squared_distance:
      return scales ? work(SquaredDifference<true>{{scales}}) : work(SquaredDifference<false>{});
    case MetricKind::manhattan:
      return scales ? work(AbsoluteDifference<true>{{scales}}) : work(AbsoluteDifference<false>{});
    case MetricKind::chi2:
      return work(Chi2{});
    default:
      return work(Product{});
  }
}

// The same for any metric.
template <class Work>
void with_term(const Metric& metric, const Work& work) {
  const double* scales = metric.scales.empty() ? nullptr : metric.scales.data();
  if (metric.kind == MetricKind::mismatch) return work(Mismatch{scales});
  if (metric.kind == MetricKind::periodic) return work(Periodic{scales, metric.periods.data()});
  with_sparse_term(metric, work);
}

template <class Term>
KERNRIDGE_INLINE double add_one(const Term& term, double sum, double x, double z, Index k) {
  return term.add(sum, x, z, [&](const double* array) { return array[k]; });
}

// The metric of two dense points, vectorised along their features.
template <class Term>
KERNRIDGE_INLINE double dense_pair(const Term& term, const double* x, const double* z,
                                   Index dimension) {
  const auto add = [&](Packet sum, Index k) {
    return term.add(sum, load(x + k), load(z + k),
                    [&](const double* array) { return load(array + k); });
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
  for (; k < dimension; ++k) total = add_one(term, total, x[k], z[k], k);
  return total;
}

// The metric of two sparse points, by merging their features.
template <class Term>
double sparse_pair(const Term& term, const Points& xs, Index i, const Points& zs, Index j) {
  double total = 0;
  Index a = xs.start(i), b = zs.start(j);
  const Index a_end = xs.start(i + 1), b_end = zs.start(j + 1);
  while (a < a_end || b < b_end) {
    const Index in_x = a < a_end ? xs.features[a] : xs.dimension;
    const Index in_z = b < b_end ? zs.features[b] : zs.dimension;
    const Index k = std::min(in_x, in_z);
    const double x = in_x == k ? xs.values[a++] : 0, z = in_z == k ? zs.values[b++] : 0;
    total = add_one(term, total, x, z, k);
  }
  return total;
}

}  // namespace kernridge::terms
