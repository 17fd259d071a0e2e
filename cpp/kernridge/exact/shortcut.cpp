#include "kernridge/exact/shortcut.hpp"

#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/single_kernel.hpp"

namespace kernridge {
namespace {

template <class Multiplier, class... Arguments>
LinearMap product_with(const RidgeSystem& system, const Arguments&... arguments) {
  const auto multiplier = std::make_shared<const Multiplier>(arguments...);
  return [multiplier, &system](const Matrix& v) {
    Matrix product = multiplier->times(view(v));
    product += system.ridge.asDiagonal() * v;
    return product;
  };
}

}  // namespace

SystemProduct product_by(Shortcut shortcut, const RidgeSystem& system, double rough_error) {
  const LinearMap plain = [&system](const Matrix& v) { return system.apply(v); };
  switch (shortcut) {
    case Shortcut::single:
      return {plain, product_with<SingleKernel>(system, system.kernel, system.points), rough_error};
    case Shortcut::kept:
      return {product_with<StoredKernel<double>>(system, system.kernel, system.points)};
    case Shortcut::kept_single:
      return {plain, product_with<StoredKernel<float>>(system, system.kernel, system.points),
              rough_error};
    case Shortcut::kept_twice: {
      const RidgeSystem keeper = system.with_kept_kernel();
      const Vector diagonal = kernel_diagonal(system.kernel, system.points);
      return {[keeper](const Matrix& v) { return keeper.apply(v); },
              product_with<StoredKernel<float>>(system, *keeper.kept, diagonal), rough_error};
    }
    default:
      return {plain};
  }
}

}  // namespace kernridge
