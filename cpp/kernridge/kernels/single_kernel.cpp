#include "kernridge/kernels/single_kernel.hpp"

#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/kernels/metric_block.hpp"
#include "kernridge/kernels/terms.hpp"
#include "kernridge/tiles/difference_tile.hpp"
#include "kernridge/tiles/triangle_product.hpp"

namespace kernridge {
namespace {

using namespace simd;
using Floats = PacketOf<float>;

// A block stays in the first cache level, and no register tile straddles two panels of points.
constexpr Index kSingleRows = 4 * kBlockUnit, kSingleCols = kBlockUnit / 2;
// Twice the lanes, and a shorter series.
constexpr double kShareOfDoubleCost = 0.42;

const Node& only_profile(const Kernel& kernel) {
  return kernel.nodes()[kernel.folded().branches()[0].node];
}

// Centred and scaled so that the kernel is 2⁻ᵐ, or for a Matérn kernel a polynomial times 2^-√m.
class UnitCoordinates {
 public:
  UnitCoordinates(const Kernel& kernel, const Points& points)
      : columns_(metric(kernel), points), centre_(robust_centre(columns_)) {
    const Node& profile = only_profile(kernel);
    double scale = profile.parameters.gamma * std::numbers::log2e;
    if (profile.operation == Operation::matern32) scale *= std::sqrt(3.0);
    if (profile.operation == Operation::matern52) scale *= std::sqrt(5.0);
    if (profile.operation == Operation::exponential &&
        metric(kernel).kind != MetricKind::manhattan) {
      scale = std::sqrt(scale);
    }
    scales_.setConstant(width(), scale);
    for (Index k = 0; const double own : metric(kernel).scales) scales_[k++] *= own;
  }

  static const Metric& metric(const Kernel& kernel) {
    return kernel.metrics()[only_profile(kernel).argument];
  }
  Index width() const { return columns_.width(); }
  double operator()(Index i, Index k) const {
    return (columns_.row(i)[k] - centre_[k]) * scales_[k];
  }

 private:
  MetricColumns columns_;
  Eigen::ArrayXd centre_, scales_;
};

template <class Term>
void fill_metric(Panels<float> points, Index row, Index col, Panels<float> out) {
  const auto add = [](auto sum, auto x, auto z, Index) { return Term{}.add(sum, x, z, nullptr); };
  const auto cols = Operand<float>::transpose_of(points);
  for_column_tiles<kDifferenceColumns>(out.cols, [&](Index j, auto columns) {
    const float* z = cols.at(0, col + j);
    for (Index p = 0; p < out.count(); ++p) {
      register_tile<columns()>(points.cols, points.at(row / points.kHeight + p), z, points.kHeight,
                               1, out.at(p, j), Update::assign, add);
    }
  });
}

template <Operation Profile, int Chains>
KERNRIDGE_INLINE void profile_in_step(float* values) {
  using Integers = PacketOf<int>;
  using Eigen::internal::preinterpret;
  // Chebyshev fit of 2⁻ʳ on |r| ≤ 1/2.
  static constexpr std::array kPower = {0.000154531629f,
                                        -0.00133908634f,
                                        0.00961808256f,
                                        -0.0555035711f,
                                        0.240226508f,
                                        -0.693147188f,
                                        1.0f};
  constexpr float kLn2 = std::numbers::ln2_v<float>;
  // Subtracting from this rounds to an integer, and leaves the biased exponent in the lowest bits.
  const Floats shift = splat(0x1.8p23f + 127);
  Floats rest[Chains], factor[Chains];
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) {
    Floats u = load(values + k * kLanesOf<float>);
    if constexpr (Profile != Operation::exponential) u = psqrt(u);
    u = pmin(u, splat(127.0f));
    const Floats shifted = psub(shift, u);
    rest[k] = psub(u, psub(shift, shifted));
    factor[k] = preinterpret<Floats>(
        Eigen::internal::plogical_shift_left<23>(preinterpret<Integers>(shifted)));
    if constexpr (Profile == Operation::matern32) {
      factor[k] = pmul(factor[k], pmadd(u, splat(kLn2), splat(1.0f)));
    } else if constexpr (Profile == Operation::matern52) {
      const Floats slope = pmadd(u, splat(kLn2 * kLn2 / 3), splat(kLn2));
      factor[k] = pmul(factor[k], pmadd(u, slope, splat(1.0f)));
    }
  }
  polynomial_in_step(rest, kPower);
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) pstoreu(values + k * kLanesOf<float>, pmul(rest[k], factor[k]));
}

template <class Term, Operation Profile>
void fill_single_block(Panels<float> points, Index row, Index col, Panels<float> out) {
  fill_metric<Term>(points, row, col, out);
  for_column_tiles<2>(out.count() * out.cols, [&](Index column, auto columns) {
    profile_in_step<Profile, columns() * kTilePackets>(out.data + column * out.kHeight);
  });
}

using FillSingleBlock = void (*)(Panels<float>, Index, Index, Panels<float>);

// Null for a kernel that has none.
FillSingleBlock single_filler(const Kernel& kernel) {
  using enum Operation;
  using Squares = terms::SquaredDifference<false>;
  if (kernel.folded().branches().size() != 1) return nullptr;
  const Operation profile = only_profile(kernel).operation;
  const MetricKind kind = UnitCoordinates::metric(kernel).kind;
  if (kind == MetricKind::manhattan && profile == exponential) {
    return fill_single_block<terms::AbsoluteDifference<false>, exponential>;
  }
  if (kind != MetricKind::squared_distance) return nullptr;
  switch (profile) {
    case exponential:
      return fill_single_block<Squares, exponential>;
    case matern12:
      return fill_single_block<Squares, matern12>;
    case matern32:
      return fill_single_block<Squares, matern32>;
    case matern52:
      return fill_single_block<Squares, matern52>;
    default:
      return nullptr;
  }
}

}  // namespace

bool SingleKernel::serves(const Kernel& kernel, const Points& points) {
  return !points.is_sparse() && !points.values.are_bytes() && single_filler(kernel) != nullptr &&
         !packed_columns(UnitCoordinates::metric(kernel), points);
}

double SingleKernel::radius(const Kernel& kernel, const Points& points) {
  const UnitCoordinates unit(kernel, points);
  double sum = 0;
  for (Index i = 0; i < points.count; ++i) {
    for (Index k = 0; k < unit.width(); ++k) sum += unit(i, k) * unit(i, k);
  }
  return std::sqrt(sum / double(points.count));
}

double SingleKernel::product_flops(const Kernel& kernel, const Points& points, Index columns) {
  // Differences take twice the operations of the dot products that wide points get in float64.
  const double width = double(UnitCoordinates::metric(kernel).width(points.dimension));
  const double differences = 0.5 * std::max(0.0, width - kMostDirectFeatures);
  return kShareOfDoubleCost * symmetric_product_flops(kernel, points, columns) +
         differences * double(points.count) * double(points.count);
}

double SingleKernel::bytes(const Points& points) {
  return 4 * double(round_up(points.count, kBlockUnit)) * double(points.dimension);
}

SingleKernel::SingleKernel(const Kernel& kernel, const Points& points)
    : kernel_(kernel), points_(points) {
  const UnitCoordinates unit(kernel, points);
  scaled_ = Panels<float>::in(storage_, points.count, unit.width());
  scaled_.assign(unit);
}

Matrix SingleKernel::times(ConstView v) const {
  const FillSingleBlock fill = single_filler(kernel_);
  PerWorker<Buffer<float>> buffers;
  const BlockSource<float> source = [&](Index row, Index rows, Index col, Index cols) {
    const auto block = Panels<float>::in(buffers.get(), rows, cols);
    fill(scaled_, row, col, block);
    return block;
  };
  Matrix product = triangle_product(source, kSingleRows, kSingleCols, v,
                                    product_flops(kernel_, points_, v.cols()));
  const Branch& branch = kernel_.folded().branches()[0];
  for (Index t = 0; t < v.cols(); ++t) {
    product.col(t) = branch.factor * product.col(t).array() + branch.offset * v.col(t).sum();
  }
  return product;
}

}  // namespace kernridge
