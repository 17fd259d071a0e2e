#include "kernridge/exact/cost_model.hpp"

#include <cmath>

#include "kernridge/exact/exact.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/fused_products.hpp"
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
// Multiplying one entry of a factor into one target, there and back: by the register tile for a
// float64 triangle, and a vector at a time for a thin factor.
constexpr double kTriangleCostPerTarget = 2.5, kThinCostPerTarget = 7;
// Transposing one entry of a thin factor.
constexpr double kTransposeCost = 100;
// A copy of the matrix is kept only if an entry costs a dozen times more to compute than to store.
constexpr double kDearEntry = 100 * kFirstTouchCostPerByte;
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

CostModel::CostModel(const RidgeSystem& system, Index targets, double tolerance,
                     double product_bytes, const ClusterSpeed& cluster)
    : n_(double(system.size())),
      targets_(double(targets)),
      entry_cost_(system.kernel.flops_per_entry(system.points)),
      product_cost_(symmetric_product_flops(system.kernel, system.points, targets)),
      digits_(std::log(kErrorBoundFactor / tolerance)),
      plain_product_{0, product_cost_, 0},
      cluster_(cluster),
      copying_cost_(cluster.exchange_cost(8 * double(system.points.start(system.size())))) {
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
  const Vector diagonal = kernel_diagonal(system.kernel, system.points) + system.ridge;
  smallest_relative_ridge_ = system.ridge.cwiseQuotient(diagonal).minCoeff();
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

double CostModel::cholesky_cost() const {
  const double build = n_ * n_ / 2 * (entry_cost_ + 8 * kFirstTouchCostPerByte);
  return build + n_ * n_ * n_ / 3 + triangular_solve_cost(8) + product_cost_;
}

bool CostModel::worth_keeping_matrix(double memory_limit) const {
  return entry_cost_ > std::max(n_ / 2, kDearEntry) &&
         cholesky_bytes() + 8 * n_ * n_ <= memory_limit;
}

double CostModel::mixed_setup_cost() const {
  return n_ * n_ / 2 * (entry_cost_ + 4 * kFirstTouchCostPerByte) + n_ * n_ * n_ / 6;
}

double CostModel::mixed_step_cost() const {
  return product_cost_ + triangular_solve_cost(4) + kVectorCost * n_ * targets_;
}

double CostModel::mixed_cost() const {
  // The ridge bounds the smallest eigenvalue from below, but K often adds to it. So a tiny ridge is
  // given the benefit of the doubt, and the factorisation stops at a pivot that proves it wrong.
  const double noise = single_precision_noise(Index(n_));
  const double error = smallest_relative_ridge_ > noise ? noise / smallest_relative_ridge_ : 1;
  return mixed_setup_cost() + steps(1 + error) * mixed_step_cost();
}

double CostModel::cg_step_cost(Index rank) const {
  const double per_entry = 2 * 8 * kReadCostPerByte + kThinCostPerTarget * targets_;
  return fast_product_.flops + 2 * factor_holder_.exchange_cost(8 * n_ * targets_) +
         n_ * (double(rank) * per_entry / factor_holder_.speedup + kVectorCost * targets_);
}

double CostModel::factor_cost(double rank) const {
  const double exchanges = kExchangesInARound * rank / kPivotsInARound;
  return n_ * rank * (entry_cost_ + 8 * kFirstTouchCostPerByte + kThinBlockPenalty * rank) /
             factor_holder_.speedup +
         exchanges * factor_holder_.exchange_cost(8 * kPivotsInARound * rank / 2);
}

double CostModel::woodbury_cost(double rank) const {
  return n_ * rank * (kThinBlockPenalty * rank + kTransposeCost) / factor_holder_.speedup +
         factor_holder_.exchange_cost(8 * rank * rank / 2) + rank * rank * rank / 3;
}

double CostModel::remaining_cg_cost(Index rank, Index final_rank, double top_eigenvalue) const {
  const double r = double(final_rank);
  return factor_cost(r) - factor_cost(double(rank)) + woodbury_cost(r) + fast_product_.setup_flops +
         steps(1 + top_eigenvalue) * cg_step_cost(final_rank);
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
    return {last.trace > 0 ? largest_rank : last.rank, cost};
  }
  auto earlier = samples.end() - 2;
  while (earlier > samples.begin() + 1 && 3 * earlier->rank > 2 * last.rank) --earlier;
  const double decay = std::max(0.0, std::log(earlier->trace / last.trace)) /
                       std::log(double(last.rank) / double(earlier->rank));
  const double top_eigenvalue = last.trace * std::min(1.0, decay / double(last.rank));

  Forecast best{last.rank, remaining_cg_cost(last.rank, last.rank, top_eigenvalue)};
  for (Index rank = last.rank; rank < largest_rank;) {
    rank = std::min(largest_rank, rank + std::max(proposals(rank), rank / 8));
    const double fall = std::pow(double(last.rank) / double(rank), decay + 1);
    const double cost = remaining_cg_cost(last.rank, rank, top_eigenvalue * fall);
    if (cost < best.cost) best = {rank, cost};
  }
  return best;
}

bool CostModel::worth_probing(Index rank, double rival) const {
  const Index next = rank + proposals(rank);
  const bool could_win = remaining_cg_cost(rank, next, 0) < rival;
  return could_win && factor_cost(double(next)) < kProbeShare * rival;
}

}  // namespace kernridge
