// Every estimate that the choice of solver rests on. Time is counted in the flops that a float64
// matrix product does in the same time. Nothing here reads a clock, so reruns choose alike.
#pragma once

#include <vector>

#include "kernridge/exact/ridge_system.hpp"

namespace kernridge {

// The error of a float32 Cholesky factor of a matrix with unit diagonal, in the 2-norm.
double single_precision_noise(Index size);

// The vectors that an iterative solver holds beside its preconditioner.
double iteration_bytes(Index size, Index targets);

// The leftover of a pivoted Cholesky factor, with K measured in units of the ridge.
struct SpectrumSample {
  Index rank;
  double trace;
};

class CostModel {
 public:
  CostModel(const RidgeSystem& system, Index targets, double tolerance);

  double cholesky_bytes() const;
  double indefinite_bytes() const;
  double mixed_bytes() const;
  double cg_bytes(Index rank) const;
  Index largest_rank(double bytes) const;

  double cholesky_cost() const;
  double mixed_setup_cost() const;
  double mixed_step_cost() const;
  double mixed_cost() const;
  double cg_step_cost(Index rank) const;

  // Whether entries cost so much, with features in the thousands, that checking the residual should
  // read a copy of the matrix.
  bool worth_keeping_matrix(double memory_limit) const;

  // How many pivots to propose next.
  Index proposals(Index rank) const;

  struct Forecast {
    Index rank;   // where growing stops paying
    double cost;  // of all that remains, on stopping there
  };
  // Extrapolates the samples so far, of which the first has rank zero.
  Forecast forecast_cg(const std::vector<SpectrumSample>& samples, Index largest_rank) const;

  // Whether the spectrum deserves a further look, although a solver costing `rival` looks cheaper.
  bool worth_probing(Index rank, double rival) const;

 private:
  double steps(double condition) const;
  double factor_cost(double rank) const;
  double remaining_cg_cost(Index rank, Index final_rank, double top_eigenvalue) const;
  double triangular_solve_cost(double bytes_per_entry) const;
  double vector_bytes() const;

  double n_, targets_, entry_cost_, product_cost_, digits_, smallest_relative_ridge_;
};

}  // namespace kernridge
