#include "kernridge/linalg/lu.hpp"

#include <span>

#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/matmul.hpp"

namespace kernridge {
namespace {

// Halving down to this width leaves nearly all of the work to matmul.
constexpr Index kLeaf = 16;

using Block = Eigen::Ref<Matrix>;

void swap_rows(Block a, std::span<const Index> pivots) {
  parallel_for(a.cols(), 100.0 * double(a.cols()) * double(pivots.size()), [&](Index j) {
    for (Index i = 0; i < std::ssize(pivots); ++i) std::swap(a(i, j), a(pivots[i], j));
  });
}

void solve_unit_lower(Block l, Block b) {
  const Index n = l.rows(), half = n / 2, rest = n - half;
  if (n <= kLeaf) {
    for (Index j = 0; j < b.cols(); ++j) {
      for (Index k = 0; k < n; ++k) {
        for (Index i = k + 1; i < n; ++i) b(i, j) -= l(i, k) * b(k, j);
      }
    }
    return;
  }
  solve_unit_lower(l.topLeftCorner(half, half), b.topRows(half));
  matmul(writable(b.bottomRows(rest)), Update::subtract, view(l.bottomLeftCorner(rest, half)),
         view(b.topRows(half)));
  solve_unit_lower(l.bottomRightCorner(rest, rest), b.bottomRows(rest));
}

void solve_upper(Block u, Block b) {
  const Index n = u.rows(), half = n / 2, rest = n - half;
  if (n <= kLeaf) {
    for (Index j = 0; j < b.cols(); ++j) {
      for (Index k = n - 1; k >= 0; --k) {
        b(k, j) /= u(k, k);
        for (Index i = 0; i < k; ++i) b(i, j) -= u(i, k) * b(k, j);
      }
    }
    return;
  }
  solve_upper(u.bottomRightCorner(rest, rest), b.bottomRows(rest));
  matmul(writable(b.topRows(half)), Update::subtract, view(u.topRightCorner(half, rest)),
         view(b.bottomRows(rest)));
  solve_upper(u.topLeftCorner(half, half), b.topRows(half));
}

bool factor_leaf(Block a, std::span<Index> pivots, double smallest_pivot) {
  for (Index k = 0; k < a.cols(); ++k) {
    const Index below = a.rows() - k - 1;
    if (!(a.col(k).tail(below + 1).cwiseAbs().maxCoeff(&pivots[k]) > smallest_pivot)) return false;
    pivots[k] += k;
    a.row(k).swap(a.row(pivots[k]));
    a.col(k).tail(below) /= a(k, k);
    for (Index j = k + 1; j < a.cols(); ++j) a.col(j).tail(below) -= a(k, j) * a.col(k).tail(below);
  }
  return true;
}

// `a` has at least as many rows as columns. Row k was exchanged with row pivots[k].
bool factor(Block a, std::span<Index> pivots, double smallest_pivot) {
  if (a.cols() <= kLeaf) return factor_leaf(a, pivots, smallest_pivot);
  const Index half = a.cols() / 2, rest = a.cols() - half, below = a.rows() - half;
  const auto early = pivots.first(half), late = pivots.subspan(half);
  if (!factor(a.leftCols(half), early, smallest_pivot)) return false;
  swap_rows(a.rightCols(rest), early);
  solve_unit_lower(a.topLeftCorner(half, half), a.topRightCorner(half, rest));
  matmul(writable(a.bottomRightCorner(below, rest)), Update::subtract,
         view(a.bottomLeftCorner(below, half)), view(a.topRightCorner(half, rest)));
  if (!factor(a.bottomRightCorner(below, rest), late, smallest_pivot)) return false;
  swap_rows(a.bottomLeftCorner(below, half), late);
  for (Index& pivot : late) pivot += half;
  return true;
}

}  // namespace

bool lu_solve_in_place(Eigen::Map<Matrix> a, Matrix& b, double smallest_pivot) {
  std::vector<Index> pivots(a.rows());
  if (!factor(a, pivots, smallest_pivot)) return false;
  swap_rows(b, pivots);
  solve_unit_lower(a, b);
  solve_upper(a, b);
  return true;
}

}  // namespace kernridge
