// Exact kernel ridge regression on Eigen types. Link with kernridge::kernridge.
//
// The library is compiled for one instruction set, and your code perhaps for another, so no Eigen
// object crosses between them: the classes here are inline over a few functions on plain arrays.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels.hpp"

#if defined(_WIN32) && defined(KERNRIDGE_EXPORTS)
#define KERNRIDGE_API __declspec(dllexport)
#else
#define KERNRIDGE_API KERNRIDGE_VISIBLE
#endif

namespace kernridge {

// These mean what the arguments of the Python KernelRidge mean.
struct Options {
  double alpha = 1;
  // A name, which takes the next four options, or an expression, which has its own parameters.
  std::variant<std::string, kernels::Kernel> kernel = "linear";
  std::optional<double> gamma;  // empty is 1 / features
  double degree = 3;
  double coef0 = 1;
  double shape = 1;  // of "rational_quadratic"
  bool fit_intercept = false;
  std::string solver = "auto";
  double tol = 1e-10;
  std::int64_t max_iter = 1000;
  // In bytes. No more than 85% of the memory available is used in any case.
  double memory_limit = std::numeric_limits<double>::infinity();
};

namespace detail {

// A row-major matrix.
struct Table {
  const double* data;
  std::int64_t rows, cols;
};

struct Model;

// Writes y.rows × y.cols coefficients, y.cols intercepts, the relative residual and the error.
KERNRIDGE_API std::shared_ptr<const Model> fit(const Options& options, Table x, Table y,
                                               Table weights, double* dual, double* intercept,
                                               double* residual, double* error);
// Each writes x.rows × targets numbers.
KERNRIDGE_API void predict(const Model& model, Table x, double* out);
KERNRIDGE_API void variance(const Model& model, Table x, double* out);

}  // namespace detail

// Solves (K + αI)c = y, and predicts Σ cᵢ·k(xᵢ, x) + b. It is safe to predict from many threads.
class KernelRidge {
 public:
  using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  // Fits x (rows × features) to y (rows × targets). `weights` is empty or has one for each row.
  //
  // Throws std::invalid_argument for bad input, std::overflow_error if the kernel is not finite,
  // and ConditioningError, ConvergenceError or MemoryLimitError when there is no verified answer.
  KernelRidge(const RowMatrix& x, const RowMatrix& y, const Options& options = {},
              const Eigen::VectorXd& weights = {})
      : dual_(y.rows(), y.cols()), intercept_(y.cols()) {
    model_ = detail::fit(options, table(x), table(y), {weights.data(), weights.size(), 1},
                         dual_.data(), intercept_.data(), &residual_, &numerical_error_);
  }

  // rows × targets.
  RowMatrix predict(const RowMatrix& x) const {
    RowMatrix values(x.rows(), dual_.cols());
    detail::predict(*model_, table(x), values.data());
    return values;
  }

  // The variance of the fitted function, rows × targets, with the model read as a Gaussian process
  // of the most likely amplitude. It leaves out the noise of a new observation. The first call
  // makes and keeps a Cholesky factor, of 4·n² bytes for n training rows.
  //
  // Throws std::invalid_argument unless the kernel is positive definite, and ConditioningError or
  // MemoryLimitError if the factor cannot be made.
  RowMatrix variance(const RowMatrix& x) const {
    RowMatrix values(x.rows(), dual_.cols());
    detail::variance(*model_, table(x), values.data());
    return values;
  }

  const RowMatrix& dual_coef() const { return dual_; }
  const Eigen::RowVectorXd& intercept() const { return intercept_; }
  double residual() const { return residual_; }
  // How far predictions may be from those of exact arithmetic, as a share of y's standard
  // deviation. It is at most 100·tol, or 1e-8 if that is larger.
  double numerical_error() const { return numerical_error_; }

 private:
  static detail::Table table(const RowMatrix& m) { return {m.data(), m.rows(), m.cols()}; }

  std::shared_ptr<const detail::Model> model_;
  RowMatrix dual_;
  Eigen::RowVectorXd intercept_;
  double residual_ = 0, numerical_error_ = 0;
};

}  // namespace kernridge
