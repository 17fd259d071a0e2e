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

#ifdef EIGEN_VECTORIZE_AVX512

// 2^(k/32), by its series.
constexpr std::array<float, 32> kRootsOfTwo = [] {
  std::array<float, 32> roots{};
  for (int k = 0; k < 32; ++k) {
    double sum = 1;
    for (int power = 16; power > 0; --power) sum = 1 + sum * std::numbers::ln2 * k / 32 / power;
    roots[k] = float(sum);
  }
  return roots;
}();

// u ← 2⁻ᵘ for u ≥ 0, as exp2_nonpositive does it: a table times a polynomial in the rest.
template <int Chains>
KERNRIDGE_INLINE void halve_in_step(Floats (&u)[Chains]) {
  KERNRIDGE_UNROLL
  for (Floats& own : u) {
    const Floats shifted = psub(splat(0x1.8p18f), own);
    const Floats r = _mm512_reduce_ps(own, 5 << 4 | _MM_FROUND_NO_EXC);
    const Floats base = _mm512_permutex2var_ps(load(&kRootsOfTwo[0]), _mm512_castps_si512(shifted),
                                               load(&kRootsOfTwo[16]));
    // Chebyshev fit of 2⁻ʳ on |r| ≤ 1/64.
    const Floats rest = pmadd(pmadd(r, splat(0.2402285f), splat(-0.6931573f)), r, splat(1.0f));
    own = _mm512_scalef_ps(pmul(base, rest), psub(r, own));
  }
}

#else

// u ← 2⁻ᵘ for u ≥ 0: a power of two times a polynomial in the rest.
template <int Chains>
KERNRIDGE_INLINE void halve_in_step(Floats (&u)[Chains]) {
  using Eigen::internal::preinterpret;
  // Chebyshev fit of 2⁻ʳ on |r| ≤ 1/2.
  static constexpr std::array kPower = {0.000154531629f,
                                        -0.00133908634f,
                                        0.00961808256f,
                                        -0.0555035711f,
                                        0.240226508f,
                                        -0.693147188f,
                                        1.0f};
  // Subtracting from this rounds to an integer, and leaves the biased exponent in the lowest bits.
  const Floats shift = splat(0x1.8p23f + 127);
  Floats whole[Chains];
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) {
    const Floats limited = pmin(u[k], splat(127.0f)), shifted = psub(shift, limited);
    u[k] = psub(limited, psub(shift, shifted));
    whole[k] = preinterpret<Floats>(
        Eigen::internal::plogical_shift_left<23>(preinterpret<PacketOf<int>>(shifted)));
  }
  polynomial_in_step(u, kPower);
  KERNRIDGE_UNROLL
  for (int k = 0; k < Chains; ++k) u[k] = pmul(u[k], whole[k]);
}

#endif

// The kernel on a register tile. Each of its columns is a panel's height of packets in `k`.
template <class Term, Operation Profile, int Columns>
KERNRIDGE_INLINE void single_tile(Panels<float> points, Index row, Index col,
                                  Floats (&k)[Columns * kTilePackets]) {
  constexpr int kCount = Columns * kTilePackets;
  const auto add = [](auto sum, auto x, auto z, Index) { return Term{}.add(sum, x, z, nullptr); };
  alignas(64) float metric[kCount * kLanesOf<float>];  // which compilers keep in registers
  register_tile<Columns>(points.cols, &points(row, 0), &points(col, 0), points.kHeight, 1, metric,
                         Update::assign, add);
  constexpr float kLn2 = std::numbers::ln2_v<float>;
  Floats factor[kCount];
  KERNRIDGE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    k[i] = load(metric + i * kLanesOf<float>);
    if constexpr (Profile != Operation::exponential) k[i] = pmin(psqrt(k[i]), splat(127.0f));
    const Floats slope = Profile == Operation::matern52
                             ? pmadd(k[i], splat(kLn2 * kLn2 / 3), splat(kLn2))
                             : splat(kLn2);
    factor[i] = pmadd(k[i], slope, splat(1.0f));
  }
  halve_in_step(k);
  if constexpr (Profile == Operation::matern32 || Profile == Operation::matern52) {
    KERNRIDGE_UNROLL
    for (int i = 0; i < kCount; ++i) k[i] = pmul(k[i], factor[i]);
  }
}

template <class Term, Operation Profile>
void fill_single_block(Panels<float> points, Index row, Index col, Panels<float> out) {
  for_column_tiles<kDifferenceColumns>(out.cols, [&](Index j, auto columns) {
    constexpr int kColumns = decltype(columns)::value;
    for (Index p = 0; p < out.count(); ++p) {
      Floats k[kColumns * kTilePackets];
      single_tile<Term, Profile, kColumns>(points, row + p * points.kHeight, col + j, k);
      KERNRIDGE_UNROLL
      for (int i = 0; i < kColumns * kTilePackets; ++i) {
        pstoreu(out.at(p, j) + i * kLanesOf<float>, k[i]);
      }
    }
  });
}

// A BlockProduct.
template <class Term, Operation Profile>
void multiply_single_block(Panels<float> points, Index row, Index rows, Index col, Index cols,
                           const float* v, float* sums, float* mirrored) {
  for_column_tiles<kDifferenceColumns>(cols, [&](Index first, auto columns) {
    constexpr int kColumns = decltype(columns)::value;
    Floats across[kColumns];
    KERNRIDGE_UNROLL
    for (Floats& sum : across) sum = splat(0.0f);
    for (Index top = 0; top < rows; top += points.kHeight) {
      Floats k[kColumns * kTilePackets];
      single_tile<Term, Profile, kColumns>(points, row + top, col + first, k);
      KERNRIDGE_UNROLL
      for (int i = 0; i < kTilePackets; ++i) {
        const Index at = top + i * kLanesOf<float>;
        const Floats own = load(v + row + at);
        Floats down = load(sums + at);
        KERNRIDGE_UNROLL
        for (int j = 0; j < kColumns; ++j) {
          down = pmadd(k[j * kTilePackets + i], splat(v[col + first + j]), down);
          across[j] = pmadd(k[j * kTilePackets + i], own, across[j]);
        }
        pstoreu(sums + at, down);
      }
    }
    if (!mirrored) return;
    KERNRIDGE_UNROLL
    for (int j = 0; j < kColumns; ++j) mirrored[first + j] += predux(across[j]);
  });
}

struct SingleLoops {
  decltype(&fill_single_block<terms::Product, Operation::exponential>) fill;
  decltype(&multiply_single_block<terms::Product, Operation::exponential>) multiply;
};

template <class Term, Operation Profile>
constexpr SingleLoops kSingleLoops{fill_single_block<Term, Profile>,
                                   multiply_single_block<Term, Profile>};

// Null for a kernel that has none.
const SingleLoops* single_loops(const Kernel& kernel) {
  using enum Operation;
  using Squares = terms::SquaredDifference<false>;
  if (kernel.folded().branches().size() != 1) return nullptr;
  const Operation profile = only_profile(kernel).operation;
  const MetricKind kind = UnitCoordinates::metric(kernel).kind;
  if (kind == MetricKind::manhattan && profile == exponential) {
    return &kSingleLoops<terms::AbsoluteDifference<false>, exponential>;
  }
  if (kind != MetricKind::squared_distance) return nullptr;
  switch (profile) {
    case exponential:
      return &kSingleLoops<Squares, exponential>;
    case matern12:
      return &kSingleLoops<Squares, matern12>;
    case matern32:
      return &kSingleLoops<Squares, matern32>;
    case matern52:
      return &kSingleLoops<Squares, matern52>;
    default:
      return nullptr;
  }
}

}  // namespace

bool SingleKernel::serves(const Kernel& kernel, const Points& points) {
  return !points.is_sparse() && !points.values.are_bytes() && single_loops(kernel) &&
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
  const SingleLoops& loops = *single_loops(kernel_);
  PerWorker<Buffer<float>> buffers;
  const BlockSource<float> source = [&](Index row, Index rows, Index col, Index cols) {
    const auto block = Panels<float>::in(buffers.get(), rows, cols);
    loops.fill(scaled_, row, col, block);
    return block;
  };
  const BlockProduct<float> fused = [&](auto... block) { loops.multiply(scaled_, block...); };
  Matrix product = triangle_product(source, kSingleRows, kSingleCols, v,
                                    product_flops(kernel_, points_, v.cols()), {}, fused);
  const Branch& branch = kernel_.folded().branches()[0];
  for (Index t = 0; t < v.cols(); ++t) {
    product.col(t) = branch.factor * product.col(t).array() + branch.offset * v.col(t).sum();
  }
  return product;
}

}  // namespace kernridge
