#pragma once

#include <variant>

#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

// A symmetric matrix that stays in its tiles, in either precision. Unpacking it into a dense array
// would cost a search almost as much as inverting it.
class SymmetricMatrix {
 public:
  template <class T>
  explicit SymmetricMatrix(LowerMatrix<T> lower);

  Index size() const;
  Vector diagonal() const;

  // Copies the block whose first entry is at (row, col). `row` is a multiple of kBlockUnit.
  void read(Index row, Index col, Panels<double> out) const;

  // out = G, and out = G·v.
  void unpack(View out) const;
  void times(ConstView v, View out) const;

  // G·diag(middle)·G in G's precision, in n³ flops and n² further numbers.
  SymmetricMatrix sandwich(const Vector& middle) const;

 private:
  // Diagonal tiles are whole.
  std::variant<LowerMatrix<float>, LowerMatrix<double>> lower_;
};

}  // namespace kernridge
