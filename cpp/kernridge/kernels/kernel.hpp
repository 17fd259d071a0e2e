// A kernel is a metric, which sums a term over the features of two points, and a profile, which is
// a scalar function of that sum.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernridge/kernels/points.hpp"

namespace kernridge {

enum class Metric { dot, cosine, squared_distance, manhattan, chi2, precomputed };

struct KernelParameters {
  double gamma = 1, degree = 3, coef0 = 1;
  double shape = 1;
  // Multiplies each feature's difference, for the two distances. Empty means all ones.
  std::vector<double> feature_scales;
};

struct KernelFamily {
  // Transforms `count` values in place, a whole number of packets.
  using Profile = void (*)(const KernelParameters&, double* values, Index count);

  std::string_view name;
  Metric metric;
  Profile value, slope;  // the profile and its derivative
  bool (*is_definite)(const KernelParameters&);
};

class Kernel {
 public:
  // Throws std::invalid_argument for an unknown name.
  explicit Kernel(std::string_view name, KernelParameters parameters = {});

  const KernelFamily& family() const { return *family_; }
  const KernelParameters& parameters() const { return parameters_; }
  Metric metric() const { return family_->metric; }
  // Null when features are not scaled.
  const double* scales() const {
    return parameters_.feature_scales.empty() ? nullptr : parameters_.feature_scales.data();
  }

  // Whether every kernel matrix is known to be positive semidefinite.
  bool is_definite() const { return family_->is_definite(parameters_); }

  // The cost of one entry, in the flops that a matrix product does in the same time.
  double flops_per_entry(const Points& points) const;

  // Throws std::invalid_argument unless k(rows, cols) can be evaluated.
  void check(const Points& rows, const Points& cols) const;

 private:
  const KernelFamily* family_;
  KernelParameters parameters_;
};

}  // namespace kernridge
