// Vecchia's likelihood: the product of each row's density given a few rows before it in the maximin
// order. The first rows lie far apart and the last close together, so it sees every length scale.
// Rows are taken in blocks that share their neighbours and one small factor, which is both cheaper
// and nearer to the true likelihood (Guinness, Technometrics 60, 2018).
#pragma once

#include <span>

#include "kernridge/kernels/derivatives.hpp"

namespace kernridge {

// It holds only which rows are conditioned on which, so it serves any kernel on the same rows.
class SparseLikelihood {
 public:
  // Neighbours are the nearest by these scales of the dense points. Beyond `most_rows`, only some
  // blocks of the finest spacings are scored, though any row may be their neighbour.
  SparseLikelihood(const Points& points, const Vector& scales, Index most_rows);

  static double bytes(Index count, Index dimension, Index most_rows);

  // How many rows are scored.
  Index count() const { return count_; }

  // With U for the sparse factor's scored rows, so that UᵀU ≈ (K + diag(ridge))⁻¹.
  struct Value {
    double log_determinant;  // -2·Σ log Uᵢᵢ
    Matrix gram;             // (U·columns)ᵀ·(U·columns)
  };
  Value evaluate(const Kernel& kernel, const Points& points, const Vector& ridge,
                 ConstView columns) const;

  // Of log_determinant + Σ shares ∘ gram, for symmetric shares.
  struct Gradient {
    Derivatives by_kernel;
    double by_log_ridge;
  };
  Gradient gradient(const Kernel& kernel, const Points& points, const Vector& ridge,
                    ConstView columns, const Matrix& shares, bool with_inputs) const;

 private:
  // Its rows are rows_[first] and on: those that are given, and then those that are scored.
  struct Block {
    Index first, given, size;
  };
  struct Factored;

  // Of `evaluate`.
  double flops(const Kernel& kernel, const Points& points) const;

  template <class Work>
  void for_each_block(const Kernel& kernel, const Points& points, const Vector& ridge,
                      ConstView columns, const Work& work) const;

  Index size_, count_ = 0;
  std::vector<Block> blocks_;
  std::vector<Index> rows_;
};

}  // namespace kernridge
