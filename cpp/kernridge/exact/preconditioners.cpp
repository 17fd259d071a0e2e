#include "kernridge/exact/preconditioners.hpp"

#include <cmath>

#include "kernridge/exact/cost_model.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/triangular.hpp"
#include "kernridge/low_rank/thin_factor.hpp"

namespace kernridge {

std::optional<LinearMap> single_precision_preconditioner(const RidgeSystem& system, bool insist) {
  // A unit diagonal puts every kernel and weight within float32's range.
  const Vector diagonal = kernel_diagonal(system.kernel, system.points) + system.ridge;
  const Vector scaling = (diagonal.array() > 0).select(diagonal.array().rsqrt(), 1);
  const double noise = single_precision_noise(system.size());
  for (double shift = 0; shift < 1; shift = std::max(noise, 10 * shift)) {
    auto factor = std::make_shared<LowerMatrix<float>>(system.build<float>(scaling));
    for (Index i = 0; i < system.size(); ++i) (*factor)(i, i) += float(shift);
    if (factor_in_place(*factor, shift == 0 ? noise / 2 : 0)) {
      return [factor, scaling](const Matrix& r) {
        Matrix z = scaling.asDiagonal() * r;
        Vector size = z.cwiseAbs().colwise().maxCoeff();
        size = (size.array() > 0).select(size, 1);
        z.array().rowwise() /= size.array().transpose();
        solve_in_place(*factor, writable(z));
        return Matrix(scaling.asDiagonal() * z * size.asDiagonal());
      };
    }
    if (!insist) break;
  }
  return std::nullopt;
}

Vector safe_ridge(const RidgeSystem& system) {
  const double trace = kernel_diagonal(system.kernel, system.points).sum();
  return system.ridge.cwiseMax(trace > 0 ? 16 * kEpsilon * trace : 0).cwiseMax(1e-300);
}

PivotedCholesky low_rank_factor(const Kernel& kernel, const Points& points, const Vector& ridge) {
  constexpr std::uint64_t kSeed = 0;
  // Less than this share of a point's own variance is the rounding of the earlier pivots.
  constexpr double kSmallestPivot = 1e3 * kEpsilon;
  return {kernel, points, ridge.cwiseInverse(), kSmallestPivot, kSeed};
}

std::optional<LinearMap> low_rank_preconditioner(const thin::Factor& f, const Vector& ridge) {
  const Vector inverse = ridge.cwiseInverse();
  if (thin::rank_of(f) == 0)
    return [inverse](const Matrix& r) { return Matrix(inverse.asDiagonal() * r); };
  auto core = std::make_shared<LowerMatrix<double>>(thin::gram(f, inverse.cwiseSqrt(), 1));
  if (!factor_in_place(*core)) return std::nullopt;
  return [&f, core, inverse](const Matrix& r) {
    Matrix w = thin::transposed_times(f, inverse.asDiagonal() * r), z = r;
    solve_in_place(*core, writable(w));
    thin::subtract_product(f, w, z);
    return Matrix(inverse.asDiagonal() * z);
  };
}

}  // namespace kernridge
