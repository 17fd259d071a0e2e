// Every estimate that the choice of solver rests on. Time is counted in the flops that a float64
// matrix product does in the same time. Nothing here reads a clock, so reruns choose alike.
#pragma once

#include <vector>

#include "kernridge/exact/shortcut.hpp"
#include "kernridge/multipole/fast_product.hpp"

namespace kernridge {

// The share of a rival solver's cost that may be spent on a look at the data.
inline constexpr double kProbeShare = 0.04;
// The steps over which a fast product is expected to spread the cost of setting it up.
inline constexpr double kTypicalSteps = 20;
// With fewer samples of the spectrum, a forecast knows nothing of its decay.
inline constexpr std::size_t kSamplesForAForecast = 3;

// The error of a float32 Cholesky factor of a matrix with unit diagonal, in the 2-norm.
double single_precision_noise(Index size);

// The vectors that an iterative solver holds beside its preconditioner.
double iteration_bytes(Index size, Index targets);

// A pivoted factor and its use as a preconditioner.
double low_rank_bytes(Index size, Index rank, Index targets);

// The leftover of a pivoted Cholesky factor, with K measured in units of the ridge.
struct SpectrumSample {
  Index rank;
  double trace;
};

// The default is this process alone.
struct ClusterSpeed {
  double speedup = 1;      // its threads over this process's
  double latency = 0;      // of sending a task to every process and hearing back
  double byte_cost = 0;    // of each byte that goes to every process, or that each adds to a sum
  Index largest_rank = 0;  // of a factor that its memory holds

  double exchange_cost(double bytes) const { return latency + bytes * byte_cost; }
};

class CostModel {
 public:
  // `spare_bytes` is the memory that an iteration's vectors leave.
  CostModel(const RidgeSystem& system, Index targets, double tolerance, double spare_bytes,
            const ClusterSpeed& cluster = {});

  // Of the steps of "cg" and "sparse": a fast product, a shortcut, or else the plain product.
  const ProductCost& step_product() const {
    return shortcut_ == Shortcut::none ? fast_product_ : shortcut_cost_;
  }
  // Makes this the steps' product if it is the cheaper, and says whether it was.
  bool take_product(const ProductCost& cost);
  // For an iteration of about so many steps, with so much memory for it.
  Shortcut shortcut(double steps, double bytes) const;
  double rough_error() const { return rough_error_; }
  bool has_fast_product() const { return fast_product_.flops < plain_product_.flops; }
  // Whether the cluster takes the plain products of an iteration.
  bool spreads_plain_product() const { return plain_product_.flops < product_cost_; }
  // The same model, with the low-rank factor's rows on the cluster.
  CostModel with_spread_factor() const;
  // The same model, with the low-rank factor's later columns in float32.
  CostModel with_single_factor() const;
  // Of building a factor of this rank again there.
  double moving_cost(Index rank) const;
  // The digits that an iteration must gain, over those for the default tolerance.
  double share_of_default_digits() const;

  double cholesky_bytes() const;
  double indefinite_bytes() const;
  double mixed_bytes() const;
  double cg_bytes(Index rank) const;
  Index largest_rank(double bytes) const;

  double cholesky_cost() const;
  double mixed_step_cost() const;
  double mixed_cost() const;
  double cg_step_cost(Index rank) const;
  double factor_cost(double rank) const;
  double woodbury_cost(double rank) const;

  // Whether entries cost so much that the factorisation and the residuals should share one copy.
  bool cholesky_keeps_kernel() const;
  bool mixed_keeps_kernel() const;

  // How many pivots to propose next.
  Index proposals(Index rank) const;

  struct Forecast {
    Index rank;   // where growing stops paying
    double cost;  // of all that remains, on stopping there
    double steps;
  };
  // Extrapolates the samples so far, of which the first has rank zero.
  Forecast forecast_cg(const std::vector<SpectrumSample>& samples, Index largest_rank) const;

  // Whether the spectrum deserves a further look, although a solver costing `rival` looks cheaper.
  bool worth_probing(Index rank, double rival) const;

 private:
  void choose_shortcut(const RidgeSystem& system);
  double kept_product_cost(double bytes_per_entry) const;
  double keeping_saves(double products, double solver_cost, double solver_bytes) const;
  double plain_cholesky_cost() const;
  double plain_mixed_cost() const;
  double mixed_steps() const;
  double steps(double condition) const;
  double remaining_cg_cost(Index rank, Index final_rank, double top_eigenvalue) const;
  double triangular_solve_cost(double bytes_per_entry) const;
  double vector_bytes() const;

  double n_, targets_, entry_cost_, product_cost_, digits_, smallest_relative_ridge_;
  double spare_bytes_, rough_error_ = 0;
  double factor_share_ = 1;  // of the time and memory that float64 would take
  Shortcut shortcut_ = Shortcut::none;
  ProductCost shortcut_cost_{}, plain_product_, fast_product_;
  ClusterSpeed cluster_, factor_holder_;
  double copying_cost_;  // of giving the cluster the points
};

}  // namespace kernridge
