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

template <int Chains, class Shape>
KERNRIDGE_INLINE void apply_to_packets(const Shape& profile, const Blend& blend, bool is_plain,
                                       const double* from, double* to) {
  Packet x[Chains];
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) x[k] = profile.value(load(from + k * kLanes));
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
void apply(const KernelParameters& parameters, const Blend& given, const double* from, double* to,
           Index count) {
  const Shape profile = with_parameters<Shape>(parameters);
  const Blend blend = given;
  const bool is_plain = blend.is_plain();
  // Four independent chains hide the latency of the polynomials.
  constexpr int kChains = 4;
  Index i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    apply_to_packets<kChains>(profile, blend, is_plain, from + i, to + i);
  }
  for (; i < count; i += kLanes) apply_to_packets<1>(profile, blend, is_plain, from + i, to + i);
}

template <class Shape>
void linearise(const KernelParameters& parameters, const double* metric, double* value,
               double* slope, Index count) {
  const Shape profile = with_parameters<Shape>(parameters);
  for (Index i = 0; i < count; i += kLanes) {
    const Packet m = load(metric + i), k = profile.value(m), derivative = profile.slope(m);
    pstoreu(value + i, k);
    pstoreu(slope + i, derivative);
  }
}

template <class Shape>
double contract_extra(const KernelParameters& parameters, const double* metric,
                      const double* weight, Index count) {
  const Shape profile = with_parameters<Shape>(parameters);
  Packet sum = splat(0.0);
  for (Index i = 0; i < count; i += kLanes) {
    sum = pmadd(load(weight + i), profile.extra_slope(load(metric + i)), sum);
  }
  return predux(sum);
}

template <class Shape>
constexpr ProfileLoops loops() {
  ProfileLoops found{apply<Shape>, linearise<Shape>, nullptr, Shape::kGammaPower};
  if constexpr (requires { &Shape::extra_slope; }) found.contract_extra = contract_extra<Shape>;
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
