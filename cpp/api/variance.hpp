#pragma once

#include "kernridge/exact/ridge_system.hpp"

namespace kernridge::detail {

// The posterior variance of a Gaussian process of amplitude one: k(x, x) - ‖L⁻¹k‖², where A = L·Lᵀ
// (Rasmussen and Williams, algorithm 2.1). An intercept with a flat prior adds
// (1 - 1ᵀA⁻¹k)² / 1ᵀA⁻¹1 (their section 2.7).
class PosteriorVariance {
 public:
  // Factors the system, which must outlive it.
  PosteriorVariance(const RidgeSystem& system, bool has_intercept, double memory_limit);

  Vector at(const Points& x) const;

 private:
  const RidgeSystem& system_;
  LowerMatrix<double> factor_;
  Vector whitened_ones_;  // empty without an intercept
};

}  // namespace kernridge::detail
