#include "kernridge/exact/steering_inverse.hpp"

#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/inverse.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

// Rounding changes a row's entries by about ε·Aᵢᵢ, which matters beside 1/(A⁻¹)ᵢᵢ, the variance
// that the other rows leave unexplained. This is the largest ratio of the two that still steers
// well.
constexpr double kMostSingleRounding = 2e-4;

template <class T>
std::optional<SteeringInverse> inverse_in(const RidgeSystem& system, View columns) {
  constexpr bool kIsSingle = std::is_same_v<T, float>;
  LowerMatrix<T> a = system.build<T>();
  Vector least_variance(a.size());
  for (Index i = 0; i < a.size(); ++i) {
    least_variance[i] =
        kIsSingle * std::numeric_limits<T>::epsilon() * a(i, i) / kMostSingleRounding;
  }
  // A squared pivot is at least that variance, so a hopeless factor is given up early.
  if (!factor_in_place(a, a.size() > 0 ? least_variance.minCoeff() : 0)) return std::nullopt;
  const double volume = log_determinant(a);
  solve_in_place(a, columns);
  invert_in_place(a);
  for (Index i = 0; i < a.size(); ++i) {
    if (!(a(i, i) * least_variance[i] < 1)) return std::nullopt;
  }
  return SteeringInverse{volume, SymmetricMatrix(std::move(a))};
}

}  // namespace

std::optional<SteeringInverse> steering_inverse(const RidgeSystem& system, View columns,
                                                bool single) {
  return single ? inverse_in<float>(system, columns) : inverse_in<double>(system, columns);
}

}  // namespace kernridge
