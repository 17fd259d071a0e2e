// Householder reduction and implicit QL. Reflections and rotations act on each row of the
// eigenvector matrix separately, so they are applied to a panel at a time while it is in cache.
#include "kernridge/linalg/eigensolver.hpp"

#include <cmath>
#include <numeric>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/tridiagonal.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

using namespace simd;

// q ← q·H₀·H₁···, a few reflections at a time as q -= (q·V)·T·Vᵀ.
void reflect(Panels<double> q, const Eigen::Map<Matrix>& a) {
  constexpr Index kGroup = 32;
  const Index n = a.rows();
  PerWorker<Buffer<double>> buffers;
  Buffer<double> storage;
  for (Index first = 0; first < n - 1; first += kGroup) {
    const Index count = std::min(kGroup, n - 1 - first), rest = n - 1 - first;
    const auto v = Panels<double>::in(storage, rest, count);
    v.assign([&](Index i, Index j) { return i >= j ? a(first + 1 + i, first + j) : 0; });
    Matrix overlaps(count, count), plain(rest, count);
    v.visit([&](Index i, Index j, double value) { plain(i, j) = value; });
    for (Index j = 0; j < count; ++j) {
      for (Index i = 0; i < j; ++i) overlaps(i, j) = plain.col(i).dot(plain.col(j));
    }
    parallel_for(ceil_div(n, kBlockUnit), 4.0 * double(n * rest * count), [&](Index task) {
      const auto rows = q.row_range(task * kBlockUnit, kBlockUnit).col_range(first + 1, rest);
      const auto along = Panels<double>::in(buffers.get(), rows.rows, count);
      multiply(along, Update::assign, rows, Operand<double>::of(plain));
      for (Index j = 1; j < count; ++j) {
        multiply(along.col_range(j, 1), Update::subtract, along.col_range(0, j),
                 Operand<double>::of(overlaps.col(j)));
      }
      multiply(rows, Update::subtract, along, Operand<double>::transpose_of(v));
    });
  }
}

// Plane rotations, queued until there are enough to be worth a pass over the vectors.
class Rotations {
 public:
  explicit Rotations(Panels<double> q) : q_(q) {}

  // A sweep rotates the columns (last - 1, last), then (last - 2, last - 1), and so on.
  void begin_sweep(Index last) {
    if (std::ssize(angles_) > kQueued) apply();
    sweeps_.push_back({last, 0});
  }
  void add(double cosine, double sine) {
    angles_.push_back({cosine, sine});
    ++sweeps_.back().count;
  }

  void apply() {
    parallel_for(q_.count(), 8.0 * double(q_.rows) * double(angles_.size()), [&](Index p) {
      const Angle* angle = angles_.data();
      for (const auto [last, count] : sweeps_) {
        double* column = q_.at(p, last);
        Packet carried[kTilePackets];
        for (int i = 0; i < kTilePackets; ++i) carried[i] = load(column + i * kLanes);
        for (Index k = 0; k < count; ++k, ++angle, column -= kPanelRows) {
          const Packet c = splat(angle->cosine), s = splat(angle->sine);
          KERNRIDGE_UNROLL
          for (int i = 0; i < kTilePackets; ++i) {
            const Packet left = load(column - kPanelRows + i * kLanes);
            pstoreu(column + i * kLanes, pmadd(s, left, pmul(c, carried[i])));
            carried[i] = pnmadd(s, carried[i], pmul(c, left));
          }
        }
        for (int i = 0; i < kTilePackets; ++i) pstoreu(column + i * kLanes, carried[i]);
      }
    });
    sweeps_.clear();
    angles_.clear();
  }

 private:
  static constexpr Index kQueued = 100'000;
  struct Sweep {
    Index last, count;
  };
  struct Angle {
    double cosine, sine;
  };
  Panels<double> q_;
  std::vector<Sweep> sweeps_;
  std::vector<Angle> angles_;
};

// One QL step with Wilkinson's shift on the unreduced block [top, last].
void ql_sweep(Vector& d, Vector& e, Index top, Index last, Rotations& rotations) {
  const double half_gap = (d[top + 1] - d[top]) / (2 * e[top]);
  double pivot =
      d[last] - d[top] + e[top] / (half_gap + std::copysign(std::hypot(half_gap, 1.0), half_gap));
  double sine = 1, cosine = 1, moved = 0;
  rotations.begin_sweep(last);
  for (Index i = last - 1; i >= top; --i) {
    const double bulge = sine * e[i], coupling = cosine * e[i];
    const double length = e[i + 1] = std::sqrt(bulge * bulge + pivot * pivot);
    if (length == 0) {
      d[i + 1] -= moved;
      e[last] = 0;
      return;
    }
    sine = bulge / length;
    cosine = pivot / length;
    const double below = d[i + 1] - moved, spread = (d[i] - below) * sine + 2 * cosine * coupling;
    moved = sine * spread;
    d[i + 1] = below + moved;
    pivot = cosine * spread - coupling;
    rotations.add(cosine, sine);
  }
  d[top] -= moved;
  e[top] = pivot;
  e[last] = 0;
}

void diagonalise(Tridiagonal& t, Panels<double> q) {
  const Index n = q.rows;
  Vector &d = t.diagonal, &e = t.subdiagonal;
  // The reduction has already left rounding of this size in every entry.
  const double negligible = kEpsilon / 2 * (d.cwiseAbs() + e.cwiseAbs()).maxCoeff();
  Index sweeps_left = 30 * n;
  Rotations rotations(q);
  Stage stage("finding eigenvectors", 1);
  for (Index top = 0; top < n; ++top) {
    while (true) {
      Index last = top;
      while (last < n - 1 && std::abs(e[last]) > negligible) ++last;
      if (last == top) break;
      if (--sweeps_left < 0) throw ConvergenceError("The eigenvalues did not converge.");
      ql_sweep(d, e, top, last, rotations);
    }
    stage.reach(1 - std::pow(1 - double(top) / double(n), 2));
  }
  rotations.apply();
}

}  // namespace

Vector eigendecompose(Eigen::Map<Matrix> a) {
  const Index n = a.rows();
  require(n > 0 && n == a.cols() && a.allFinite(), "the matrix must be square and finite");
  const double largest = a.cwiseAbs().maxCoeff();
  const double unit = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
  a /= unit;
  Tridiagonal t = tridiagonalise(a);

  Buffer<double> storage;
  const auto q = Panels<double>::in(storage, n, n);
  parallel_for(q.count(), 40.0 * double(a.size()),
               [&](Index p) { q.row_range(p * kPanelRows, kPanelRows).set_zero(); });
  for (Index i = 0; i < n; ++i) q(i, i) = 1;
  reflect(q, a);
  diagonalise(t, q);

  std::vector<Index> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index i) { return t.diagonal[i]; });
  parallel_for(n, 40.0 * double(a.size()), [&](Index j) {
    q.col_range(order[j], 1).visit([&](Index i, Index, double value) { a(i, j) = value; });
  });
  return unit * t.diagonal(order);
}

}  // namespace kernridge
