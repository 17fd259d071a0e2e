#include "kernridge/kernels/kernel.hpp"

#include <algorithm>

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels/profiles.hpp"

namespace kernridge {
namespace {

using namespace profiles;

template <class Shape, bool Slope>
void transform(const KernelParameters& p, double* values, Index count) {
  Shape profile;
  static_cast<Profile&>(profile) = {p.gamma, p.degree, p.coef0, p.shape};
  const auto map = [&](Packet x) { return Slope ? profile.slope(x) : profile.value(x); };
  // Four independent chains hide the latency of the polynomials.
  constexpr int kChains = 4;
  Index i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    Packet x[kChains];
    KERNRIDGE_UNROLL
    for (int k = 0; k < kChains; ++k) x[k] = map(load(values + i + k * kLanes));
    KERNRIDGE_UNROLL
    for (int k = 0; k < kChains; ++k) pstoreu(values + i + k * kLanes, x[k]);
  }
  for (; i < count; i += kLanes) pstoreu(values + i, map(load(values + i)));
}

template <class Shape>
constexpr KernelFamily family(std::string_view name, Metric metric) {
  return {name, metric, transform<Shape, false>, transform<Shape, true>, Shape::is_definite};
}

constexpr KernelFamily kFamilies[] = {
    family<Identity>("linear", Metric::dot),
    family<Polynomial>("poly", Metric::dot),
    family<Sigmoid>("sigmoid", Metric::dot),
    family<Identity>("cosine", Metric::cosine),
    family<Exponential>("chi2", Metric::chi2),
    family<Negation>("additive_chi2", Metric::chi2),
    family<Exponential>("rbf", Metric::squared_distance),
    family<Exponential>("laplacian", Metric::manhattan),
    family<Matern12>("matern12", Metric::squared_distance),
    family<Matern32>("matern32", Metric::squared_distance),
    family<Matern52>("matern52", Metric::squared_distance),
    family<RationalQuadratic>("rational_quadratic", Metric::squared_distance),
    family<Unknown>("precomputed", Metric::precomputed),
    // A random Fourier feature: one point is a frequency, in turns, and the other is data.
    family<Wave>("fourier", Metric::dot),
    // Plain distances, for the rules that choose a length scale.
    family<SquareRoot>("euclidean", Metric::squared_distance),
    family<Unknown>("manhattan", Metric::manhattan),
};

}  // namespace

Kernel::Kernel(std::string_view name, KernelParameters parameters)
    : family_(std::ranges::find(kFamilies, name, &KernelFamily::name)),
      parameters_(std::move(parameters)) {
  if (family_ == std::end(kFamilies)) {
    throw std::invalid_argument("unknown kernel '" + std::string(name) + "'");
  }
}

double Kernel::flops_per_entry(const Points& points) const {
  constexpr double kProfile = 30;
  if (metric() == Metric::precomputed) return kProfile;
  const double stored =
      double(points.start(points.count)) / double(std::max<Index>(points.count, 1));
  if (points.is_sparse()) return 4 * kProfile + 100 * stored * stored / double(points.dimension);
  const double per_feature = metric() == Metric::chi2        ? 24
                             : metric() == Metric::manhattan ? 6
                                                             : 2.5;
  return kProfile + per_feature * stored;
}

void Kernel::check(const Points& rows, const Points& cols) const {
  require(rows.is_sparse() == cols.is_sparse(), "points must be both sparse or both dense");
  if (metric() == Metric::precomputed) {
    require(!rows.is_sparse() && rows.dimension == cols.count,
            "a precomputed kernel must be dense, with one column for each training point");
    return;
  }
  require(rows.dimension == cols.dimension, "points must have the same number of features");
  if (!scales()) return;
  require(metric() == Metric::squared_distance || metric() == Metric::manhattan,
          "this kernel takes no feature scales");
  require(std::ssize(parameters_.feature_scales) == rows.dimension,
          "there must be one scale for each feature");
}

}  // namespace kernridge
