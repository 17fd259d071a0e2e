// A series is cut into segments of one length, and a bundle is as many of them as there are lanes.
// This file moves a bundle's numbers into lanes and back, and steps states from row to row.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernridge/base/buffer.hpp"
#include "kernridge/series/lanes.hpp"
#include "kernridge/series/state_space.hpp"
#include "kernridge/series/timeline.hpp"

#if defined(__GNUC__)
#define KERNRIDGE_INLINE_LAMBDA __attribute__((always_inline))
#else
#define KERNRIDGE_INLINE_LAMBDA
#endif

namespace kernridge::series {

// One Matérn kernel keeps its states in registers, and takes two packets so that the chain of
// dependent steps in one hides behind the other's. Any other model has chains enough.
inline constexpr int kAnyModel = -1;
template <int Order>
using LanesFor = Lanes<Order == kAnyModel ? 1 : 2>;

// Calls work.operator()<Order>() for the model.
template <class Work>
auto for_model(const StateSpace& model, const Work& work) {
  if (!model.is_single()) return work.template operator()<kAnyModel>();
  if (model.states == 1) return work.template operator()<0>();
  if (model.states == 2) return work.template operator()<1>();
  return work.template operator()<2>();
}

// It depends on the sizes alone, so no result depends on the threads.
struct Cut {
  // A bundle stays in the second cache level. Joining two segments takes about as long as filtering
  // a few rows for each state.
  static constexpr Index kLeastLength = 256, kRowsPerState = 8;

  Cut(const StateSpace& model, Index rows)
      : lanes(model.is_single() ? LanesFor<0>::kCount : LanesFor<kAnyModel>::kCount),
        bundles(ceil_div(rows, lanes * std::max(kLeastLength, kRowsPerState * model.states))),
        length(ceil_div(rows, lanes * bundles)),
        segments(ceil_div(rows, length)) {}

  Index lanes, bundles, length, segments;
};

// What a component does across one gap, of u in its own units.
template <class L>
struct Step {
  L u, loss;  // 1 - e⁻ᵘ
  // The noise that it gains in states i and j is their stationary covariance times gained[i + j],
  // which is the incomplete gamma function P(i + j + 1, 2u).
  L gained[2 * kHighestOrder + 1];

  template <int Order>
  KERNRIDGE_INLINE void set(const L& distance) {
    // After this, nothing of a state is left, and no power of u overflows.
    constexpr double kFarthest = 300;
    constexpr int kTop = 2 * Order, kSeriesTerms = 17 - kTop;
    u = lesser(distance, kFarthest);
    const L x = u + u, kept = exp_of_minus(u);
    L terms[kTop + 2], sum = 0;  // e⁻ˣ·xᵏ/k!
    terms[0] = kept * kept;
    KERNRIDGE_UNROLL
    for (int k = 0; k <= kTop; ++k) sum += terms[k], terms[k + 1] = terms[k] * x * (1.0 / (k + 1));
    // Below x = 1 the sum of the later terms is taken, since one less the earlier ones cancels.
    constexpr auto kSeries = [] {
      std::array<double, kSeriesTerms + 1> coefficients{1};
      for (int k = 1; k <= kSeriesTerms; ++k)
        coefficients[k] = coefficients[k - 1] / (kTop + 1 + k);
      return coefficients;
    }();
    L series = kSeries[kSeriesTerms];
    KERNRIDGE_UNROLL
    for (int k = kSeriesTerms - 1; k >= 0; --k) series = series * x + kSeries[k];
    gained[kTop] = where_less(x, 1.0, terms[kTop + 1] * series, 1.0 - sum);
    KERNRIDGE_UNROLL
    for (int k = kTop; k > 0; --k) gained[k - 1] = gained[k] + terms[k];
    loss = gained[0] / (1.0 + kept);
  }

  // x ← A·x, for states that lie `stride` apart. With the last state and a negative stride it is
  // Aᵀ·x. A rounded e⁻ᵘ would err the same way at every one of many equal gaps, and its loss does
  // not.
  template <int Order>
  KERNRIDGE_INLINE void move(L* x, Index stride) const {
    if constexpr (Order == 2) x[2 * stride] += u * (x[stride] + 0.5 * u * x[0]);
    if constexpr (Order >= 1) x[stride] += u * x[0];
    KERNRIDGE_UNROLL
    for (int i = 0; i <= Order; ++i) x[i * stride] -= loss * x[i * stride];
  }
};

template <int Order>
class Bundle {
 public:
  using L = LanesFor<Order>;
  static constexpr bool kIsSingle = Order != kAnyModel;

  // Room for a vector or a matrix over the states.
  template <int Power>
  auto zeros() const {
    if constexpr (kIsSingle) {
      std::array<L, Power == 1 ? Order + 1 : (Order + 1) * (Order + 1)> values;
      values.fill(0.0);
      return values;
    } else {
      return std::vector<L>(Power == 1 ? states() : states() * states(), L(0.0));
    }
  }

  Bundle(const StateSpace& model, const Timeline& line)
      : model_(model), line_(line), cut_(model, line.size()) {
    // The waves of a cycle share their Matérn kernel, and so its steps.
    for (Index k = 0; k < components(); ++k) {
      const Decay& decay = model.components[k].decay;
      const auto same = std::ranges::find(decays_, decay.node, &Decay::node);
      decay_of_.push_back(same - decays_.begin());
      if (same == decays_.end()) decays_.push_back(decay);
    }
    times_.reserve(length());
    gaps_.reserve(length());
    steps_.reserve(length() * decays());
    if (!kIsSingle) loadings_.reserve(length() * components());
  }

  Index length() const { return cut_.length; }
  Index states() const { return kIsSingle ? Order + 1 : model_.states; }
  Index components() const { return kIsSingle ? 1 : std::ssize(model_.components); }
  const Component& component(Index k) const { return model_.components[k]; }

  // Each row's step leads to it from the row before. Rows past the end repeat the last time.
  void load(Index bundle) {
    first_ = bundle * L::kCount * length();
    const Index last = line_.size() - 1, count = length();
    L *times = times_.data(), *gaps = gaps_.data(), before;
    fill(times, line_.time(last), [&](Index position) { return line_.time(position); });
    for (Index lane = 0; lane < L::kCount; ++lane)
      before[lane] = line_.time(std::clamp<Index>(first_ + lane * count - 1, 0, last));
    for (Index i = 0; i < count; before = times[i++])
      gaps[i] = lesser(times[i] - before, std::numeric_limits<double>::max());
    for (Index k = 0; k < decays(); ++k) {
      with_order(decays_[k].order, [&]<int P>() KERNRIDGE_INLINE_LAMBDA {
        const L rate = decays_[k].rate;
        Step<L>* steps = steps_.data() + k;
        for (Index i = 0; i < count; ++i) steps[i * decays()].template set<P>(gaps[i] * rate);
      });
    }
    if (!kIsSingle) set_loadings();
  }

  // Rows that `values` does not have get `absent`.
  void gather(ConstView values, Index column, double absent, L* to) const {
    const double* from = values.data() + column * values.colStride();
    const Index rows = values.rows(), stride = values.rowStride();
    if (line_.keeps_order() && rows == line_.size())
      return fill(to, absent, [=](Index row) { return from[row * stride]; });
    fill(to, absent, [&](Index position) {
      const Index row = line_.row(position);
      return row < rows ? from[row * stride] : absent;
    });
  }

  // `values` holds the rows from `first_row` on.
  void scatter(const L* from, View values, Index column, Index first_row = 0) const {
    double* to = values.data() + column * values.colStride();
    const Index rows = values.rows(), stride = values.rowStride();
    for (Index lane = 0; lane < L::kCount; ++lane) {
      const Index first = first_ + lane * length(),
                  count = std::min(length(), line_.size() - first);
      for (Index i = 0; i < count; ++i) {
        const Index row = line_.row(first + i) - first_row;
        if (row >= 0 && row < rows) to[row * stride] = from[i][lane];
      }
    }
  }

  // Calls work.operator()<its order>(k, its first state) for each component k.
  template <class Work>
  KERNRIDGE_INLINE void each_component(const Work& work) const {
    if constexpr (kIsSingle) {
      work.template operator()<Order>(0, 0);
    } else {
      for (Index k = 0; const Component& each : model_.components) {
        with_order(each.decay.order, [&]<int P>() KERNRIDGE_INLINE_LAMBDA {
          work.template operator()<P>(k, each.first_state);
        });
        ++k;
      }
    }
  }

  KERNRIDGE_INLINE const Step<L>& step(Index i, Index k) const {
    return steps_.data()[kIsSingle ? i : i * decays() + decay_of_[k]];
  }
  KERNRIDGE_INLINE L loading(Index i, Index k) const {
    return kIsSingle ? L(1.0) : loadings_.data()[i * components() + k];
  }
  const L& time(Index i) const { return times_.data()[i]; }

  // x ← A·x and x ← Aᵀ·x, for the step to row i.
  KERNRIDGE_INLINE void advance(Index i, L* x, Index stride = 1) const {
    each_component([&]<int P>(Index k, Index first) KERNRIDGE_INLINE_LAMBDA {
      step(i, k).template move<P>(x + first * stride, stride);
    });
  }
  KERNRIDGE_INLINE void retreat(Index i, L* x, Index stride = 1) const {
    each_component([&]<int P>(Index k, Index first) KERNRIDGE_INLINE_LAMBDA {
      step(i, k).template move<P>(x + (first + P) * stride, -stride);
    });
  }

  // hᵀ·x and x += h·amount, where h reads the function at row i from the states.
  KERNRIDGE_INLINE L read(Index i, const L* x) const {
    if constexpr (kIsSingle) return x[Order];
    L sum = 0.0;
    for (Index k = 0; k < components(); ++k) sum += loading(i, k) * x[last_state(k)];
    return sum;
  }
  KERNRIDGE_INLINE void add(Index i, const L& amount, L* x, Index stride = 1) const {
    for (Index k = 0; k < components(); ++k) x[last_state(k) * stride] += loading(i, k) * amount;
  }
  KERNRIDGE_INLINE Index last_state(Index k) const {
    return kIsSingle ? Order : component(k).first_state + component(k).decay.order;
  }

  KERNRIDGE_INLINE L dot(const L* a, const L* b) const {
    L sum = a[0] * b[0];
    for (Index j = 1; j < states(); ++j) sum += a[j] * b[j];
    return sum;
  }

  template <class Work>
  static KERNRIDGE_INLINE void with_order([[maybe_unused]] int order, const Work& work) {
    if constexpr (kIsSingle) {
      work.template operator()<Order>();
    } else if (order == 0) {
      work.template operator()<0>();
    } else if (order == 1) {
      work.template operator()<1>();
    } else {
      work.template operator()<2>();
    }
  }

 private:
  Index decays() const { return kIsSingle ? 1 : std::ssize(decays_); }

  template <class Source>
  void fill(L* to, double past_the_end, const Source& at) const {
    const Index rows = length();
    for (Index lane = 0; lane < L::kCount; ++lane) {
      const Index first = first_ + lane * rows;
      const Index count = std::clamp<Index>(line_.size() - first, 0, rows);
      for (Index i = 0; i < count; ++i) to[i][lane] = at(first + i);
      for (Index i = count; i < rows; ++i) to[i][lane] = past_the_end;
    }
  }

  void set_loadings() {
    using enum Loading::Kind;
    for (Index i = 0; i < length(); ++i) {
      L turns = 0.0;
      double period = 0;
      for (Index k = 0; k < components(); ++k) {
        const Loading& of = component(k).loading;
        L& value = loadings_.data()[i * components() + k];
        if (of.period == 0) {
          value = of.kind == one ? L(1.0) : this->time(i);
          continue;
        }
        if (of.period != period) {
          period = of.period;
          // The remainder is exact, however many periods have passed.
          for (Index lane = 0; lane < L::kCount; ++lane)
            turns[lane] = std::remainder(this->time(i)[lane], period) / period;
        }
        value = cos_of_turns(of.harmonic * turns - (of.kind == sine ? 0.25 : 0.0));
      }
    }
  }

  const StateSpace& model_;
  const Timeline& line_;
  Cut cut_;
  Index first_ = 0;
  std::vector<Decay> decays_;
  std::vector<Index> decay_of_;
  Buffer<L> times_, gaps_, loadings_;
  Buffer<Step<L>> steps_;
};

}  // namespace kernridge::series
