// Conjugate gradients on a preconditioner of three layers: noisy dense rows are pooled, a few
// pivots take the smooth part of the kernel, and a sparse factor takes what they leave. With no
// neighbours it would be the low-rank preconditioner, and with no pivots it is Vecchia's.
#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/exact/iteration.hpp"
#include "kernridge/exact/pooled_system.hpp"
#include "kernridge/exact/preconditioners.hpp"
#include "kernridge/neighbours/column_scales.hpp"
#include "kernridge/neighbours/screening.hpp"
#include "kernridge/neighbours/sparse_factor.hpp"

namespace kernridge {
namespace {

// The preconditioned matrix is the identity plus entries whose squares sum, along a row, to about
// the screening's excess e. Where m neighbours are too few to surround a point, those entries share
// their sign and add up. Over Matérn and RBF kernels in one to nine columns, the steps to 1e-10
// were about 5 + 200·√((exp(e) - 1)·s / m), where s is 8·2^dimension, and at most 96.
constexpr double kFewestSteps = 5, kStepsPerSpread = 200;
constexpr double kSurroundingPerOrthant = 8, kMostSurrounding = 96;
// An attempt is dropped at this many times its forecast steps, and later forecasts grow likewise.
constexpr double kPatience = 8;
// The last attempt has no such limit.
constexpr int kAttempts = 2;
// A sparse factor can lie above A, where the stopping rule wants one below. So its inverse is
// multiplied by this, which changes no step, and covers condition numbers up to as much.
constexpr double kInverseMargin = 128;
// Most problems are for another solver, so the first look gets a smaller share than the later ones.
constexpr double kFirstLookShare = 0.02;
// One row's pooling and share of E, in each step and for each target.
constexpr double kPoolingStepFlops = 2500;

struct Plan {
  Index neighbours = 0, rank = 0;
  double steps = 0, step_cost = 0, cost = kInfinity, bytes = 0;
};

class SparseSolver final : public ExactSolver {
 public:
  using ExactSolver::ExactSolver;

  double bytes() const override {
    return vector_bytes() / 2 + PooledSystem::construction_bytes(system().points);
  }

  double cost(double rival) override {
    const Points& points = system().points;
    if (!has_neighbours(system().kernel, points)) return kInfinity;
    const double look = 2 * KdTree::flops(points.count, points.dimension) +
                        Screening::flops(system().kernel, points, 0);
    if (look > kFirstLookShare * rival || kFewestSteps * costs().cg_step_cost(0) > rival) {
      return kInfinity;
    }
    // It is built again for the run, so that no memory is held while other solvers look or run.
    Stage stage("sampling the kernel", 1);
    const PooledSystem pooled(system());
    plan_ = best_plan(pooled, Matrix());
    // Pivots take much memory. They are worth it against dear steps, or after a failure.
    if ((!costs().has_fast_product() || failures_ > 0) && !defers_pivots())
      try_pivots(pooled, rival);
    return plan_.cost;
  }

  std::optional<ExactSolution> run(double rival) override {
    PooledSystem pooled(system());
    if (defers_pivots()) try_pivots(pooled, rival);
    const KdTree& tree = pooled.tree();
    PivotedCholesky pivots = low_rank_factor(system().kernel, tree.points(), pooled.ridge());
    grow(pivots, plan_.rank);
    const SparseFactor factor = factor_leftover(pooled, pivots);
    pooled.prepare();

    // With V⁻¹ = UᵀU for what F·Fᵀ leaves, (F·Fᵀ + V)⁻¹ = Uᵀ·(I + UF·(UF)ᵀ)⁻¹·U.
    const auto smooth = low_rank_preconditioner(pivots.blocks(), Vector::Ones(tree.size()));
    const LinearMap pooled_inverse = [&](const Matrix& r) {
      return factor.transposed_times((*smooth)(factor.times(r)));
    };
    const LinearMap precondition = [&](const Matrix& r) {
      Matrix z = pooled.precondition(r, pooled_inverse);
      z *= kInverseMargin;
      return z;
    };
    const double patience = ++failures_ < kAttempts ? kPatience * plan_.steps : kInfinity;
    // Forecasts that grow must not bring it back after it has lost to the rival.
    if (rival / plan_.step_cost < patience) failures_ = kAttempts;
    if (!smooth) return std::nullopt;
    return iterate(problem_, "sparse", precondition,
                   {std::min(patience, rival / plan_.step_cost),
                    problem_.options.memory_limit - plan_.bytes, plan_.steps});
  }

  bool can_run_again() const override { return failures_ < kAttempts; }

 private:
  const RidgeSystem& system() const { return problem_.system; }
  const CostModel& costs() const { return problem_.costs; }
  double vector_bytes() const { return iteration_bytes(system().size(), problem_.y.cols()); }

  // These pivots stay in one process, while a cluster waits and the low-rank solver could spread
  // its own. So there they are tried only once this solver has been chosen without them.
  bool defers_pivots() const {
    return costs().spreads_plain_product() && !costs().has_fast_product() && failures_ == 0;
  }

  void grow(PivotedCholesky& pivots, Index rank) const {
    while (pivots.rank() < rank) {
      if (!pivots.grow(costs().proposals(pivots.rank()), rank - pivots.rank())) return;
    }
  }

  // Fᵀ, in which the numbers of one point lie together.
  static Matrix transposed(const PivotedCholesky& pivots, Index size) {
    Matrix explained(pivots.rank(), size);
    for (Index col = 0; const Panels<double>& block : pivots.blocks().leading) {
      block.visit([&](Index i, Index j, double value) { explained(col + j, i) = value; });
      col += block.cols;
      checkpoint();
    }
    return explained;
  }

  // The factor U of what the pivots leave. It overwrites their F with U·F.
  SparseFactor factor_leftover(const PooledSystem& pooled, PivotedCholesky& pivots) const {
    const KdTree& tree = pooled.tree();
    const Matrix explained = transposed(pivots, tree.size());
    const MaximinOrder order(tree);
    SparseFactor factor(system().kernel, tree, order, pooled.ridge(), plan_.neighbours, &explained);
    for (Index col = 0; const Panels<double>& block : pivots.blocks().leading) {
      factor.times_transposed(view(explained.middleRows(col, block.cols)), block);
      col += block.cols;
    }
    return factor;
  }

  // Doubles the rank while looking is cheap and the forecast improves.
  void try_pivots(const PooledSystem& pooled, double rival) {
    const Points points = pooled.tree().points();
    PivotedCholesky pivots = low_rank_factor(system().kernel, points, pooled.ridge());
    const double share = double(points.count) / double(system().size());
    for (Index rank = 2 * kBlockUnit; rank < points.count; rank *= 2) {
      const double look = share * costs().factor_cost(double(rank)) +
                          Screening::flops(system().kernel, points, rank);
      // A few pivots have never been seen to do better than halve the cost.
      if (plan_.cost / 2 > rival || look > kProbeShare * std::min(plan_.cost, rival) ||
          !problem_.fits(bytes_for(pooled, 0, rank))) {
        return;
      }
      grow(pivots, rank);
      const Plan plan = best_plan(pooled, transposed(pivots, points.count));
      if (!(plan.cost < plan_.cost)) return;
      plan_ = plan;
    }
  }

  double bytes_for(const PooledSystem& pooled, Index neighbours, Index rank) const {
    const Index pools = pooled.tree().size();
    const double pivots = rank > 0 ? 2 * low_rank_bytes(pools, rank, problem_.y.cols()) : 0;
    // Each layer of the preconditioner passes on a matrix with a row for each pool.
    return vector_bytes() + pooled.bytes() + SparseFactor::bytes(pools, neighbours) + pivots +
           4 * 8 * double(pools * problem_.y.cols());
  }

  Plan best_plan(const PooledSystem& pooled, const Matrix& explained) const {
    const Kernel& kernel = system().kernel;
    const Points points = pooled.tree().points();
    const Screening screening =
        Screening::measure(kernel, pooled.tree(), pooled.ridge(), &explained);
    const Index rank = explained.rows(), targets = problem_.y.cols();
    const double n = double(system().size()), share = double(points.count) / n;
    const double pivots_cost =
        costs().factor_cost(double(rank)) + costs().woodbury_cost(double(rank));
    const double pivots_step = costs().cg_step_cost(rank) - costs().cg_step_cost(0);
    const double fixed = 2 * KdTree::flops(system().size(), points.dimension) +
                         pooled.preparation_flops() + share * pivots_cost +
                         costs().step_product().setup_flops;
    const double surrounding =
        std::min(kSurroundingPerOrthant * std::exp2(screening.dimension), kMostSurrounding);
    Plan best;
    for (std::size_t k = 0; k < Screening::kNeighbours.size(); ++k) {
      Plan plan{Screening::kNeighbours[k], rank};
      plan.bytes = bytes_for(pooled, plan.neighbours, rank);
      if (!problem_.fits(plan.bytes + costs().step_product().bytes)) break;
      const double spread =
          std::sqrt(std::expm1(screening.excess[k]) * surrounding / double(plan.neighbours));
      plan.steps = std::pow(kPatience, failures_) *
                   (kFewestSteps + costs().share_of_default_digits() * kStepsPerSpread * spread);
      plan.step_cost =
          costs().cg_step_cost(0) + share * pivots_step +
          double(targets) * (n * kPoolingStepFlops +
                             2 * SparseFactor::product_flops(points.count, plan.neighbours));
      plan.cost = fixed + plan.steps * plan.step_cost +
                  SparseFactor::flops(kernel, points, plan.neighbours, rank, screening.dimension);
      if (plan.cost < best.cost) best = plan;
    }
    return best;
  }

  Plan plan_;
  int failures_ = 0;  // a run that succeeds is the last, so each is counted as it starts
};

}  // namespace

std::unique_ptr<ExactSolver> sparse_solver(ExactProblem& problem) {
  return std::make_unique<SparseSolver>(problem);
}

}  // namespace kernridge
