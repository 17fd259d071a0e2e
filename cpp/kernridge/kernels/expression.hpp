// A kernel as it is written: metrics, which sum a term over some columns of two points, and a tree
// of sums and products whose leaves are constants, or profiles, the scalar functions of a metric.
#pragma once

#include <string_view>
#include <vector>

#include "kernridge/base/types.hpp"

namespace kernridge {

enum class MetricKind {
  dot,               // x·z
  cosine,            // x·z / ‖x‖‖z‖, and 0 at the origin
  tanimoto,          // x·z / (x·x + z·z - x·z), and 1 for two zero rows
  squared_distance,  // Σ (sₖ(xₖ - zₖ))²
  manhattan,         // Σ sₖ|xₖ - zₖ|
  mismatch,          // Σ sₖ[xₖ ≠ zₖ]
  periodic,          // Σ sₖ² sin²(π(xₖ - zₖ)/periodₖ)
  chi2,              // Σ (xₖ - zₖ)²/(xₖ + zₖ)
  precomputed,       // a point is its row of values
};

struct Metric {
  static constexpr Index kAllColumns = -1;

  MetricKind kind = MetricKind::dot;
  Index first = 0, count = kAllColumns;  // the columns that it reads
  std::vector<double> scales = {};       // empty means all ones
  std::vector<double> periods = {};

  // How many columns it reads of points that have `dimension`.
  Index width(Index dimension) const { return count == kAllColumns ? dimension - first : count; }
  bool is_inner_product() const { return kind <= MetricKind::tanimoto; }
  bool is_distance() const { return !is_inner_product() && kind != MetricKind::precomputed; }
};

// With m for the metric's value, and r = gamma·√m.
enum class Operation {
  identity,            // m
  negation,            // -m
  exponential,         // exp(-gamma·m)
  matern12,            // exp(-r)
  matern32,            // (1 + √3r)·exp(-√3r)
  matern52,            // (1 + √5r + 5r²/3)·exp(-√5r)
  rational_quadratic,  // (1 + gamma·m/shape)^-shape
  polynomial,          // (gamma·m + coef0)^degree
  sigmoid,             // tanh(gamma·m + coef0)
  wave,                // gamma·cos(2πm), a random Fourier feature
  square_root,         // √m
  constant,            // gamma
  sum,
  product,
};

struct KernelParameters {
  double gamma = 1, degree = 3, coef0 = 1, shape = 1;
};

// Nodes stand in postfix order, so the last is the root.
struct Node {
  Operation operation = Operation::identity;
  Index argument = 0;  // a profile's metric, or how many operands a sum or product has
  KernelParameters parameters = {};

  bool is_profile() const { return operation < Operation::constant; }
};

// By the names above. Both throw std::invalid_argument for any other.
MetricKind metric_kind_named(std::string_view name);
Operation operation_named(std::string_view name);

}  // namespace kernridge
