// Kalman's filter along the segments of one bundle, and the way back, which needs no inverse
// (Durbin and Koopman, Time Series Analysis by State Space Methods, 2012, sections 4.3 to 4.5).
//
// P is the states' covariance given the earlier rows, and m their mean. On the way back, the
// derivatives of F = log |A| + yᵀA⁻¹y in those are N - λλᵀ and -2λ.
#pragma once

#include "kernridge/series/bundle.hpp"

namespace kernridge::series {

template <int Order>
class Filter : public Bundle<Order> {
 public:
  using Base = Bundle<Order>;
  using L = typename Base::L;
  using Base::add, Base::advance, Base::dot, Base::each_component, Base::length, Base::read,
      Base::retreat, Base::states, Base::step;

  // Each has an entry for each component.
  struct LaneSlopes {
    L *by_log_variance, *by_log_rate, *by_log_period, *by_log_ridge;
  };

  // Slopes need P and m at every row.
  Filter(const StateSpace& model, const Timeline& line, bool for_slopes)
      : Base(model, line), middle_(line.time(line.size() / 2)) {
    ridge_.reserve(length());
    precision_.reserve(length());
    cross_.reserve(length() * states());
    if (!for_slopes) return;
    covariances_.reserve(length() * states() * states());
    means_.reserve(length() * states());
  }

  // A row without a ridge is not observed.
  void load(Index bundle, ConstView ridge) {
    Base::load(bundle);
    this->gather(ridge, 0, kInfinity, ridge_.data());
  }

  // From the covariance before the first step to that after the last row.
  void run_covariance(const L* start, L* end) {
    const Index d = states();
    auto P = this->template zeros<2>();
    auto cross = this->template zeros<1>();
    std::copy_n(start, d * d, P.data());
    for (Index i = 0, count = length(); i < count; ++i) {
      for (Index j = 0; j < d; ++j) advance(i, &P[j * d]);
      for (Index j = 0; j < d; ++j) advance(i, &P[j], d);
      each_component([&]<int Own>(Index k, Index first) KERNRIDGE_INLINE_LAMBDA {
        for (int a = 0; a <= Own; ++a) {
          for (int b = 0; b <= Own; ++b) P[(first + a) * d + first + b] += noise<Own>(i, k, a, b);
        }
      });
      if (L* kept = covariances_.data()) {
        for (Index j = 0; j < d * d; ++j) kept[i * d * d + j] = P[j];
      }
      for (Index j = 0; j < d; ++j) cross_.data()[i * d + j] = cross[j] = read(i, &P[j * d]);
      const L precision = precision_.data()[i] = 1.0 / (read(i, cross.data()) + ridge_.data()[i]);
      for (Index a = 0; a < d; ++a) {
        const L gain = cross[a] * precision;
        for (Index b = 0; b <= a; ++b) P[b * d + a] = P[a * d + b] = P[a * d + b] - gain * cross[b];
      }
    }
    std::copy_n(P.data(), d * d, end);
  }

  // Likewise for the mean. It overwrites y with the innovations: what the earlier rows left of it.
  void run_mean(const L* start, L* y, L* end) {
    const Index d = states();
    auto m = this->template zeros<1>();
    std::copy_n(start, d, m.data());
    for (Index i = 0, count = length(); i < count; ++i) {
      advance(i, m.data());
      if (L* kept = means_.data()) {
        for (Index j = 0; j < d; ++j) kept[i * d + j] = m[j];
      }
      const L innovation = y[i] = y[i] - read(i, m.data());
      for (Index j = 0; j < d; ++j) m[j] += cross(i)[j] * precision(i) * innovation;
    }
    std::copy_n(m.data(), d, end);
  }

  // Of two runs of innovations, each row over its variance.
  L inner(const L* a, const L* b) const {
    L sum = 0.0;
    for (Index i = 0, count = length(); i < count; ++i) sum += a[i] * precision(i) * b[i];
    return sum;
  }

  // It is NaN if rounding has left a variance below zero.
  L log_determinant() const {
    L sum = 0.0;
    for (Index i = 0; i < length(); ++i)
      sum -= logarithm(where_less(ridge_.data()[i], kInfinity, precision(i), 1.0));
    return sum;
  }

  // Overwrites the innovations with A⁻¹y, given λ after the last row.
  void solve_back(const L* end, L* values, const LaneSlopes* slopes) const {
    const Index d = states();
    auto adjoint = this->template zeros<1>();
    auto smoothed = this->template zeros<1>();
    std::copy_n(end, d, adjoint.data());
    for (Index i = length() - 1; i >= 0; --i) {
      const L c = values[i] = precision(i) * (values[i] - dot(cross(i), adjoint.data()));
      add(i, c, adjoint.data());
      if (slopes) {
        for (Index j = 0; j < d; ++j)
          smoothed[j] = means_.data()[i * d + j] + dot(covariance(i) + j * d, adjoint.data());
        add_slopes(
            i, *slopes, 0.0 - c * c, [&](Index a) { return 0.0 - c * smoothed[a]; },
            [&](Index a, Index b) { return 0.0 - adjoint[a] * adjoint[b]; },
            [&](Index a, Index b) { return 0.0 - smoothed[a] * adjoint[b]; });
      }
      retreat(i, adjoint.data());
    }
  }

  // Given N after the last row, writes the diagonal of A⁻¹ at each row that is observed, and the
  // function's variance at each that is not.
  void invert_back(const L* end, L* values, const LaneSlopes* slopes) const {
    const Index d = states();
    auto N = this->template zeros<2>();
    auto pull = this->template zeros<1>();
    std::copy_n(end, d * d, N.data());
    for (Index i = length() - 1; i >= 0; --i) {
      for (Index j = 0; j < d; ++j) pull[j] = dot(&N[j * d], cross(i));
      const L explained = dot(cross(i), pull.data()), p = precision(i);
      const L share = 1.0 + p * explained, diagonal = p * share;
      values[i] = where_less(ridge_.data()[i], kInfinity, diagonal, read(i, cross(i)) - explained);
      // N += h·pullᵀ + pull·hᵀ + diagonal·h·hᵀ.
      for (Index j = 0; j < d; ++j) pull[j] = 0.0 - p * pull[j];
      const auto by_loading = [&](Index a) {
        return diagonal * cross(i)[a] + dot(covariance(i) + a * d, pull.data());
      };
      for (Index j = 0; j < d; ++j) add(i, pull[j], &N[j * d]);
      for (Index j = 0; j < d; ++j) add(i, pull[j], &N[j], d);
      for (Index k = 0; k < this->components(); ++k)
        add(i, diagonal * this->loading(i, k), &N[this->last_state(k) * d]);
      for (Index a = 0; a < d; ++a) {
        for (Index b = 0; b < a; ++b) N[b * d + a] = N[a * d + b];
      }
      if (slopes) {
        add_slopes(
            i, *slopes, diagonal, by_loading, [&](Index a, Index b) { return N[a * d + b]; },
            [&](Index a, Index b) { return dot(covariance(i) + a * d, &N[b * d]); });
      }
      for (Index j = 0; j < d; ++j) retreat(i, &N[j * d]);
      for (Index j = 0; j < d; ++j) retreat(i, &N[j], d);
    }
  }

 private:
  KERNRIDGE_INLINE const L* cross(Index i) const { return cross_.data() + i * states(); }  // P·h
  KERNRIDGE_INLINE const L& precision(Index i) const { return precision_.data()[i]; }
  KERNRIDGE_INLINE const L* covariance(Index i) const {
    return covariances_.data() + i * states() * states();
  }

  template <int Own>
  KERNRIDGE_INLINE L noise(Index i, Index k, int a, int b) const {
    return this->component(k).variance * stationary_covariance(Own, a, b) *
           step(i, k).gained[a + b];
  }

  // Row i's part of the slopes, from those of F in its ridge, in h (halved), in P, and in a linear
  // map of the states (halved and transposed). A longer step moves x by G·x, where G is the matrix
  // of the filters in a row, and adds white noise to the first state.
  template <class ByLoading, class ByCovariance, class ByMap>
  KERNRIDGE_INLINE void add_slopes(Index i, const LaneSlopes& slopes, const L& by_ridge,
                                   const ByLoading& by_loading, const ByCovariance& by_covariance,
                                   const ByMap& by_map) const {
    const L& ridge = ridge_.data()[i];
    *slopes.by_log_ridge += where_less(ridge, kInfinity, ridge, 0.0) * by_ridge;
    each_component([&]<int Own>(Index k, Index first) KERNRIDGE_INLINE_LAMBDA {
      const Component& own = this->component(k);
      L by_variance = 0.0;
      L by_step = own.variance * stationary_covariance(Own, 0, 0) * by_covariance(first, first);
      for (int a = 0; a <= Own; ++a) {
        for (int b = 0; b <= Own; ++b)
          by_variance += noise<Own>(i, k, a, b) * by_covariance(first + a, first + b);
        by_step -= by_map(first + a, first + a);
        if (a > 0) by_step += by_map(first + a - 1, first + a);
      }
      slopes.by_log_variance[k] += by_variance;
      slopes.by_log_rate[k] += 2.0 * step(i, k).u * by_step;
      if (Base::kIsSingle || own.loading.kind != Loading::Kind::sine) return;
      // Turning a sine and its cosine by one angle changes nothing, so any origin serves.
      const double speed = 4 * std::numbers::pi * own.loading.harmonic / own.loading.period;
      const Index cosine = cosine_of(k);
      slopes.by_log_period[k] += speed * (this->time(i) - middle_) *
                                 (this->loading(i, k) * by_loading(this->last_state(cosine)) -
                                  this->loading(i, cosine) * by_loading(first + Own));
    });
  }

  Index cosine_of(Index sine) const {
    const Component& own = this->component(sine);
    for (Index k = sine - 1;; --k) {
      const Component& other = this->component(k);
      if (other.loading.kind == Loading::Kind::cosine && other.decay.node == own.decay.node &&
          other.constants == own.constants) {
        return k;
      }
    }
  }

  double middle_;
  Buffer<L> ridge_, precision_, cross_, covariances_, means_;
};

}  // namespace kernridge::series
