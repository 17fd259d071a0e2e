// Kernels that combine with + and *. They have the formulas of Python's kernridge.kernels.
//
//   using namespace kernridge::kernels;
//   const Kernel kernel = Linear().on_columns({0}) + 0.1 * Matern({2.0, 5.0}).on_columns({1, 2});
//
// The fit throws std::invalid_argument for a parameter or a column that is out of range.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace kernridge::kernels {

// One number for all of a kernel's columns, or one for each.
struct ByColumn {
  ByColumn(double value) : values{value} {}
  ByColumn(std::initializer_list<double> each) : values(each) {}
  ByColumn(std::vector<double> each) : values(std::move(each)) {}

  std::vector<double> values;
};

class Kernel {
 public:
  enum class Kind {
    rbf,
    matern,
    laplacian,
    rational_quadratic,
    periodic,
    categorical,
    linear,
    polynomial,
    tanimoto,
    constant,
    sum,
    product
  };

  // One of the functions below with its arguments, or the sum or product of two kernels.
  struct Call {
    Kind kind;
    std::vector<ByColumn> arguments;
    std::optional<std::vector<std::int64_t>> columns;  // empty means all
  };

  Kernel(Kind kind, std::vector<ByColumn> arguments) : calls_{{kind, std::move(arguments), {}}} {}

  // The same kernel on these columns of x, counted from zero.
  [[nodiscard]] Kernel on_columns(const std::vector<std::int64_t>& columns) const {
    Kernel narrowed = *this;
    for (Call& call : narrowed.calls_) {
      if (!call.columns) {
        call.columns = columns;
        continue;
      }
      for (std::int64_t& column : *call.columns) {
        if (column < 0 || column >= std::int64_t(columns.size())) {
          throw std::invalid_argument("a term reads a column that on_columns does not give it");
        }
        column = columns[std::size_t(column)];
      }
    }
    return narrowed;
  }

  friend Kernel operator+(Kernel a, const Kernel& b) { return joined(Kind::sum, std::move(a), b); }
  friend Kernel operator*(Kernel a, const Kernel& b) {
    return joined(Kind::product, std::move(a), b);
  }
  // The factor must be positive.
  friend Kernel operator*(double factor, const Kernel& b) {
    return Kernel(Kind::constant, {factor}) * b;
  }
  friend Kernel operator*(const Kernel& a, double factor) { return factor * a; }

  // In postfix order.
  const std::vector<Call>& calls() const { return calls_; }

 private:
  static Kernel joined(Kind kind, Kernel a, const Kernel& b) {
    a.calls_.insert(a.calls_.end(), b.calls_.begin(), b.calls_.end());
    a.calls_.push_back({kind, {}, {}});
    return a;
  }

  std::vector<Call> calls_;
};

// exp(-r²/2), where r is the distance in length scales.
inline Kernel RBF(const ByColumn& length_scale = 1) { return {Kernel::Kind::rbf, {length_scale}}; }

// `nu` is 0.5, 1.5 or 2.5, from rough to smooth.
inline Kernel Matern(const ByColumn& length_scale = 1, double nu = 1.5) {
  return {Kernel::Kind::matern, {length_scale, nu}};
}

// exp(-Σ |xₖ - zₖ| / length_scaleₖ).
inline Kernel Laplacian(const ByColumn& length_scale = 1) {
  return {Kernel::Kind::laplacian, {length_scale}};
}

// (1 + r²/2α)^-α.
inline Kernel RationalQuadratic(const ByColumn& length_scale = 1, double alpha = 1) {
  return {Kernel::Kind::rational_quadratic, {length_scale, alpha}};
}

// exp(-2 Σ sin²(π(xₖ - zₖ)/periodₖ) / length_scaleₖ²).
inline Kernel Periodic(const ByColumn& length_scale = 1, const ByColumn& period = 1) {
  return {Kernel::Kind::periodic, {length_scale, period}};
}

// The product of the correlations, each from 0 to 1, of the columns in which two rows differ.
inline Kernel Categorical(const ByColumn& correlation = 0.5) {
  return {Kernel::Kind::categorical, {correlation}};
}

// x·z.
inline Kernel Linear() { return {Kernel::Kind::linear, {}}; }

// (gamma·x·z + coef0)^degree.
inline Kernel Polynomial(double degree = 3, double gamma = 1, double coef0 = 1) {
  return {Kernel::Kind::polynomial, {degree, gamma, coef0}};
}

// x·z / (x·x + z·z - x·z).
inline Kernel Tanimoto() { return {Kernel::Kind::tanimoto, {}}; }

inline Kernel Constant(double value = 1) { return {Kernel::Kind::constant, {value}}; }

}  // namespace kernridge::kernels
