#include "kernridge/exact/preconditioners.hpp"

#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/exact/cost_model.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

using Blocks = std::vector<Panels<double>>;

constexpr Index kRows = 5 * kBlockUnit;

// Writes block b's part of the transpose of rows [first, first + kRows) of diag(scales)·F.
void transpose_rows(const Blocks& f, Index b, Index first, const Vector& scales,
                    Panels<double> out) {
  Index col = 0;
  for (Index earlier = 0; earlier < b; ++earlier) col += f[earlier].cols;
  for (Index j = 0; j < f[b].cols; ++j) {
    double* to = &out(col + j, 0);
    f[b].row_range(first, kRows).col_range(j, 1).visit([&](Index i, Index, double value) {
      to[i * kPanelRows] = value * scales[first + i];
    });
  }
}

// I + Fᵀ·diag(scales)²·F.
LowerMatrix<double> capacitance(const Blocks& f, Index rank, const Vector& scales) {
  LowerMatrix<double> gram = scaled_identity(rank, 1);
  Buffer<double> storage;
  const auto transposed = Panels<double>::in(storage, rank, kRows);
  transposed.set_zero();
  const Index n = scales.size();
  Stage stage("preparing the preconditioner", double(n));
  for (Index first = 0; first < n; first += kRows) {
    parallel_for(std::ssize(f), 40.0 * kRows * double(rank),
                 [&](Index b) { transpose_rows(f, b, first, scales, transposed); });
    add_outer_product(gram, transposed.col_range(0, n - first));
    stage.advance(kRows);
  }
  return gram;
}

// Fᵀ·x, for x padded to whole panels.
Matrix transposed_times(const Blocks& f, Index rank, const Matrix& x) {
  constexpr Index kParts = 16, kStrip = 2 * kBlockUnit;
  const Index n = f.front().rows, t = x.cols(), span = round_up(ceil_div(n, kParts), kStrip);
  std::vector<Matrix> parts(ceil_div(n, span), Matrix::Zero(rank, t));
  parallel_for(std::ssize(parts), 40 * double(x.size() * rank), [&](Index part) {
    Index col = 0;
    for (const Panels<double>& block : f) {
      for (Index row = part * span; row < std::min(n, (part + 1) * span); row += kStrip) {
        for (Index j = 0; j < t; ++j) {
          add_transposed_product(&parts[part](col, j), 1.0, block.row_range(row, kStrip),
                                 &x(row, j));
        }
      }
      col += block.cols;
      checkpoint();
    }
  });
  for (Index part = 1; part < std::ssize(parts); ++part) parts[0] += parts[part];
  return parts[0];
}

// x -= F·w.
void subtract_product(const Blocks& f, const Matrix& w, Matrix& x) {
  PerWorker<Buffer<double>> buffers;
  parallel_for(ceil_div(x.rows(), kRows), 40 * double(x.size() * w.rows()), [&](Index task) {
    const Index first = task * kRows;
    const auto sum = Panels<double>::in(buffers.get(), std::min(kRows, x.rows() - first), x.cols());
    sum.set_zero();
    Index col = 0;
    for (const Panels<double>& block : f) {
      multiply(sum, Update::add, block.row_range(first, kRows),
               Operand<double>::of(w.middleRows(col, block.cols)));
      col += block.cols;
    }
    sum.visit([&](Index i, Index j, double value) { x(first + i, j) -= value; });
  });
}

}  // namespace

std::optional<LinearMap> single_precision_preconditioner(const RidgeSystem& system, bool insist) {
  // A unit diagonal puts every kernel and weight within float32's range.
  const Vector diagonal = kernel_diagonal(system.kernel, system.points) + system.ridge;
  const Vector scaling = (diagonal.array() > 0).select(diagonal.array().rsqrt(), 1);
  const double noise = single_precision_noise(system.size());
  for (double shift = 0; shift < 1; shift = std::max(noise, 10 * shift)) {
    auto factor = std::make_shared<LowerMatrix<float>>(system.build<float>(scaling));
    for (Index i = 0; i < system.size(); ++i) (*factor)(i, i) += float(shift);
    if (factor_in_place(*factor, shift == 0 ? noise / 2 : 0)) {
      return [factor, scaling](const Matrix& r) {
        Matrix z = scaling.asDiagonal() * r;
        Vector size = z.cwiseAbs().colwise().maxCoeff();
        size = (size.array() > 0).select(size, 1);
        z.array().rowwise() /= size.array().transpose();
        solve_in_place(*factor, writable(z));
        return Matrix(scaling.asDiagonal() * z * size.asDiagonal());
      };
    }
    if (!insist) break;
  }
  return std::nullopt;
}

Vector safe_ridge(const RidgeSystem& system) {
  const double trace = kernel_diagonal(system.kernel, system.points).sum();
  return system.ridge.cwiseMax(trace > 0 ? 16 * kEpsilon * trace : 0).cwiseMax(1e-300);
}

PivotedCholesky low_rank_factor(const Kernel& kernel, const Points& points, const Vector& ridge) {
  constexpr std::uint64_t kSeed = 0;
  // Less than this share of a point's own variance is the rounding of the earlier pivots.
  constexpr double kSmallestPivot = 1e3 * kEpsilon;
  return {kernel, points, ridge.cwiseInverse(), kSmallestPivot, kSeed};
}

std::optional<LinearMap> low_rank_preconditioner(const Blocks& f, const Vector& ridge) {
  const Vector inverse = ridge.cwiseInverse();
  const Index n = ridge.size();
  Index rank = 0;
  for (const Panels<double>& block : f) rank += block.cols;
  if (rank == 0) return [inverse](const Matrix& r) { return Matrix(inverse.asDiagonal() * r); };
  auto core = std::make_shared<LowerMatrix<double>>(capacitance(f, rank, inverse.cwiseSqrt()));
  if (!factor_in_place(*core)) return std::nullopt;
  return [&f, core, inverse, rank, n](const Matrix& r) {
    Matrix padded = Matrix::Zero(round_up(n, kPanelRows), r.cols());
    padded.topRows(n) = inverse.asDiagonal() * r;
    Matrix w = transposed_times(f, rank, padded), z = r;
    solve_in_place(*core, writable(w));
    subtract_product(f, w, z);
    return Matrix(inverse.asDiagonal() * z);
  };
}

}  // namespace kernridge
