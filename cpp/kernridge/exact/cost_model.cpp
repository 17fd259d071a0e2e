#include "kernridge/exact/cost_model.hpp"

#include <cmath>

#include "kernridge/exact/exact.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/fused_products.hpp"
#include "kernridge/kernels/single_kernel.hpp"
#include "kernridge/linalg/lu.hpp"

namespace kernridge {
namespace {

// Memory is no faster on a processor with wider vectors, so it costs more flops there.
constexpr double kReadCostPerByte = 0.6 * simd::kLanes;
constexpr double kFirstTouchCostPerByte = 1.2 * simd::kLanes;
// Updating the iteration's vectors, for each of their entries.
constexpr double kVectorCost = 600;
// Thin blocks run below the speed of a large product.
constexpr double kThinBlockPenalty = 1.3;
// The iteration and the solvers around it hold about this many n × targets matrices, and this many
// vectors, such as the ridge and the diagonal. A direct solver holds half as much.
constexpr double kWorkingMatrices = 14, kWorkingVectors = 8;
// For each pivot, the low-rank preconditioner also holds a row of each of its blocks of scratch,
// and the partial sums for each target.
constexpr double kScratchPerPivot = 1000, kSumsPerPivot = 17;
// The bound on the error has a factor of 2, and the goal in the matrix's norm a margin of about 10.
constexpr double kErrorBoundFactor = 20;
// Multiplying one entry of a factor into one target, there and back: for a float64 triangle, and
// for a thin factor.
constexpr double kTriangleCostPerTarget = 2.5, kThinCostPerTarget = 5.5;
// Transposing one entry of a thin factor.
constexpr double kTransposeCost = 100;
// A copy of the kernel matrix takes much memory. It is kept only if that makes a product this many
// times quicker, and saves this share of a solver that factors the whole matrix.
constexpr double kKeptSpeedup = 4, kKeptSaving = 0.15;
// An iteration keeps a larger copy than this in float32, at the price of two or three more passes
// over the kernel. It may take this share of the memory, and the preconditioner has the rest.
constexpr double kMostFloat64Copy = 4e9, kKeptMemoryShare = 0.85;
// A solve with float32 products left about this share of the bound on its residual, which is the
// matrix's error over the ridge.
constexpr double kRoughErrorShare = 0.025;
// Below this cost of one product, a shortcut saves less than thinking about it takes.
constexpr double kLeastShortcutCost = 1e7;
// Float32 halves a thin factor's time, but for the kernel's entries and its first columns.
constexpr double kSingleFactorShare = 0.55;
// Pivots are proposed in blocks of half the rank, at least this share of the rows, and at most this
// many, beyond which the block's own factorisation, on one thread, would show.
constexpr Index kRowsPerProposal = 100, kMostProposals = 5 * kBlockUnit;
// A round of pivots on a cluster fetches the candidates' rows and the pivots', and sends the
// latter out. It accepts about two thirds of its proposals.
constexpr double kExchangesInARound = 3, kPivotsInARound = 2 * kMostProposals / 3;

bool is_cheaper(const ProductCost& one, const ProductCost& other) {
  return one.setup_flops - other.setup_flops < kTypicalSteps * (other.flops - one.flops);
}

}  // namespace

double single_precision_noise(Index size) {
  return double(std::numeric_limits<float>::epsilon()) * std::sqrt(double(size));
}

double iteration_bytes(Index size, Index targets) {
  return 8 * double(size) * (kWorkingMatrices * double(targets) + kWorkingVectors);
}

double low_rank_bytes(Index size, Index rank, Index targets) {
  return 8 * double(rank) * (double(size) + kScratchPerPivot + kSumsPerPivot * double(targets)) +
         LowerMatrix<double>::bytes(rank);
}

CostModel::CostModel(const RidgeSystem& system, Index targets, double tolerance, double spare_bytes,
                     const ClusterSpeed& cluster)
    : n_(double(system.size())),
      targets_(double(targets)),
      entry_cost_(system.kernel.flops_per_entry(system.points)),
      product_cost_(symmetric_product_flops(system.kernel, system.points, targets)),
      digits_(std::log(kErrorBoundFactor / tolerance)),
      spare_bytes_(spare_bytes),
      plain_product_{0, product_cost_, 0},
      cluster_(cluster),
      copying_cost_(cluster.exchange_cost(8 * double(system.points.start(system.size())))) {
  const double product_bytes = spare_bytes / 2;  // the preconditioner needs as much
  fast_product_ = product_bytes > 0
                      ? guess_product_cost(system.kernel, system.points, system.points,
                                           {targets, kTypicalSteps, product_bytes})
                      : plain_product_;
  const ProductCost spread{
      copying_cost_, product_cost_ / cluster.speedup + cluster.exchange_cost(2 * 8 * n_ * targets_),
      0};
  if (is_cheaper(spread, plain_product_)) {
    plain_product_ = spread;
    if (is_cheaper(spread, fast_product_)) fast_product_ = spread;
  }
  const Vector diagonal = kernel_diagonal(system.kernel, system.points);
  smallest_relative_ridge_ = system.ridge.cwiseQuotient(diagonal + system.ridge).minCoeff();
  if (fast_product_.flops == product_cost_ && product_cost_ > kLeastShortcutCost)
    choose_shortcut(system);
}

bool CostModel::take_product(const ProductCost& cost) {
  if (!is_cheaper(cost, step_product())) return false;
  shortcut_ = Shortcut::none;
  fast_product_ = cost;
  return true;
}

double CostModel::kept_product_cost(double bytes_per_entry) const {
  return n_ * n_ * bytes_per_entry *
         (kReadCostPerByte / 2 + triangle_entry_flops(Index(targets_)) / 8);
}

void CostModel::choose_shortcut(const RidgeSystem& system) {
  const auto consider = [&](Shortcut shortcut, ProductCost cost, double error) {
    if (!(error < kLargestRoughError / 2) || cost.bytes > kKeptMemoryShare * spare_bytes_) return;
    // Each rough descent ends with a true residual.
    const double residual_cost =
        shortcut == Shortcut::kept_twice ? kept_product_cost(8) : product_cost_;
    if (error > 0) cost.setup_flops += std::ceil(digits_ / -std::log(error)) * residual_cost;
    if (!is_cheaper(cost, step_product())) return;
    shortcut_ = shortcut;
    shortcut_cost_ = cost;
    rough_error_ = error;
  };
  const double error =
      kRoughErrorShare * single_precision_noise(Index(n_)) / smallest_relative_ridge_;
  const Kernel& kernel = system.kernel;
  const Points& points = system.points;
  if (SingleKernel::serves(kernel, points)) {
    consider(Shortcut::single,
             {0, SingleKernel::product_flops(kernel, points, Index(targets_)),
              SingleKernel::bytes(points)},
             error * (1 + SingleKernel::radius(kernel, points)));
  }
  const auto keeping = [&](double bytes_per_entry, double bytes) {
    return ProductCost{n_ * n_ / 2 * entry_cost_ + bytes * kFirstTouchCostPerByte,
                       kept_product_cost(bytes_per_entry), bytes};
  };
  if (kKeptSpeedup * kept_product_cost(8) > product_cost_) return;
  const double bytes = StoredKernel<double>::bytes(Index(n_));
  if (bytes < kMostFloat64Copy) consider(Shortcut::kept, keeping(8, bytes), 0);
  if (1.5 * bytes < kMostFloat64Copy)
    consider(Shortcut::kept_twice, keeping(4, 1.5 * bytes), error);
  consider(Shortcut::kept_single, keeping(4, bytes / 2), error);
  // Where float32 is too rough, even a large copy is better than none.
  if (shortcut_ == Shortcut::none) consider(Shortcut::kept, keeping(8, bytes), 0);
}

Shortcut CostModel::shortcut(double steps, double bytes) const {
  const bool pays = shortcut_cost_.setup_flops < steps * (product_cost_ - shortcut_cost_.flops);
  return pays && shortcut_cost_.bytes <= bytes ? shortcut_ : Shortcut::none;
}

CostModel CostModel::with_single_factor() const {
  CostModel single = *this;
  single.factor_share_ = kSingleFactorShare;
  return single;
}

double CostModel::share_of_default_digits() const {
  return std::max(digits_, 0.0) / std::log(kErrorBoundFactor / ExactOptions().tolerance);
}

CostModel CostModel::with_spread_factor() const {
  CostModel spread = *this;
  spread.factor_holder_ = cluster_;
  return spread;
}

double CostModel::moving_cost(Index rank) const {
  return copying_cost_ + factor_cost(double(rank));
}

double CostModel::vector_bytes() const { return iteration_bytes(Index(n_), Index(targets_)); }

double CostModel::cholesky_bytes() const {
  return LowerMatrix<double>::bytes(Index(n_)) + vector_bytes() / 2;
}

double CostModel::indefinite_bytes() const { return lu_bytes(Index(n_)) + vector_bytes() / 2; }

double CostModel::mixed_bytes() const {
  return LowerMatrix<float>::bytes(Index(n_)) + vector_bytes();
}

double CostModel::cg_bytes(Index rank) const {
  return low_rank_bytes(Index(n_ / factor_holder_.speedup), rank, Index(targets_)) + vector_bytes();
}

Index CostModel::largest_rank(double bytes) const {
  if (factor_holder_.speedup > 1) return factor_holder_.largest_rank;
  Index rank = 0;
  for (Index step = Index{1} << 20; step > 0; step /= 2) {
    if (double(rank + step) <= n_ && cg_bytes(rank + step) <= bytes) rank += step;
  }
  return rank;
}

// The classical bound for conjugate gradients, and one more product for the true residual.
double CostModel::steps(double condition) const {
  const double root = std::sqrt(std::max(condition, 1 + 1e-12));
  return 1 + std::ceil(digits_ / std::log1p(2 / (root - 1)));
}

double CostModel::triangular_solve_cost(double bytes_per_entry) const {
  const double arithmetic = kTriangleCostPerTarget * bytes_per_entry / 8 * targets_;
  return n_ * n_ * (bytes_per_entry * kReadCostPerByte + arithmetic);
}

// What a copy of the kernel saves a solver that factors the whole matrix, or zero if it keeps none.
double CostModel::keeping_saves(double products, double solver_cost, double solver_bytes) const {
  const double bytes = StoredKernel<double>::bytes(Index(n_));
  const double saving = products * (product_cost_ - kept_product_cost(8)) -
                        bytes * (kFirstTouchCostPerByte + kReadCostPerByte);
  const bool keeps = kKeptSpeedup * kept_product_cost(8) < product_cost_ &&
                     saving > kKeptSaving * solver_cost &&
                     solver_bytes + bytes <= spare_bytes_ + vector_bytes();
  return keeps ? saving : 0;
}

double CostModel::plain_cholesky_cost() const {
  const double build = n_ * n_ / 2 * (entry_cost_ + 8 * kFirstTouchCostPerByte);
  return build + n_ * n_ * n_ / 3 + triangular_solve_cost(8) + product_cost_;
}

bool CostModel::cholesky_keeps_kernel() const {
  return keeping_saves(1, plain_cholesky_cost(), cholesky_bytes()) > 0;
}

double CostModel::cholesky_cost() const {
  return plain_cholesky_cost() - keeping_saves(1, plain_cholesky_cost(), cholesky_bytes());
}

double CostModel::mixed_steps() const {
  // The ridge bounds the smallest eigenvalue from below, but K often adds to it. So a tiny ridge is
  // given the benefit of the doubt, and the factorisation stops at a pivot that proves it wrong.
  const double noise = single_precision_noise(Index(n_));
  return steps(1 + (smallest_relative_ridge_ > noise ? noise / smallest_relative_ridge_ : 1));
}

double CostModel::plain_mixed_cost() const {
  const double step = product_cost_ + triangular_solve_cost(4) + kVectorCost * n_ * targets_;
  return n_ * n_ / 2 * (entry_cost_ + 4 * kFirstTouchCostPerByte) + n_ * n_ * n_ / 6 +
         mixed_steps() * step;
}

bool CostModel::mixed_keeps_kernel() const {
  return keeping_saves(mixed_steps(), plain_mixed_cost(), mixed_bytes()) > 0;
}

double CostModel::mixed_cost() const {
  return plain_mixed_cost() - keeping_saves(mixed_steps(), plain_mixed_cost(), mixed_bytes());
}

double CostModel::mixed_step_cost() const {
  return (mixed_keeps_kernel() ? kept_product_cost(8) : product_cost_) + triangular_solve_cost(4) +
         kVectorCost * n_ * targets_;
}

double CostModel::cg_step_cost(Index rank) const {
  const double per_entry =
      factor_share_ * (2 * 8 * kReadCostPerByte + kThinCostPerTarget * targets_);
  return step_product().flops + 2 * factor_holder_.exchange_cost(8 * n_ * targets_) +
         n_ * (double(rank) * per_entry / factor_holder_.speedup + kVectorCost * targets_);
}

double CostModel::factor_cost(double rank) const {
  const double exchanges = kExchangesInARound * rank / kPivotsInARound;
  return n_ * rank *
             (entry_cost_ +
              factor_share_ * (8 * kFirstTouchCostPerByte + kThinBlockPenalty * rank)) /
             factor_holder_.speedup +
         exchanges * factor_holder_.exchange_cost(8 * kPivotsInARound * rank / 2);
}

double CostModel::woodbury_cost(double rank) const {
  return n_ * rank * (factor_share_ * kThinBlockPenalty * rank + kTransposeCost) /
             factor_holder_.speedup +
         factor_holder_.exchange_cost(8 * rank * rank / 2) + rank * rank * rank / 3;
}

double CostModel::remaining_cg_cost(Index rank, Index final_rank, double top_eigenvalue) const {
  const double r = double(final_rank);
  const double count = steps(1 + top_eigenvalue);
  // A short iteration does without the shortcut.
  const double products = std::min(step_product().setup_flops + count * step_product().flops,
                                   fast_product_.setup_flops + count * fast_product_.flops);
  return factor_cost(r) - factor_cost(double(rank)) + woodbury_cost(r) + products +
         count * (cg_step_cost(final_rank) - step_product().flops);
}

Index CostModel::proposals(Index rank) const {
  return std::clamp(round_up(std::max(rank / 2, Index(n_) / kRowsPerProposal), kBlockUnit),
                    kBlockUnit, kMostProposals);
}

CostModel::Forecast CostModel::forecast_cg(const std::vector<SpectrumSample>& samples,
                                           Index largest_rank) const {
  // A random pivot removes tr(R²)/tr(R) from the leftover R on average, which is the size of R's
  // leading eigenvalues. Those are taken to go on falling as a power of the rank.
  const SpectrumSample last = samples.back();
  if (samples.size() < kSamplesForAForecast || last.trace <= 0) {
    const double cost = remaining_cg_cost(last.rank, last.rank, last.trace);
    return {last.trace > 0 ? largest_rank : last.rank, cost, steps(1 + last.trace)};
  }
  auto earlier = samples.end() - 2;
  while (earlier > samples.begin() + 1 && 3 * earlier->rank > 2 * last.rank) --earlier;
  const double decay = std::max(0.0, std::log(earlier->trace / last.trace)) /
                       std::log(double(last.rank) / double(earlier->rank));
  const double top_eigenvalue = last.trace * std::min(1.0, decay / double(last.rank));

  Forecast best{last.rank, remaining_cg_cost(last.rank, last.rank, top_eigenvalue),
                steps(1 + top_eigenvalue)};
  for (Index rank = last.rank; rank < largest_rank;) {
    rank = std::min(largest_rank, rank + std::max(proposals(rank), rank / 8));
    const double fall = std::pow(double(last.rank) / double(rank), decay + 1);
    const double cost = remaining_cg_cost(last.rank, rank, top_eigenvalue * fall);
    if (cost < best.cost) best = {rank, cost, steps(1 + top_eigenvalue * fall)};
  }
  return best;
}

bool CostModel::worth_probing(Index rank, double rival) const {
  const Index next = rank + proposals(rank);
  const bool could_win = remaining_cg_cost(rank, next, 0) < rival;
  return could_win && factor_cost(double(next)) < kProbeShare * rival;
}

}  // namespace kernridge
