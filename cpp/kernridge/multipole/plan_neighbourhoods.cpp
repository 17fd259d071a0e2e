// With more columns nothing is interpolated, but a narrow kernel still vanishes between most pairs
// of boxes of a k-d tree.
#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/multipole/plan.hpp"

namespace kernridge::multipole {
namespace {

// Smaller leaves would skip more, but leave more of each panel idle.
constexpr Index kMostSitesPerLeaf = 2 * kBlockUnit;
// Testing one pair of boxes, for each axis, in flops.
constexpr double kTestFlops = 200;

struct Cell {
  Range sites;
  Vector low = {}, high = {};
  Index first_child = 0;  // of two, or zero in a leaf
};

// Cuts each cell in the middle of its longest side, which falls between clusters.
std::vector<Cell> build_tree(Sites& sites, std::span<const double> inverse_lengths) {
  const Index axes = std::ssize(inverse_lengths);
  std::vector<Cell> cells{{{0, sites.count()}}};
  for (std::size_t c = 0; c < cells.size(); ++c) {
    Cell& cell = cells[c];
    const Range range = cell.sites;
    cell.low = cell.high = Vector::Map(sites.at(range.first), axes);
    for (Index site = range.first; site < range.end(); ++site) {
      cell.low = cell.low.cwiseMin(Vector::Map(sites.at(site), axes));
      cell.high = cell.high.cwiseMax(Vector::Map(sites.at(site), axes));
    }
    checkpoint();
    if (range.count <= kMostSitesPerLeaf) continue;
    Index axis = 0;
    (cell.high - cell.low).cwiseProduct(Vector::Map(inverse_lengths.data(), axes)).maxCoeff(&axis);
    const Index below = sites.partition(range, axis, cell.low[axis] / 2 + cell.high[axis] / 2);
    if (below == 0 || below == range.count) continue;
    cell.first_child = std::ssize(cells);
    cells.push_back({{range.first, below}});
    cells.push_back({{range.first + below, range.count - below}});
  }
  return cells;
}

// At most `most` ranges, in order, outside which the kernel is negligible for the target.
std::vector<Range> neighbourhood(const Plan& plan, const Cell& target,
                                 const std::vector<Cell>& sources, double most) {
  std::vector<Range> found;
  for (std::vector<Index> open{0}, next; !open.empty(); open.swap(next), next.clear()) {
    Matrix gaps(plan.kernel.axes(), std::ssize(open));
    for (Index i = 0; i < gaps.cols(); ++i) {
      const Cell& source = sources[open[i]];
      gaps.col(i) = (source.low - target.high).cwiseMax(target.low - source.high).cwiseMax(0.0);
    }
    const Vector bounds = plan.kernel.bounds_beyond(gaps);
    const bool has_room = double(found.size() + 2 * open.size()) <= most;
    for (Index i = 0; i < gaps.cols(); ++i) {
      const Cell& source = sources[open[i]];
      if (bounds[i] <= plan.negligible) continue;
      if (source.first_child > 0 && has_room) {
        next.insert(next.end(), {source.first_child, source.first_child + 1});
      } else {
        found.push_back(source.sites);
      }
    }
  }
  std::ranges::sort(found, {}, &Range::first);
  return found;
}

}  // namespace

void plan_neighbourhoods(Plan& plan, const ProductWorkload& workload) {
  const std::vector<Cell> sources = build_tree(*plan.cols, plan.kernel.inverse_lengths());
  std::vector<Cell> targets =
      plan.rows == plan.cols ? sources : build_tree(*plan.rows, plan.kernel.inverse_lengths());
  std::erase_if(targets, [](const Cell& cell) { return cell.first_child > 0; });

  // Each range is held twice, in lists that may have room for as many again. A leaf has no more
  // ranges than there are sites in four leaves, so memory grows only as the rows do.
  const double spare = workload.memory_limit - plan.bytes(workload.columns);
  const double most =
      std::min(spare / double(4 * sizeof(Range) * targets.size()), 4.0 * kMostSitesPerLeaf);
  std::vector<std::vector<Range>> found(targets.size());
  const double tests = double(targets.size()) * std::min(double(sources.size()), most);
  parallel_for(std::ssize(targets), kTestFlops * double(plan.kernel.axes()) * tests,
               [&](Index t) { found[t] = neighbourhood(plan, targets[t], sources, most); });
  NearField& near = plan.near.emplace_back();
  for (std::size_t t = 0; t < targets.size(); ++t) {
    for (const Range range : found[t]) near.add(targets[t].sites, range);
  }
}

}  // namespace kernridge::multipole
