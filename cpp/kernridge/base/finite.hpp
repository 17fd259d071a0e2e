#pragma once

#include "kernridge/base/simd.hpp"

namespace kernridge {

inline bool all_finite(const double* values, Index count) {
  // Zero times anything finite is zero, and NaN otherwise.
  return (Eigen::Map<const Eigen::ArrayXd>(values, count) * 0.0).sum() == 0;
}

}  // namespace kernridge
