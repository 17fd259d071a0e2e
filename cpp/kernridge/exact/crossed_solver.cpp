// On a full grid with one ridge r, B = (K + r·I)⁻¹ is diagonal in the Kronecker product of the
// sets' eigenvectors (Saatçi, Scalable Inference for Structured Gaussian Process Models, 2011).
//
// Other rows are such a grid in which some cells have more noise than the least, by E. For a hole E
// is infinite, and copies of a cell are one heavier row. By Woodbury's identity c = B·(y - z),
// where z solves (B + E⁻¹)·z = B·y on those cells alone. Unless holes are wide, their neighbours
// decide them, and conjugate gradients solve that in few steps.
#include <cmath>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/crossed/crossing.hpp"
#include "kernridge/exact/exact_methods.hpp"
#include "kernridge/exact/solver.hpp"
#include "kernridge/linalg/eigensolver.hpp"

namespace kernridge {
namespace {

using crossed::Crossing;
using crossed::kronecker_product;

// The eigensolver's time for m levels is about that of this many m³ and m² flops.
constexpr double kEigenCubicFlops = 6, kEigenSquareFlops = 3000;
// One round of refinement takes the holes' residual down by this share, so that two or three do.
constexpr double kHoleTolerance = 1e-8;
// All the rounds took about this many steps with a tenth of the cells missing at random.
constexpr double kUsualHoleSteps = 60;
// The matrices over the cells that a solve holds, for each target.
constexpr double kCellMatrices = 10;

// K·v, with each row reading and writing its cell.
struct CrossedKernel {
  Matrix on_cells(const Matrix& v) const {
    Matrix cells = Matrix::Zero(crossing.cells, v.cols());
    for (Index t = 0; t < v.cols(); ++t) {
      for (Index i = 0; i < v.rows(); ++i) cells(crossing.cell_of[i], t) += v(i, t);
    }
    return cells;
  }

  Matrix times(const Matrix& v) const {
    return kronecker_product(matrices, false, on_cells(v))(crossing.cell_of,
                                                           Eigen::placeholders::all);
  }

  Crossing crossing;
  std::vector<Matrix> matrices;
};

// Thrown when the holes would take more steps than another solver is worth.
struct TooManyHoleSteps {};

class CrossedInverse {
 public:
  CrossedInverse(const CrossedKernel& kernel, const Vector& ridge, const Vector& cell_weights,
                 Index most_steps)
      : kernel_(kernel), ridge_(ridge), weights_(cell_weights), steps_left_(most_steps) {
    Vector spectrum = Vector::Ones(1);
    std::vector<Vector> values;
    for (const Matrix& matrix : kernel.matrices) {
      // The two sides of a square image are alike.
      const std::size_t done = vectors_.size();
      if (done > 0 && matrix.size() == vectors_.back().size() &&
          matrix == kernel.matrices[done - 1]) {
        vectors_.push_back(vectors_.back());
        values.push_back(values.back());
      } else {
        Matrix& own = vectors_.emplace_back(matrix);
        values.push_back(eigendecompose({own.data(), own.rows(), own.cols()}).cwiseMax(0));
      }
      spectrum = Matrix(spectrum * values.back().transpose()).reshaped().eval();
    }
    const double heaviest = weights_.maxCoeff();
    inverse_spectrum_ = (spectrum.array() + 1 / heaviest).inverse();
    for (Index cell = 0; cell < weights_.size(); ++cell) {
      if (weights_[cell] < heaviest) noisy_.push_back(cell);
    }
    if (noisy_.empty()) return;
    const Eigen::ArrayXd own = weights_(noisy_);
    inverse_excess_ = own * (heaviest / (heaviest - own));
    std::vector<Matrix> squares;
    for (const Matrix& vectors : vectors_) squares.push_back(vectors.cwiseAbs2());
    const Vector diagonal = kronecker_product(squares, false, inverse_spectrum_);
    scaling_ = (diagonal(noisy_) + inverse_excess_).cwiseInverse();
  }

  Matrix operator()(const Matrix& y) {
    const std::vector<Index>& cell_of = kernel_.crossing.cell_of;
    const auto share = [&](Index i) { return 1 / ridge_[i] / weights_[cell_of[i]]; };
    Matrix means = Matrix::Zero(weights_.size(), y.cols()), c(y.rows(), y.cols());
    for (Index t = 0; t < y.cols(); ++t) {
      for (Index i = 0; i < y.rows(); ++i) means(cell_of[i], t) += share(i) * y(i, t);
    }
    Matrix pooled = full_inverse(means);
    if (!noisy_.empty()) pooled -= full_inverse(on_noisy_cells(corrections(pooled)));
    for (Index t = 0; t < y.cols(); ++t) {
      for (Index i = 0; i < y.rows(); ++i)
        c(i, t) = share(i) * pooled(cell_of[i], t) + (y(i, t) - means(cell_of[i], t)) / ridge_[i];
    }
    return c;
  }

  Index steps() const { return steps_; }

 private:
  Matrix full_inverse(Matrix cells) const {
    cells = kronecker_product(vectors_, true, std::move(cells));
    cells.array().colwise() *= inverse_spectrum_.array();
    return kronecker_product(vectors_, false, std::move(cells));
  }

  Matrix on_noisy_cells(const Matrix& z) const {
    Matrix cells = Matrix::Zero(weights_.size(), z.cols());
    cells(noisy_, Eigen::placeholders::all) = z;
    return cells;
  }

  Matrix corrections(const Matrix& solved) {
    const Matrix b = solved(noisy_, Eigen::placeholders::all);
    CgOptions options;
    options.residual_goal = kHoleTolerance * b.colwise().norm();
    options.energy_goal = Vector::Constant(b.cols(), kInfinity);
    options.max_steps = steps_left_;
    options.abandon_early = true;
    Matrix z;
    const CgSummary summary = conjugate_gradients(
        [&](const Matrix& v) {
          Matrix image = full_inverse(on_noisy_cells(v))(noisy_, Eigen::placeholders::all);
          image += inverse_excess_.asDiagonal() * v;
          return image;
        },
        [&](const Matrix& r) { return Matrix(scaling_.asDiagonal() * r); }, b, options, z);
    if (!summary.converged && !summary.stalled) throw TooManyHoleSteps{};
    steps_ += summary.steps, steps_left_ -= summary.steps;
    return z;
  }

  const CrossedKernel& kernel_;
  const Vector &ridge_, &weights_;
  std::vector<Matrix> vectors_;
  std::vector<Index> noisy_;
  Vector inverse_spectrum_, inverse_excess_, scaling_;
  Index steps_ = 0, steps_left_;
};

class CrossedSolver final : public ExactSolver {
 public:
  using ExactSolver::ExactSolver;

  double bytes() const override {
    return iteration_bytes(size(), problem_.y.cols()) / 2 + Crossing::bytes(size());
  }

  double cost(double rival) override {
    if (!has_looked_) look(rival);
    has_looked_ = true;
    return kernel_ ? setup_flops_ + (is_full_ ? 2 : kUsualHoleSteps) * step_flops() : kInfinity;
  }

  std::optional<ExactSolution> run(double rival) override {
    const Vector& ridge = problem_.system.ridge;
    kernel_->matrices = kernel_->crossing.matrices(problem_.system.points);
    for (const Matrix& matrix : kernel_->matrices) {
      if (!matrix.allFinite()) throw kernel_overflow();
    }
    const LinearMap product = [kernel = kernel_, &ridge](const Matrix& v) {
      Matrix image = kernel->times(v);
      image += ridge.asDiagonal() * v;
      return image;
    };
    try {
      const double steps = std::min(double(problem_.options.max_steps), rival / step_flops());
      CrossedInverse inverse(*kernel_, ridge, weights_, Index(steps));
      if (auto found = solve_by_inverse(problem_.system, problem_.y, problem_.options.fit_intercept,
                                        std::ref(inverse), product, "crossed")) {
        found->steps += inverse.steps();
        return found;
      }
    } catch (const TooManyHoleSteps&) {
    }
    // The solvers that take over keep the cheap product.
    const double flops = double(problem_.y.cols()) * kernel_->crossing.product_flops();
    if (problem_.costs.take_product({0, flops, product_bytes_})) problem_.product = product;
    return std::nullopt;
  }

 private:
  Index size() const { return problem_.system.size(); }
  double columns() const { return double(problem_.y.cols() + problem_.options.fit_intercept); }
  double step_flops() const { return 2 * columns() * kernel_->crossing.product_flops(); }

  void look(double rival) {
    const RidgeSystem& system = problem_.system;
    const double most_levels = std::min({std::cbrt(rival / kEigenCubicFlops), double(size()),
                                         std::sqrt(problem_.options.memory_limit / 24)});
    auto crossing =
        Crossing::of(system.kernel, system.points, Index(most_levels), kProbeShare * rival);
    if (!crossing) {
      require(
          problem_.options.solver != Solver::crossed,
          "solver='crossed' needs rows that are most of the combinations of two or more sets, a "
          "kernel that is a product over those sets, and memory for each set's matrix. Use "
          "solver='auto'.");
      return;
    }
    double matrix_bytes = 0;
    for (const crossed::Set& set : crossing->sets) {
      const double levels = double(set.examples.size());
      matrix_bytes += 8 * levels * levels;
      setup_flops_ += levels * levels * (kEigenCubicFlops * levels + kEigenSquareFlops);
    }
    const double cell_bytes = 8 * double(crossing->cells) * columns();
    product_bytes_ = matrix_bytes + 2 * cell_bytes + 8 * double(size());
    if (!problem_.fits(bytes() + 3 * matrix_bytes + kCellMatrices * cell_bytes)) return;
    kernel_ = std::make_shared<CrossedKernel>(CrossedKernel{*std::move(crossing), {}});
    weights_ = kernel_->on_cells(system.ridge.cwiseInverse());
    is_full_ = weights_.minCoeff() == weights_.maxCoeff();
  }

  std::shared_ptr<CrossedKernel> kernel_;
  Vector weights_;  // of each cell: the sum of one over its rows' ridges
  double setup_flops_ = 0, product_bytes_ = 0;
  bool has_looked_ = false, is_full_ = false;
};

}  // namespace

std::unique_ptr<ExactSolver> crossed_solver(ExactProblem& problem) {
  return std::make_unique<CrossedSolver>(problem);
}

}  // namespace kernridge
