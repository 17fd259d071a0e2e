// The ways to fill a block with metric values. BlockBuilder picks one.
#pragma once

#include <memory>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge {

class MetricBlock {
 public:
  MetricBlock(const Kernel& kernel, const Points& rows, const Points& cols)
      : kernel_(kernel), rows_(rows), cols_(cols) {}
  virtual ~MetricBlock() = default;

  virtual void load_rows(Index first, Index count) = 0;
  virtual void fill(Index first_col, Panels<double> out) = 0;

 protected:
  const Kernel& kernel_;
  Points rows_, cols_;
};

// A distance found as s - (something), where s is the size of the two points, is kept only above
// this share of s. Below it too many digits have cancelled, and the pair is computed again.
inline constexpr double kTrustedShare = 1.0 / 16;

// Sums the term over features as written. Always accurate.
std::unique_ptr<MetricBlock> direct_block(const Kernel&, const Points& rows, const Points& cols);
// Squared distances as ‖x‖² + ‖z‖² - 2x·z about a centre, which is faster with many features.
std::unique_ptr<MetricBlock> expanded_block(const Kernel&, const Points& rows, const Points& cols);
std::unique_ptr<MetricBlock> sparse_block(const Kernel&, const Points& rows, const Points& cols);

// 1/‖x‖ of point i without overflow, and zero at the origin.
inline double inverse_norm(const Points& points, Index i) {
  const Eigen::Map<const Vector> x(points.row(i), points.stored(i));
  double norm = x.norm();
  if (!(norm > 1e-140 && norm < 1e140)) norm = x.stableNorm();
  return norm > 0 ? 1 / norm : 0;
}

}  // namespace kernridge
