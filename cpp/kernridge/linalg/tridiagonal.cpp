#include "kernridge/linalg/tridiagonal.hpp"

#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/register_tile.hpp"

namespace kernridge {
namespace {

using namespace simd;

constexpr Index kParts = 8, kWidth = 4;

// For Width columns from `col`: a -= v·wᵀ + w·vᵀ, and then product += a·next, with a symmetric.
// Doing both in one pass halves the traffic to memory, which is what bounds the reduction.
template <int Width>
void update_and_multiply(Eigen::Map<Matrix>& a, Index col, const double* v, const double* w,
                         const double* next, double* product) {
  const Index n = a.rows();
  const auto one_entry = [&](Index i, Index j) {
    const double entry = a(i, j) -= v[i] * w[j] + w[i] * v[j];
    product[j] += entry * next[i];
    if (i != j) product[i] += entry * next[j];
  };
  Packet dots[Width], vj[Width], wj[Width], next_j[Width];
  double* columns[Width];
  for (int k = 0; k < Width; ++k) {
    for (Index i = col + k; i < col + Width; ++i) one_entry(i, col + k);
    dots[k] = splat(0.0), vj[k] = splat(v[col + k]), wj[k] = splat(w[col + k]);
    next_j[k] = splat(next[col + k]), columns[k] = &a(0, col + k);
  }
  Index i = col + Width;
  for (; i + kLanes <= n; i += kLanes) {
    const Packet vi = load(v + i), wi = load(w + i), next_i = load(next + i);
    Packet sum = load(product + i);
    KERNRIDGE_UNROLL
    for (int k = 0; k < Width; ++k) {
      const Packet entry = pnmadd(wi, vj[k], pnmadd(vi, wj[k], load(columns[k] + i)));
      pstoreu(columns[k] + i, entry);
      dots[k] = pmadd(entry, next_i, dots[k]);
      sum = pmadd(entry, next_j[k], sum);
    }
    pstoreu(product + i, sum);
  }
  for (int k = 0; k < Width; ++k) {
    product[col + k] += predux(dots[k]);
    for (Index row = i; row < n; ++row) one_entry(row, col + k);
  }
}

// Turns x into the v whose reflection maps x onto its first axis, and returns where x lands.
double make_reflection(Eigen::Ref<Vector> x) {
  const double norm = x.norm();
  // The matrix has been scaled to entries of about 1, so anything smaller is far below rounding.
  if (norm < 1e-100) {
    x.setZero();
    return 0;
  }
  const double image = -std::copysign(norm, x[0]);
  x[0] -= image;
  x /= std::sqrt(-image * x[0]);
  return image;
}

}  // namespace

Tridiagonal tridiagonalise(Eigen::Map<Matrix> a) {
  const Index n = a.rows();
  Tridiagonal t{Vector(n), Vector::Zero(n)};
  // Each step's update of the rest of the matrix waits for the next step's pass over it.
  Vector v = Vector::Zero(n), w = v, next = v;
  Matrix parts(n, kParts);
  Stage stage("reducing the matrix", 1);
  for (Index k = 0; k < n; ++k) {
    const Index rest = n - k - 1;
    // Not in place, where Eigen's rounding would follow the address of the caller's matrix.
    next.tail(rest + 1) =
        a.col(k).tail(rest + 1) - (w[k] * v.tail(rest + 1) + v[k] * w.tail(rest + 1));
    t.diagonal[k] = next[k];
    if (rest == 0) break;
    t.subdiagonal[k] = make_reflection(next.tail(rest));
    a.col(k).tail(rest) = next.tail(rest);

    parallel_for(kParts, 40 * double(rest * rest), [&](Index part) {
      parts.col(part).tail(rest).setZero();
      for (Index col = k + 1 + part * kWidth; col < n; col += kParts * kWidth) {
        for_column_tiles<kWidth>(std::min(kWidth, n - col), [&](Index offset, auto width) {
          update_and_multiply<width()>(a, col + offset, v.data(), w.data(), next.data(),
                                       &parts(0, part));
        });
      }
    });
    v.swap(next);
    w.tail(rest) = parts.bottomRows(rest).rowwise().sum();
    w.tail(rest) -= w.tail(rest).dot(v.tail(rest)) / 2 * v.tail(rest);
    stage.reach(1 - std::pow(double(rest) / double(n), 3));
  }
  return t;
}

}  // namespace kernridge
