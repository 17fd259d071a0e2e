// Polynomial interpolation on a box, in double-double precision.
#pragma once

#include "kernridge/extended/products.hpp"
#include "kernridge/multipole/boxes.hpp"

namespace kernridge::extended {

// The number of nodes along each axis. It is one for an axis that the points lack.
using Orders = std::array<int, multipole::kMostAxes>;

// Enough for 30 digits between boxes that are one box apart.
inline constexpr int kHighestOrder = 40;

inline Index node_count(const Orders& orders) { return Index{orders[0]} * orders[1] * orders[2]; }

// One side of a box, as centre ± radius.
struct Side {
  double centre, radius;

  // `corners` are the box's lowest and highest.
  static Side of(const Points& corners, Index axis);
};

// Chebyshev nodes, which stand in for all the points of a box wherever the kernel is smooth.
class Grid {
 public:
  Grid(const Points& corners, const Orders& orders);

  WidePoints nodes() const { return {{node_count(orders_), axes_, high_.data()}, low_.data()}; }

  // The weights on the nodes that sum every polynomial as these weights on these points do.
  WideMatrix gather(const WidePoints& points, TwoParts<ConstView> weights) const;

  // out += the polynomials that have these values on the nodes, at these points.
  void spread(const WideMatrix& values, const WidePoints& points, TwoParts<View> out) const;

 private:
  // Each node's Lagrange polynomial, at a run of points from `first` on.
  void fill_basis(const WidePoints& points, Index first, std::vector<Wide>& basis) const;

  Index axes_;
  Orders orders_;
  std::array<Side, multipole::kMostAxes> sides_{};
  std::vector<double> high_, low_;
};

}  // namespace kernridge::extended
