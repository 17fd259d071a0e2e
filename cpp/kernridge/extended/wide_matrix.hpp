// Matrices in double-double precision, and the arithmetic of their single entries.
#pragma once

#include "kernridge/extended/double_double.hpp"

namespace kernridge::extended {

Number plus(Number a, Number b);
Number times(Number a, Number b);

// A matrix as the sum of two of one shape.
template <class Part>
struct TwoParts {
  Part high, low;

  Number operator()(Index row, Index col) const { return {high(row, col), low(row, col)}; }
  void set(Index row, Index col, Number number) {
    high(row, col) = number.high;
    low(row, col) = number.low;
  }
  void add(Index row, Index col, Number number) { set(row, col, plus((*this)(row, col), number)); }
};

// `high` is the sum rounded to float64.
struct WideMatrix : TwoParts<Matrix> {
  WideMatrix() = default;
  WideMatrix(Index rows, Index cols);  // of zeros
  explicit WideMatrix(Matrix values);

  // Windows on all the rows, or on some.
  TwoParts<ConstView> read() const { return read(0, high.rows()); }
  TwoParts<View> write() { return write(0, high.rows()); }
  TwoParts<ConstView> read(Index first, Index count) const;
  TwoParts<View> write(Index first, Index count);

  // A single row is added to every row.
  WideMatrix& operator+=(const WideMatrix& other);
  WideMatrix& operator-=(const WideMatrix& other);

  Number column_sum(Index col) const;
};

}  // namespace kernridge::extended
