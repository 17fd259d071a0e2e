// A kernel on one column as a linear state-space model (Hartikainen and Särkkä, "Kalman filtering
// and smoothing solutions to temporal Gaussian process regression models", 2010).
//
// The function is a sum of independent components, each times a known loading of the time. A
// component of order p is white noise passed through p + 1 equal first-order filters in a row:
// x₀' = -x₀ + noise, and xᵢ' = -xᵢ + xᵢ₋₁, in units of 1/rate. Its last state has the Matérn
// covariance of smoothness p + 1/2. In these coordinates all that a step needs is a sum of positive
// terms, so nothing cancels between close times. A cycle is a Fourier series whose waves are
// loadings, so no phase is accumulated.
#pragma once

#include <optional>
#include <vector>

#include "kernridge/kernels/derivatives.hpp"

namespace kernridge::series {

inline constexpr int kHighestOrder = 2;
inline constexpr Index kNoNode = -1;

struct Decay {
  int order = 0;
  double rate = 0;  // zero for a component that never changes
  Index node = kNoNode;
};

struct Loading {
  enum class Kind { one, time, cosine, sine } kind = Kind::one;
  double period = 0, harmonic = 0;
  Index node = kNoNode;
  double by_log_gamma = 0;  // the derivative of the component's log variance in that node's
};

struct Component {
  double variance = 1;
  Decay decay = {};
  Loading loading = {};
  std::vector<Index> constants = {};  // the nodes that multiply its variance
  Index first_state = 0;
};

// Derivatives of one number. Each vector has an entry for each component.
struct Slopes {
  Vector by_log_variance, by_log_rate, by_log_period;
  double by_log_ridge = 0;
};

struct StateSpace {
  // Nothing unless the kernel reads one dense column, and is a sum of products, each of at most one
  // Matérn kernel and one cycle or linear kernel.
  static std::optional<StateSpace> of(const Kernel& kernel, const Points& points);

  // For the kernel that it was made of.
  Derivatives derivatives(const Kernel& kernel, const Slopes& slopes) const;

  // Whether it is one Matérn kernel alone.
  bool is_single() const {
    return components.size() == 1 && components[0].loading.kind == Loading::Kind::one;
  }

  std::vector<Component> components;
  Index column = 0, states = 0;
};

// Of states i and j, in a component of this order whose last state has variance one.
constexpr double stationary_covariance(int order, int i, int j) {
  // C(i + j, i) / 2^(i + j).
  constexpr double kShares[3][3] = {{1, 0.5, 0.25}, {0.5, 0.5, 0.375}, {0.25, 0.375, 0.375}};
  return kShares[i][j] / kShares[order][order];
}

}  // namespace kernridge::series
