// Error bars without an n × n factor. The posterior mean is the best linear estimate of f(x), so
// the error variance of any other one, such as kriging from a few rows, is never below the exact
// one.
#pragma once

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/neighbours/maximin.hpp"

namespace kernridge {

class NearestRows {
 public:
  // For K + diag(ridge), where has_neighbours holds. It keeps a copy of all three.
  NearestRows(const Kernel& kernel, const Points& points, const Vector& ridge);

  static double bytes(Index count, Index dimension);

  // An upper bound on the posterior variance of f at each query.
  Vector variance(const Points& queries) const;

  // Between a few training rows, the mean logarithm of the factor by which the farther rows in use
  // lower the variance. Where that is small, those not in use would lower it less still.
  double slack() const;

  struct LeftOut {
    Matrix predictions;
    Vector variance;
  };
  // Predicts y at each query as if it had no rows within a hole, whose radius is this multiple of
  // the distance to its `kNearest`th row. A hole of zero leaves out the rows at the query itself.
  LeftOut leave_out(const Points& queries, const Vector& holes, ConstView y) const;

  static constexpr Index kNearest = 64;

 private:
  // The rows themselves, or pools of them. All is in the order of the tree.
  struct Level {
    Level(const Kernel& kernel, KdTree points, const Vector& own_noise, const Vector& own_scatter);

    KdTree tree;
    MaximinOrder order;
    Vector noise;    // the variance of the noise in a pool's mean
    Vector scatter;  // bounds the deviation of the mean of f over a pool from f at its centroid
    Vector ridge;    // both together, as the weights of kriging take them
  };
  class Kriging;

  Level pooled(const Level& finer) const;
  template <class Work>
  void for_each_query(const Points& queries, const Work& work) const;

  Kernel kernel_;
  std::vector<Level> levels_;
};

}  // namespace kernridge
