#include "kernridge/extended/tree_product.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/extended/smoothness.hpp"
#include "kernridge/multipole/plan.hpp"
#include "kernridge/neighbours/kd_tree.hpp"

namespace kernridge::extended {
namespace {

// For each axis, a block of this many entries costs a few times as much as measuring its halves.
constexpr double kEntriesWorthHalving = 8000;
// Enough for one grid to hold a smooth kernel on three axes. A thread keeps two runs of numbers for
// each node, which then take up to 15 MB.
constexpr Index kMostNodes = 20000;
// Halving must promise to leave at most this share of a block's entries, since it has costs too.
constexpr double kShareAfterHalving = 0.8;
// Moving sums to and from a grid costs too, so its nodes must be at most this share of the points.
constexpr double kShareOnAGrid = 0.6;

// A box's own points, or a grid in their place.
struct Party {
  Index box, size;
  std::optional<Orders> grid = {};
};

struct Block {
  Party rows, cols;
  bool is_smooth = false;

  double entries() const { return double(rows.size) * double(cols.size); }
};

KdTree tree_of(const multipole::StationaryKernel& kernel, const Points& points) {
  std::vector<double> sites;
  sites.reserve(points.count * kernel.axes());
  for (Index row = 0; row < points.count; ++row) {
    for (const Index column : kernel.columns()) sites.push_back(points.row(row)[column]);
  }
  return {{points.count, kernel.axes(), sites.data()},
          Vector::Map(kernel.inverse_lengths().data(), kernel.axes())};
}

WidePoints points_in(const KdTree& tree, Index box) {
  const KdTree::Box& range = tree.boxes()[box];
  return {{range.size(), tree.points().dimension, tree.points().row(range.first)}};
}

// In length scales, squared. It is negative for a box that has no halves.
double width_to_halve(const KdTree& tree, Index box) {
  const Points corners = tree.corners(box);
  return tree.boxes()[box].left ? tree.squared_distance(corners.row(0), corners.row(1)) : -1;
}

class TreeProduct {
 public:
  TreeProduct(const multipole::StationaryKernel& kernel, const KdTree& targets,
              const KdTree& sources, double entry_error)
      : kernel_(kernel), targets_(targets), sources_(sources), entry_error_(entry_error) {
    plan(measured(0, 0));
    std::ranges::stable_sort(blocks_, {}, [](const Block& block) { return block.rows.box; });
    for (const Block& block : blocks_) entries_ += block.entries();
  }

  // Both are in the order of the trees.
  WideMatrix apply(const WideMatrix& v) const {
    const double flops = entries_ * flops_per_entry(kernel_.on_sites(), sources_.points());
    const std::map<Index, Gathered> gathered = gather_sources(v, flops);
    WideMatrix out(targets_.size(), v.high.cols());
    Stage stage("summing in extended precision", entries_);
    for (const auto& level : by_level()) {
      parallel_for(std::ssize(level), flops, [&](Index task) {
        add_box(level[task], v, gathered, out);
        for (const Block& block : level[task]) stage.advance(block.entries());
      });
    }
    return out;
  }

 private:
  // A source box's weights on a grid that is fine enough for all of its blocks.
  struct Gathered {
    Orders orders{1, 1, 1};
    std::optional<Grid> grid;
    WideMatrix weights;
  };

  static void cover(Orders& finest, const Orders& orders) {
    std::ranges::transform(finest, orders, finest.begin(), std::ranges::max);
  }

  double small_block() const { return kEntriesWorthHalving * double(kernel_.axes()); }

  Block plain(Index target, Index source) const {
    return {{target, targets_.boxes()[target].size()}, {source, sources_.boxes()[source].size()}};
  }

  Block measured(Index target, Index source) const {
    const Points rows = targets_.corners(target), cols = sources_.corners(source);
    // Unlike the errors of interpolation, the entries that are dropped all have one sign.
    const double negligible = entry_error_ / std::sqrt(double(sources_.size()));
    if (kernel_.bounds_beyond(gaps_between(rows, cols))[0] <= negligible) {
      return {{target, 0}, {source, 0}};
    }
    const auto interpolates = [&](Party& party, const Points& own, const Points& other) {
      const auto orders = orders_needed(kernel_, own, other, entry_error_);
      if (!orders || node_count(*orders) > kMostNodes) return false;
      const Index nodes = node_count(*orders);
      if (double(nodes) < kShareOnAGrid * double(party.size)) party = {party.box, nodes, orders};
      return true;
    };
    Block block = plain(target, source);
    const bool along_rows = interpolates(block.rows, rows, cols);
    block.is_smooth = interpolates(block.cols, cols, rows) && along_rows;
    return block;
  }

  void plan(const Block& block) {
    if (block.entries() == 0) return;
    const Index target = block.rows.box, source = block.cols.box;
    const double height = width_to_halve(targets_, target),
                 width = width_to_halve(sources_, source);
    if (block.entries() <= small_block() || std::max(height, width) < 0) {
      return blocks_.push_back(block);
    }
    checkpoint();
    const auto half = [&](Index which) {
      return height > width ? measured(targets_.boxes()[target].left + which, source)
                            : measured(target, sources_.boxes()[source].left + which);
    };
    const Block first = half(0), second = half(1);
    if (block.is_smooth &&
        first.entries() + second.entries() > kShareAfterHalving * block.entries()) {
      return blocks_.push_back(block);
    }
    const std::size_t before = blocks_.size();
    plan(first);
    plan(second);
    // Where halving has saved nothing, one block takes less memory than many. The tallest stay
    // apart, to give every thread some.
    double entries = 0;
    for (const Block& part : std::span(blocks_).subspan(before)) entries += part.entries();
    if (entries >= block.entries() && double(block.rows.size) < kEntriesWorthHalving / 8) {
      blocks_.resize(before);
      blocks_.push_back(block);
    }
  }

  // The blocks of each target box. Boxes of one level share no rows, so threads can take one each.
  std::vector<std::vector<std::span<const Block>>> by_level() const {
    std::vector<std::size_t> depths(targets_.boxes().size());
    for (std::size_t box = 0; box < depths.size(); ++box) {
      if (const Index left = targets_.boxes()[box].left) {
        depths[left] = depths[left + 1] = depths[box] + 1;
      }
    }
    std::vector<std::vector<std::span<const Block>>> levels(std::ranges::max(depths) + 1);
    for (auto first = blocks_.begin(), end = first; first != blocks_.end(); first = end) {
      while (end != blocks_.end() && end->rows.box == first->rows.box) ++end;
      levels[depths[first->rows.box]].emplace_back(first, end);
    }
    return levels;
  }

  std::map<Index, Gathered> gather_sources(const WideMatrix& v, double flops) const {
    std::map<Index, Gathered> gathered;
    std::vector<Index> boxes;
    for (const Block& block : blocks_) {
      if (!block.cols.grid) continue;
      if (!gathered.contains(block.cols.box)) boxes.push_back(block.cols.box);
      cover(gathered[block.cols.box].orders, *block.cols.grid);
    }
    parallel_for(std::ssize(boxes), flops, [&](Index task) {
      const Index box = boxes[task];
      const KdTree::Box& range = sources_.boxes()[box];
      auto& [orders, grid, weights] = gathered.at(box);
      grid.emplace(sources_.corners(box), orders);
      weights = grid->gather(points_in(sources_, box), v.read(range.first, range.size()));
    });
    return gathered;
  }

  // out += k(rows, the party)·(its weights).
  void add_source(const WidePoints& rows, const Party& party, const WideMatrix& v,
                  const std::map<Index, Gathered>& gathered, TwoParts<View> out) const {
    const Kernel& kernel = kernel_.on_sites();
    if (!party.grid) {
      const auto weights = v.read(sources_.boxes()[party.box].first, party.size);
      return add_block_product(kernel, rows, points_in(sources_, party.box), weights, out);
    }
    const Gathered& fine = gathered.at(party.box);
    const Grid grid(sources_.corners(party.box), *party.grid);
    const WideMatrix weights = fine.orders == *party.grid
                                   ? fine.weights
                                   : grid.gather(fine.grid->nodes(), fine.weights.read());
    add_block_product(kernel, rows, grid.nodes(), weights.read(), out);
  }

  // These blocks share their target box. Those on grids meet on the finest before they reach it.
  void add_box(std::span<const Block> blocks, const WideMatrix& v,
               const std::map<Index, Gathered>& gathered, WideMatrix& out) const {
    const Index box = blocks[0].rows.box;
    const WidePoints points = points_in(targets_, box);
    const TwoParts<View> own = out.write(targets_.boxes()[box].first, points.count);
    Orders orders{1, 1, 1};
    for (const Block& block : blocks) cover(orders, block.rows.grid.value_or(orders));
    std::optional<Grid> fine;
    WideMatrix sums(node_count(orders), v.high.cols());
    for (const Block& block : blocks) {
      if (!block.rows.grid) {
        add_source(points, block.cols, v, gathered, own);
        continue;
      }
      if (!fine) fine.emplace(targets_.corners(box), orders);
      const Grid grid(targets_.corners(box), *block.rows.grid);
      WideMatrix values(block.rows.size, v.high.cols());
      add_source(grid.nodes(), block.cols, v, gathered, values.write());
      grid.spread(values, fine->nodes(), sums.write());
    }
    if (fine) fine->spread(sums, points, own);
  }

  const multipole::StationaryKernel& kernel_;
  const KdTree &targets_, &sources_;
  const double entry_error_;
  std::vector<Block> blocks_;
  double entries_ = 0;
};

}  // namespace

void add_tree_product(const multipole::StationaryKernel& kernel, const Points& rows,
                      const Points& cols, const WideMatrix& v, double entry_error,
                      WideMatrix& out) {
  const KdTree sources = tree_of(kernel, cols);
  std::optional<KdTree> others;
  if (!multipole::same_points(rows, cols)) others.emplace(tree_of(kernel, rows));
  const KdTree& targets = others ? *others : sources;
  WideMatrix sorted(cols.count, v.high.cols());
  for (Index t = 0; t < v.high.cols(); ++t) {
    for (Index at = 0; at < cols.count; ++at) sorted.set(at, t, v(sources.rows()[at], t));
  }
  const WideMatrix sums = TreeProduct(kernel, targets, sources, entry_error).apply(sorted);
  for (Index t = 0; t < v.high.cols(); ++t) {
    for (Index at = 0; at < rows.count; ++at) out.add(targets.rows()[at], t, sums(at, t));
  }
}

}  // namespace kernridge::extended
