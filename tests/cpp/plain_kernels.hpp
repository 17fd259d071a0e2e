// The kernels as their formulas, on points that are the columns of a matrix.
#pragma once

#include <cmath>
#include <map>
#include <string>

#include "check.hpp"
#include "kernridge/kernels/kernel.hpp"

using kernridge::Index;
using kernridge::Matrix;
using kernridge::Vector;

inline constexpr double kGamma = 0.3;

inline std::map<std::string, double> plain_values(const Vector& x, const Vector& z) {
  const double dot = x.dot(z), r = kGamma * (x - z).norm(), r3 = std::sqrt(3) * r,
               r5 = std::sqrt(5) * r;
  const double chi2 = ((x - z).array().square() / (x + z).array().max(1e-300)).sum();
  return {{"linear", dot},
          {"poly", std::pow(kGamma * dot + 1, 3)},
          {"sigmoid", std::tanh(kGamma * dot + 1)},
          {"cosine", dot == 0 ? 0 : dot / x.norm() / z.norm()},
          {"chi2", std::exp(-kGamma * chi2)},
          {"additive_chi2", -chi2},
          {"rbf", std::exp(-r * r / kGamma)},
          {"laplacian", std::exp(-kGamma * (x - z).lpNorm<1>())},
          {"matern12", std::exp(-r)},
          {"matern32", (1 + r3) * std::exp(-r3)},
          {"matern52", (1 + r5 + r5 * r5 / 3) * std::exp(-r5)},
          {"rational_quadratic", 1 / (1 + r * r / kGamma)},
          {"fourier", kGamma * std::cos(6.283185307179586 * dot)}};
}

inline std::map<std::string, Matrix> plain_matrices(const Matrix& x, const Matrix& z) {
  std::map<std::string, Matrix> matrices;
  for (Index i = 0; i < x.cols(); ++i) {
    for (Index j = 0; j < z.cols(); ++j) {
      for (const auto& [name, value] : plain_values(x.col(i), z.col(j))) {
        matrices.try_emplace(name, x.cols(), z.cols()).first->second(i, j) = value;
      }
    }
  }
  return matrices;
}

inline Matrix plain_rbf(const Matrix& x, const Matrix& z) {
  return Matrix::NullaryExpr(x.cols(), z.cols(), [&](Index i, Index j) {
    return std::exp(-kGamma * (x.col(i) - z.col(j)).squaredNorm());
  });
}

inline kernridge::Kernel named(const std::string& name) {
  using namespace kernridge;
  if (name == "fourier") return Kernel({Metric{}}, {Node{Operation::wave, 0, {kGamma}}});
  return Kernel(name, {kGamma});
}

inline kernridge::Points points_of(const Matrix& x) { return {x.cols(), x.rows(), x.data()}; }
