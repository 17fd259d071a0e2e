// The ways to fill a block with the values of one metric.
#pragma once

#include <memory>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/kernels/packing.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge {

// The columns that one metric reads of some points.
class MetricColumns {
 public:
  MetricColumns(const Metric& metric, const Points& points)
      : points_(points), first_(metric.first), width_(metric.width(points.dimension)) {}

  const Points& points() const { return points_; }
  Index width() const { return width_; }
  // Says which points will be read next. If they are bytes, only those are then widened.
  void focus(Index first, Index count);
  const double* row(Index i) const {
    const bool is_in_focus = i >= focus_first_ && i < focus_end_;
    return is_in_focus ? &in_focus_[points_.start(i - focus_first_)] : points_.row(i) + first_;
  }
  // Of a sparse point, the values that it stores.
  Eigen::Map<const Vector> operator[](Index i) const {
    return {row(i), points_.is_sparse() ? points_.stored(i) : width_};
  }

 private:
  Points points_;
  Index first_, width_, focus_first_ = 0, focus_end_ = 0;
  std::vector<double> in_focus_;
};

// 1/‖x‖ without overflow, and zero at the origin.
double inverse_norm(Eigen::Map<const Vector> x);

// Each column's median over a few points. One far outlier would drag a mean along with it.
Eigen::ArrayXd robust_centre(MetricColumns columns);

// From x·z and x·x + z·z.
template <class P>
KERNRIDGE_INLINE P tanimoto_of(P dot, P sizes) {
  using namespace simd;
  return pselect(pcmp_eq(sizes, pset1<P>(0.0)), pset1<P>(1.0), pdiv(dot, psub(sizes, dot)));
}

class MetricBlock {
 public:
  MetricBlock(const Metric& metric, const Points& rows, const Points& cols)
      : metric_(metric), rows_(metric, rows), cols_(metric, cols) {}
  virtual ~MetricBlock() = default;

  virtual void load_rows(Index first, Index count) = 0;
  virtual void fill(Index first_col, Panels<double> out) = 0;

 protected:
  const Metric& metric_;
  MetricColumns rows_, cols_;
};

// The best of the ways below, and of integer_block, for each of the kernel's metrics. With
// `grouped` they are those that its program reads, and the others are null.
std::vector<std::unique_ptr<MetricBlock>> metric_blocks(const Kernel& kernel, const Points& rows,
                                                        const Points& cols,
                                                        const GroupedKernel* grouped = nullptr);

// Up to here direct differences are as fast as the expansion.
inline constexpr Index kMostDirectFeatures = 16;

// A distance found as s - (something), where s is the size of the two points, is kept only above
// this share of s. Below it too many digits have cancelled, and the pair is computed again.
inline constexpr double kTrustedShare = 1.0 / 16;

// Sums the term over features as written. Always accurate. For a squared distance with scales,
// points within `reach` of the centre, in scaled units, are scaled before they are subtracted.
std::unique_ptr<MetricBlock> direct_block(const Metric&, const Points& rows, const Points& cols,
                                          double reach = 0);
// Squared distances as ‖x‖² + ‖z‖² - 2x·z about a centre, which is faster with many features.
// Where s is below `harmless_size`, the digits that cancel do not reach the kernel's value.
std::unique_ptr<MetricBlock> expanded_block(const Metric&, const Points& rows, const Points& cols,
                                            double harmless_size);
std::unique_ptr<MetricBlock> sparse_block(const Metric&, const Points& rows, const Points& cols);
std::unique_ptr<MetricBlock> column_terms_block(const ColumnTerms&, const Points& rows,
                                                const Points& cols);

}  // namespace kernridge
