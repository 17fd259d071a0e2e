#include "kernridge/multipole/fast_product.hpp"

#include <cmath>
#include <numbers>

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/linalg/matmul.hpp"
#include "kernridge/series/product.hpp"

namespace kernridge {
namespace {

using namespace multipole;

// A multipole plan on one, two and three columns, as measured with Matérn kernels on scattered
// points: its transfer matrices, and then each row and each column of the kernel matrix.
constexpr ProductCost kTransferCosts[kMostAxes] = {{2e7, 0, 1e5}, {5e8, 0, 1e7}, {1e11, 0, 4e8}};
constexpr ProductCost kPointCosts[kMostAxes] = {{5e3, 4e3, 35}, {1e4, 5e4, 70}, {3e4, 1e6, 300}};
// A plan is often far cheaper than that, when the kernel is very smooth, or points repeat or lie on
// a surface. So it is tried as soon as setting it up would waste at most this share.
constexpr double kShareAtStake = 1.0 / 3;
// A plan that saves less is within the error of these counts, and the plain product holds nothing.
constexpr double kShareWorthItsMemory = 0.75;
// Sorting one coordinate of one point into a k-d tree, in flops.
constexpr double kTreeFlops = 3000;
// Taking the kernel apart and starting a plan, in flops.
constexpr double kLeastSetupFlops = 1e8;
// Pairs of points that show how much of the matrix is negligible.
constexpr Index kSampledPairs = 256;
// Boxes reach much further than the points in them, so this many times as many entries remain.
constexpr double kBoxOverreach = 8;
// One number of a point, times one column of v, in a product too thin to run at speed.
constexpr double kLowRankFlops = 200;

double plain_flops(const Kernel& kernel, const Points& rows, const Points& cols, Index columns) {
  if (same_points(rows, cols)) return symmetric_product_flops(kernel, rows, columns);
  const Points& fewer = rows.count < cols.count ? rows : cols;  // asking may pack them
  return double(rows.count) * double(cols.count) * entry_product_flops(kernel, fewer, columns);
}

// The share of a sample of entries that cannot be skipped.
double sampled_share(const StationaryKernel& kernel, const Points& rows, const Points& cols) {
  Matrix gaps(kernel.axes(), kSampledPairs);
  for (Index pair = 0; pair < kSampledPairs; ++pair) {
    // A lattice that covers the matrix evenly, whatever the order of the rows.
    const double across = std::fmod(double(pair + 1) * std::numbers::phi, 1.0);
    const double* x = rows.row(pair * rows.count / kSampledPairs);
    const double* z = cols.row(Index(across * double(cols.count)));
    for (Index axis = 0; const Index column : kernel.columns()) {
      gaps(axis++, pair) = std::abs(x[column] - z[column]);
    }
  }
  const Index kept =
      (kernel.bounds_beyond(gaps).array() > negligible_entry(kernel, cols.count)).count();
  return double(kept + 1) / kSampledPairs;
}

// The likelier way for a stationary kernel, and its likely cost.
struct Method {
  bool interpolates;
  ProductCost cost;

  double total_flops(double products) const { return cost.setup_flops + products * cost.flops; }
};

Method likely_method(const StationaryKernel& kernel, const Points& rows, const Points& cols,
                     const ProductWorkload& workload) {
  const Index axes = kernel.axes();
  const double points = double(rows.count + cols.count), columns = double(workload.columns);
  const double vector_bytes = 8 * points * columns;
  const double all_entries = double(rows.count) * double(cols.count) *
                             entry_product_flops(kernel.on_sites(), {1, axes}, workload.columns);
  const double tree_flops = points * kTreeFlops * double(axes);
  // With a few wide rows, even the sample would be felt.
  const bool could_pay = tree_flops < all_entries * workload.products;
  const double share = could_pay ? sampled_share(kernel, rows, cols) : 1;
  const Method skipping{false,
                        {tree_flops, all_entries * kBoxOverreach * share,
                         Plan::site_bytes_for(rows, cols, axes) + vector_bytes}};
  if (axes > kMostAxes || kernel.has_categories()) return skipping;

  const ProductCost fixed = kTransferCosts[axes - 1], each = kPointCosts[axes - 1];
  // More columns share the near entries, and boxes grow to match.
  constexpr double kGrowthWithColumns = 0.7;
  const Method multipole{true,
                         {fixed.setup_flops + points * each.setup_flops,
                          points * each.flops * std::pow(columns, kGrowthWithColumns),
                          fixed.bytes + points * each.bytes + vector_bytes}};
  // A multipole plan skips negligible blocks too, so only a heavy set-up speaks against it.
  const bool is_heavy = axes == kMostAxes && skipping.total_flops(workload.products) <
                                                 multipole.total_flops(workload.products);
  return is_heavy ? skipping : multipole;
}

}  // namespace

ProductCost guess_product_cost(const Kernel& kernel, const Points& rows, const Points& cols,
                               const ProductWorkload& workload) {
  const ProductCost plain{0, plain_flops(kernel, rows, cols, workload.columns), 0};
  if (plain.flops * workload.products <= kLeastSetupFlops) return plain;
  const auto split_kernel = split(kernel, cols);
  if (!split_kernel) return plain;
  ProductCost sum{0, 0, 0};
  for (const StationaryKernel& stationary : split_kernel->stationary) {
    const ProductCost cost = likely_method(stationary, rows, cols, workload).cost;
    sum = {sum.setup_flops + cost.setup_flops, sum.flops + cost.flops, sum.bytes + cost.bytes};
  }
  const bool pays = sum.setup_flops < (plain.flops - sum.flops) * workload.products;
  return pays && sum.bytes <= workload.memory_limit ? sum : plain;
}

FastProduct::FastProduct(const Kernel& kernel, const Points& rows, const Points& cols,
                         const ProductWorkload& workload)
    : kernel_(&kernel), rows_(rows), cols_(cols) {
  kernel.check(rows, cols);
  flops_ = plain_flops(kernel, rows, cols, workload.columns);
  if (flops_ * workload.products <= kLeastSetupFlops) return;
  auto split_kernel = split(kernel, cols);
  if (!split_kernel) return;

  std::vector<Method> methods;
  double stake = 0;
  for (const StationaryKernel& stationary : split_kernel->stationary) {
    const Method& method = methods.emplace_back(likely_method(stationary, rows, cols, workload));
    stake += stationary.axes() <= kMostAxes ? method.cost.setup_flops / kShareAtStake
                                            : method.total_flops(workload.products);
  }
  if (stake >= flops_ * workload.products) return;

  double flops = 0, bytes = 0;
  for (const LinearSummand& linear : split_kernel->linear) {
    flops += kLowRankFlops * double((rows.count + cols.count) * linear.count * workload.columns);
  }
  std::vector<Plan> plans;
  for (StationaryKernel& stationary : split_kernel->stationary) {
    ProductWorkload share = workload;
    share.memory_limit =
        (workload.memory_limit - bytes) / double(split_kernel->stationary.size() - plans.size());
    if (Plan::site_bytes_for(rows, cols, stationary.axes()) > share.memory_limit) return;
    Plan& plan = plans.emplace_back(std::move(stationary), rows, cols);
    if (!methods[plans.size() - 1].interpolates || !plan_multipole(plan, share)) {
      plan_neighbourhoods(plan, share);
    }
    plan.finish();
    flops += plan.flops(workload.columns);
    bytes += plan.bytes(workload.columns);
    if (flops > kShareWorthItsMemory * flops_ || bytes > workload.memory_limit) return;
  }
  constant_ = split_kernel->constant;
  linear_ = std::move(split_kernel->linear);
  plans_ = std::move(plans);
  flops_ = flops;
  bytes_ = bytes;
}

Matrix FastProduct::apply(ConstView v) const {
  if (is_plain() && same_points(rows_, cols_)) return symmetric_kernel_product(*kernel_, rows_, v);
  Matrix out(rows_.count, v.cols());
  apply(v, writable(out));
  return out;
}

void FastProduct::apply(ConstView v, View out) const {
  if (is_plain()) return kernel_product(*kernel_, rows_, cols_, v, out);
  require(v.rows() == cols_.count && out.rows() == rows_.count && out.cols() == v.cols(),
          "the coefficients do not match the points");
  double flops = 0;
  for (const Plan& plan : plans_) flops += plan.flops(v.cols());
  Stage stage("multiplying", flops);
  out.setZero();
  for (const Plan& plan : plans_) plan.apply(v, out, stage);
  add_low_rank(v, out);
}

void FastProduct::add_low_rank(ConstView v, View out) const {
  if (constant_ != 0) {
    for (Index t = 0; t < v.cols(); ++t) out.col(t).array() += constant_ * v.col(t).sum();
  }
  for (const auto& [factor, first, count] : linear_) {
    const auto columns_of = [first = first, count = count](const Points& points) {
      return ConstView(points.values + first, points.count, count, AnyStride(1, points.dimension));
    };
    Matrix slopes(count, v.cols());
    matmul(writable(slopes), Update::assign, view(columns_of(cols_).transpose()), v);
    slopes *= factor;
    matmul(out, Update::add, columns_of(rows_), view(slopes));
  }
}

void cheapest_kernel_product(const Kernel& kernel, const Points& rows, const Points& cols,
                             ConstView v, View out) {
  const double plain = plain_flops(kernel, rows, cols, v.cols());
  if (series::multiply_if_cheaper(kernel, rows, cols, v, out, plain)) return;
  // Several times what a plan on two columns takes, which leaves room for sums of kernels.
  constexpr double kFixedBytes = 64e6, kBytesPerPoint = 600;
  const double points = double(rows.count + cols.count);
  const double bytes = kFixedBytes + points * (kBytesPerPoint + 16 * double(v.cols()));
  FastProduct(kernel, rows, cols, {v.cols(), 1, bytes}).apply(v, out);
}

}  // namespace kernridge
