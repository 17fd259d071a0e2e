// Exact kernel ridge regression on Eigen types. Link with kernridge::kernridge.
//
// The library is compiled for one instruction set, and your code perhaps for another, so no Eigen
// object crosses between them: the classes here are inline over two functions on plain arrays.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "kernridge/base/errors.hpp"

#if defined(_WIN32) && defined(KERNRIDGE_EXPORTS)
#define KERNRIDGE_API __declspec(dllexport)
#else
#define KERNRIDGE_API KERNRIDGE_VISIBLE
#endif

namespace kernridge {

// These mean what the arguments of the Python KernelRidge mean.
struct Options {
  double alpha = 1;
  std::string kernel = "linear";
  std::optional<double> gamma;  // empty is 1 / features
  double degree = 3;
  double coef0 = 1;
  double shape = 1;  // of "rational_quadratic"
  bool fit_intercept = false;
  std::string solver = "auto";
  double tol = 1e-10;
  std::int64_t max_iter = 1000;
  double memory_limit = std::numeric_limits<double>::infinity();  // bytes
};

namespace detail {

// A row-major matrix.
struct Table {
  const double* data;
  std::int64_t rows, cols;
};

// Writes y.rows × y.cols coefficients and y.cols intercepts, and returns the relative residual.
KERNRIDGE_API double fit(const Options& options, Table x, Table y, Table weights, double* dual,
                         double* intercept);
KERNRIDGE_API void predict(const Options& options, Table points, Table dual, Table x, double* out);

}  // namespace detail

// Solves (K + αI)c = y, and predicts Σ cᵢ·k(xᵢ, x) + b. It is safe to predict from many threads.
class KernelRidge {
 public:
  using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  // Fits x (rows × features) to y (rows × targets). `weights` is empty or has one for each row.
  //
  // Throws std::invalid_argument for bad input, std::overflow_error if the kernel is not finite,
  // and ConditioningError, ConvergenceError or MemoryLimitError when there is no verified answer.
  KernelRidge(RowMatrix x, const RowMatrix& y, Options options = {},
              const Eigen::VectorXd& weights = {})
      : options_(std::move(options)),
        points_(std::move(x)),
        dual_(y.rows(), y.cols()),
        intercept_(y.cols()) {
    residual_ = detail::fit(options_, table(points_), table(y), {weights.data(), weights.size(), 1},
                            dual_.data(), intercept_.data());
  }

  // rows × targets.
  RowMatrix predict(const RowMatrix& x) const {
    RowMatrix values(x.rows(), dual_.cols());
    detail::predict(options_, table(points_), table(dual_), table(x), values.data());
    values.rowwise() += intercept_;
    return values;
  }

  const RowMatrix& dual_coef() const { return dual_; }
  const Eigen::RowVectorXd& intercept() const { return intercept_; }
  double residual() const { return residual_; }

 private:
  static detail::Table table(const RowMatrix& m) { return {m.data(), m.rows(), m.cols()}; }

  Options options_;
  RowMatrix points_, dual_;
  Eigen::RowVectorXd intercept_;
  double residual_ = 0;
};

}  // namespace kernridge
