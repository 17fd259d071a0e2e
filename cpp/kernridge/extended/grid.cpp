#include "kernridge/extended/grid.hpp"

#include <cmath>
#include <numbers>

#include "kernridge/base/parallel.hpp"

namespace kernridge::extended {
namespace {

// The product of two such numbers is exact, so a node lies just where its polynomial takes it to.
double to_half_the_digits(double value) {
  int exponent = 0;
  const float mantissa = float(std::frexp(value, &exponent));
  return std::ldexp(double(mantissa), exponent);
}

// Nodes between -1 and 1, and for each, one over the product of its distances from the others.
struct NodeRule {
  std::vector<double> nodes;
  std::vector<Number> weights;

  explicit NodeRule(int order) {
    for (int j = 0; j < order; ++j) {
      nodes.push_back(to_half_the_digits(std::sin(std::numbers::pi * ((j + 0.5) / order - 0.5))));
    }
    for (const double node : nodes) {
      Number distances{1};
      for (const double other : nodes) {
        if (other != node) distances = times(distances, {node - other});
      }
      weights.push_back((1 / Wide(distances))[0]);
    }
  }
};

const NodeRule& node_rule(int order) {
  static const std::vector<NodeRule> rules = [] {
    std::vector<NodeRule> all;
    for (int each = 0; each <= kHighestOrder; ++each) all.emplace_back(each);
    return all;
  }();
  return rules[order];
}

// Each polynomial is the product of the distances to the nodes before its own and after it.
void fill_lagrange(const NodeRule& rule, const Wide& x, Wide* values) {
  const Index order = std::ssize(rule.nodes);
  Wide before = 1, after = 1;
  for (Index j = 0; j < order; ++j) {
    values[j] = before * rule.weights[j];
    before = before * (x - rule.nodes[j]);
  }
  for (Index j = order - 1; j > 0; --j) {
    after = after * (x - rule.nodes[j]);
    values[j - 1] = values[j - 1] * after;
  }
}

}  // namespace

Side Side::of(const Points& corners, Index axis) {
  const double low = corners.row(0)[axis], high = corners.row(1)[axis], centre = low / 2 + high / 2;
  return {centre, to_half_the_digits(std::max(high - centre, centre - low))};
}

Grid::Grid(const Points& corners, const Orders& orders)
    : axes_(corners.dimension), orders_(orders) {
  for (Index axis = 0; axis < axes_; ++axis) sides_[axis] = Side::of(corners, axis);
  for (Index node = 0; node < node_count(orders); ++node) {
    for (Index axis = 0, rest = node; axis < axes_; rest /= orders[axis++]) {
      const double shift = sides_[axis].radius * node_rule(orders[axis]).nodes[rest % orders[axis]];
      const Number place = plus({sides_[axis].centre}, {shift});
      high_.push_back(place.high);
      low_.push_back(place.low);
    }
  }
}

void Grid::fill_basis(const WidePoints& points, Index first, std::vector<Wide>& basis) const {
  std::array<Wide, kHighestOrder> along;
  basis[0] = 1;
  for (Index axis = 0, filled = 1; axis < axes_; filled *= orders_[axis++]) {
    if (orders_[axis] == 1) continue;
    Wide x = 0;
    for (Index lane = 0; lane < Run::kLength; ++lane) {
      const Index at = points.start(std::min(first + lane, points.count - 1)) + axis;
      x.set(lane, {points.values[at], points.low ? points.low[at] : 0});
    }
    // The high parts are subtracted alone, or a far centre would round the low ones away.
    const Wide shift = exact_sum(x.high, -sides_[axis].centre) + Wide(x.low, 0);
    fill_lagrange(node_rule(orders_[axis]), shift / sides_[axis].radius, along.data());
    for (Index j = orders_[axis] - 1; j >= 0; --j) {
      for (Index k = 0; k < filled; ++k) basis[j * filled + k] = loose_product(basis[k], along[j]);
    }
  }
  checkpoint();
}

WideMatrix Grid::gather(const WidePoints& points, TwoParts<ConstView> weights) const {
  const Index size = node_count(orders_);
  WideMatrix gathered(size, weights.high.cols());
  std::vector<Wide> basis(size), sums;
  for (Index t = 0; t < weights.high.cols(); ++t) {
    sums.assign(size, Wide(0));
    for (Index first = 0; first < points.count; first += Run::kLength) {
      fill_basis(points, first, basis);
      Wide run = 0;
      for (Index i = first; i < std::min(points.count, first + Run::kLength); ++i) {
        run.set(i - first, weights(i, t));
      }
      for (Index node = 0; node < size; ++node) {
        accumulate(sums[node], loose_product(basis[node], run));
      }
    }
    for (Index node = 0; node < size; ++node) {
      for (Index lane = 0; lane < Run::kLength; ++lane) gathered.add(node, t, sums[node][lane]);
    }
  }
  return gathered;
}

void Grid::spread(const WideMatrix& values, const WidePoints& points, TwoParts<View> out) const {
  std::vector<Wide> basis(node_count(orders_));
  for (Index first = 0; first < points.count; first += Run::kLength) {
    fill_basis(points, first, basis);
    for (Index t = 0; t < values.high.cols(); ++t) {
      Wide sum = 0;
      for (Index node = 0; node < std::ssize(basis); ++node) {
        accumulate(sum, loose_product(basis[node], values(node, t)));
      }
      for (Index i = first; i < std::min(points.count, first + Run::kLength); ++i) {
        out.add(i, t, sum[i - first]);
      }
    }
  }
}

}  // namespace kernridge::extended
