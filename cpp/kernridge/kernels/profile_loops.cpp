#include "kernridge/kernels/profile_loops.hpp"

#include "kernridge/kernels/profiles.hpp"

namespace kernridge {
namespace {

using namespace profiles;

template <class Shape>
Shape with_parameters(const KernelParameters& parameters) {
  Shape profile;
  static_cast<KernelParameters&>(profile) = parameters;
  return profile;
}

// Calls work(first, length, inputs, argument) on runs, where argument(input) is the profile's.
template <class Shape, class Work>
KERNRIDGE_INLINE void with_arguments(const Shape& profile, const double* metric, Index count,
                                     const Work& work) {
  if constexpr (Shape::kTwoLoops) {
    constexpr Index kRun = 48 * kLanes;
    alignas(64) double arguments[kRun];
    for (Index first = 0; first < count; first += kRun) {
      const Index length = std::min(kRun, count - first);
      for (Index i = 0; i < length; i += kLanes)
        pstoreu(arguments + i, profile.argument(load(metric + first + i)));
      work(first, length, arguments, [](Packet argument) { return argument; });
    }
  } else {
    work(0, count, metric, [&](Packet m) { return profile.argument(m); });
  }
}

// Replaces each argument by the profile's value.
template <class Shape, int Chains>
KERNRIDGE_INLINE void evaluate(const Shape& profile, Packet (&x)[Chains],
                               const double* damped_by = nullptr, double damping = 0) {
  if constexpr (requires { &Shape::exponent; }) {
    Packet powers[Chains];
    KERNRIDGE_UNROLL
    for (int k = 0; k < Chains; ++k) powers[k] = profile.exponent(x[k]);
    if (damped_by) {
      KERNRIDGE_UNROLL
      for (int k = 0; k < Chains; ++k) {
        powers[k] = padd(powers[k], decay_exponent(damping, load(damped_by + k * kLanes)));
      }
    }
    exp2_in_step(powers);
    KERNRIDGE_UNROLL
    for (int k = 0; k < Chains; ++k) x[k] = profile.value(x[k], powers[k]);
  } else {
    KERNRIDGE_UNROLL
    for (int k = 0; k < Chains; ++k) x[k] = profile.value(x[k]);
  }
}

template <int Chains, class Shape, class Argument>
KERNRIDGE_INLINE void blend_packets(const Shape& profile, Argument argument, const Blend& blend,
                                    bool is_plain, const double* from, double* to, Index at) {
  Packet x[Chains];
  to += at;
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) x[k] = argument(load(from + k * kLanes));
  evaluate(profile, x, blend.damped_by ? blend.damped_by + at : nullptr, blend.damping);
  if (!is_plain) {
    KERNRIDGE_UNROLL
    for (int k = 0; k < Chains; ++k) x[k] = pmadd(x[k], splat(blend.factor), splat(blend.offset));
    if (blend.mode == Blend::add) {
      KERNRIDGE_UNROLL
      for (int k = 0; k < Chains; ++k) x[k] = padd(x[k], load(to + k * kLanes));
    } else if (blend.mode == Blend::multiply) {
      KERNRIDGE_UNROLL
      for (int k = 0; k < Chains; ++k) x[k] = pmul(x[k], load(to + k * kLanes));
    }
  }
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) pstoreu(to + k * kLanes, x[k]);
}

template <class Shape>
void apply(const KernelParameters& parameters, const Blend& given, const double* metric, double* to,
           Index count) {
  with_arguments(with_parameters<Shape>(parameters), metric, count,
                 [&](Index first, Index length, const double* from, auto argument) {
                   // Copies, which no store can be suspected of changing.
                   const Shape profile = with_parameters<Shape>(parameters);
                   const Blend blend = given;
                   const bool is_plain = blend.is_plain();
                   // Independent chains hide the latency of the polynomials.
                   constexpr int kChains = 6;
                   Index i = 0;
                   for (; i + kChains * kLanes <= length; i += kChains * kLanes) {
                     blend_packets<kChains>(profile, argument, blend, is_plain, from + i, to,
                                            first + i);
                   }
                   for (; i < length; i += kLanes)
                     blend_packets<1>(profile, argument, blend, is_plain, from + i, to, first + i);
                 });
}

template <class Shape>
void linearise(const KernelParameters& parameters, const double* metric, double* value,
               double* slope, Index count) {
  with_arguments(with_parameters<Shape>(parameters), metric, count,
                 [=](Index first, Index length, const double* from, auto argument) {
                   const Shape profile = with_parameters<Shape>(parameters);
                   double *const values = value + first, *const slopes = slope + first;
                   for (Index i = 0; i < length; i += kLanes) {
                     Packet x[] = {argument(load(from + i))};
                     const Packet derivative = profile.slope(x[0]);
                     evaluate(profile, x);
                     pstoreu(values + i, x[0]);
                     pstoreu(slopes + i, derivative);
                   }
                 });
}

template <class Shape>
void extra_slope(const KernelParameters& parameters, const double* metric, double* slope,
                 Index count) {
  const Shape profile = with_parameters<Shape>(parameters);
  for (Index i = 0; i < count; i += kLanes) {
    pstoreu(slope + i, profile.extra_slope(profile.argument(load(metric + i))));
  }
}

template <class Shape>
constexpr ProfileLoops loops() {
  ProfileLoops found{apply<Shape>, linearise<Shape>, nullptr, Shape::kGammaPower,
                     requires { &Shape::exponent; }};
  if constexpr (requires { &Shape::extra_slope; }) found.extra_slope = extra_slope<Shape>;
  return found;
}

// In the order of Operation.
constexpr ProfileLoops kLoops[] = {
    loops<Identity>(), loops<Negation>(), loops<Exponential>(),       loops<Matern12>(),
    loops<Matern32>(), loops<Matern52>(), loops<RationalQuadratic>(), loops<Polynomial>(),
    loops<Sigmoid>(),  loops<Wave>(),     loops<SquareRoot>()};
static_assert(std::size(kLoops) == std::size_t(Operation::constant));

}  // namespace

const ProfileLoops& profile_loops(Operation profile) { return kLoops[int(profile)]; }

}  // namespace kernridge
