#pragma once

#include <Eigen/Core>
#include <limits>

namespace kernridge {

using Index = Eigen::Index;
static_assert(sizeof(Index) == 8, "kernridge needs a 64-bit platform");

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;

// Windows on memory that someone else owns, in any layout. Unlike Eigen::Ref, they never copy.
using AnyStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
using View = Eigen::Map<Matrix, Eigen::Unaligned, AnyStride>;
using ConstView = Eigen::Map<const Matrix, Eigen::Unaligned, AnyStride>;

template <class Dense>
ConstView view(const Dense& m) {
  return {m.data(), m.rows(), m.cols(), AnyStride(m.colStride(), m.rowStride())};
}

template <class Dense>
View writable(Dense&& m) {
  return {m.data(), m.rows(), m.cols(), AnyStride(m.colStride(), m.rowStride())};
}

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

}  // namespace kernridge
