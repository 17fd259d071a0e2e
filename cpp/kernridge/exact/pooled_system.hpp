// A sparse factor relies on near points screening off the far ones. Where rows lie so densely that
// their differences are mostly noise, a few neighbours screen nothing, and the steps grow as the
// root of the density. So such rows are pooled first. A pool stands for its rows' weighted mean: it
// is one point at their centroid, with the smaller noise of a mean.
//
// With G for the pools' means, A' ≈ G·A·Gᵀ for the pooled system, and E for what is left of each
// row after the means around it have predicted it, in units of its deviation,
//   A⁻¹ ≈ Gᵀ·A'⁻¹·G + Eᵀ·E.
// That is positive definite for any such approximation of A'⁻¹, and exact for copies of a point.
#pragma once

#include "kernridge/exact/ridge_system.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"
#include "kernridge/neighbours/kd_tree.hpp"

namespace kernridge {

class PooledSystem {
 public:
  // The system must outlive it, and has_neighbours must hold.
  explicit PooledSystem(const RidgeSystem& system);

  // While it is being built, when that is most.
  static double construction_bytes(const Points& points);
  // When it is prepared.
  double bytes() const;
  double preparation_flops() const;

  // Pools are numbered by their positions in this tree of centroids.
  const KdTree& tree() const { return tree_; }
  const Vector& ridge() const { return ridge_; }

  // Computes E, once.
  void prepare();
  // The approximation above times r, given one of A'⁻¹.
  Matrix precondition(const Matrix& r, const LinearMap& pooled_inverse) const;

 private:
  struct Pools;
  static Pools find_pools(const RidgeSystem& system, const Vector& scales);
  PooledSystem(const RidgeSystem& system, const Vector& scales, const Pools& pools);

  // A pool of several rows. Each of them has `width_` entries of E, and then its own.
  struct Crowd {
    Index pool, first_entry;
  };

  const RidgeSystem& system_;
  KdTree tree_;
  Vector ridge_;
  // The rows of pool p are rows_[starts_[p]] and on, with these shares of its mean.
  std::vector<Index> starts_, rows_;
  std::vector<double> shares_;

  Index width_, entry_count_ = 0;
  std::vector<Crowd> crowds_;
  std::vector<Index> neighbours_;  // `width_` pools for each crowd
  Buffer<double> entries_;
};

}  // namespace kernridge
