#include "kernridge/extended/wide_matrix.hpp"

namespace kernridge::extended {
namespace {

// Knuth's two-sum.
Number unrounded_sum(double a, double b) {
  const double sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

void add_signed(WideMatrix& total, double sign, const WideMatrix& term) {
  for (Index col = 0; col < total.high.cols(); ++col) {
    for (Index row = 0; row < total.high.rows(); ++row) {
      const auto [high, low] = term(term.high.rows() == 1 ? 0 : row, col);
      total.add(row, col, {sign * high, sign * low});
    }
  }
}

}  // namespace

Number plus(Number a, Number b) {
  const Number rough = unrounded_sum(a.high, b.high);
  return unrounded_sum(rough.high, rough.low + (a.low + b.low));
}

Number times(Number a, Number b) {
  const double high = a.high * b.high;
  const double error = product_error(a.high, b.high, high)[0];  // MinGW's std::fma is not exact
  return unrounded_sum(high, error + (a.high * b.low + a.low * b.high));
}

WideMatrix::WideMatrix(Index rows, Index cols) : WideMatrix(Matrix::Zero(rows, cols)) {}

WideMatrix::WideMatrix(Matrix values) {
  high = std::move(values);
  low.setZero(high.rows(), high.cols());
}

TwoParts<ConstView> WideMatrix::read(Index first, Index count) const {
  return {view(high.middleRows(first, count)), view(low.middleRows(first, count))};
}

TwoParts<View> WideMatrix::write(Index first, Index count) {
  return {writable(high.middleRows(first, count)), writable(low.middleRows(first, count))};
}

WideMatrix& WideMatrix::operator+=(const WideMatrix& other) {
  add_signed(*this, 1, other);
  return *this;
}

WideMatrix& WideMatrix::operator-=(const WideMatrix& other) {
  add_signed(*this, -1, other);
  return *this;
}

Number WideMatrix::column_sum(Index col) const {
  Number sum;
  for (Index row = 0; row < high.rows(); ++row) sum = plus(sum, (*this)(row, col));
  return sum;
}

}  // namespace kernridge::extended
