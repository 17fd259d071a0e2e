// The order is sequential by nature. So only its coarse start is taken over all points, and then
// each region of the tree goes on by itself, in parallel. That misjudges a few spacings along the
// regions' borders, which costs nothing: any order gives a valid factor.
#include "kernridge/neighbours/maximin.hpp"

#include <cmath>

#include "kernridge/base/parallel.hpp"

namespace kernridge {
namespace {

// A region fits in the second cache level, and has this many points placed before it goes alone.
constexpr Index kRegionSize = 4096, kSharedStart = 64;
constexpr double kFlopsPerPoint = 5e4;
constexpr double kPlaced = -1;

class FarthestFirst {
 public:
  FarthestFirst(const KdTree& tree, std::vector<double>& spacings)
      : tree_(tree),
        boxes_(tree.boxes()),
        spacings_(spacings),
        gaps_(tree.size(), kInfinity),
        widest_(boxes_.size(), kInfinity) {}

  void run() {
    std::vector<Index> regions, placed(boxes_.size());
    find_regions(0, regions);
    while (widest_[0] > 0) {
      const Index region = descend(0, kRegionSize);
      place_next(0, region);
      if (++placed[region] == kSharedStart) retire(0, region);
      checkpoint();
    }
    parallel_for(std::ssize(regions), kFlopsPerPoint * double(tree_.size()), [&](Index task) {
      const Index region = regions[task];
      // Whatever is left at the end is a copy of a placed point, and keeps a spacing of zero.
      for (refresh(region); widest_[region] > 0;) place_next(region, region);
    });
  }

 private:
  void find_regions(Index box, std::vector<Index>& regions) const {
    if (boxes_[box].size() <= kRegionSize) return regions.push_back(box);
    for (const Index half : {0, 1}) find_regions(boxes_[box].left + half, regions);
  }

  // Follows the widest gap down to a leaf, or to a box of at most `size` points.
  Index descend(Index box, Index size) const {
    while (boxes_[box].left != 0 && boxes_[box].size() > size) {
      const Index left = boxes_[box].left;
      box = left + (widest_[left + 1] > widest_[left]);
    }
    return box;
  }

  // Places the farthest point of `region`, and narrows the gaps within `scope`.
  void place_next(Index scope, Index region) {
    const KdTree::Box& leaf = boxes_[descend(region, 0)];
    const Index chosen =
        std::max_element(gaps_.data() + leaf.first, gaps_.data() + leaf.end) - gaps_.data();
    spacings_[chosen] = gaps_[chosen];
    gaps_[chosen] = kPlaced;
    narrow(scope, tree_.points().row(chosen));
  }

  void narrow(Index index, const double* x) {
    if (!(tree_.squared_distance_to_box(x, index) < widest_[index])) return;
    const KdTree::Box& box = boxes_[index];
    if (box.left != 0) {
      for (const Index half : {0, 1}) narrow(box.left + half, x);
    } else {
      const Points points = tree_.points();
      for (Index at = box.first; at < box.end; ++at) {
        gaps_[at] = std::min(gaps_[at], tree_.squared_distance(x, points.row(at)));
      }
    }
    refresh(index);
  }

  void refresh(Index index) {
    const KdTree::Box& box = boxes_[index];
    widest_[index] = box.left != 0
                         ? std::max(widest_[box.left], widest_[box.left + 1])
                         : *std::max_element(gaps_.data() + box.first, gaps_.data() + box.end);
  }

  // Hides a region from the boxes above it.
  void retire(Index box, Index region) {
    if (box == region) {
      widest_[box] = kPlaced;
      return;
    }
    const Index left = boxes_[box].left;
    retire(left + (boxes_[region].first >= boxes_[left].end), region);
    refresh(box);
  }

  const KdTree& tree_;
  const std::vector<KdTree::Box>& boxes_;
  std::vector<double>& spacings_;
  // The squared distance from each point to those placed, and the largest of them in each box.
  std::vector<double> gaps_, widest_;
};

}  // namespace

MaximinOrder::MaximinOrder(const KdTree& tree, Spacings kind)
    : spacings_(tree.size(), 0.0), foremost_(tree.boxes().size()) {
  FarthestFirst(tree, spacings_).run();
  // Squared distances on a grid are often powers of two themselves, which rounding would scatter
  // over two layers. So the layers' borders lie at this multiple of those.
  constexpr double kBorder = 1.4;
  if (kind == Spacings::rounded) {
    for (double& spacing : spacings_) spacing = std::exp2(std::logb(spacing / kBorder));
  }
  const double* spacings = spacings_.data();
  for (Index index = std::ssize(foremost_) - 1; index >= 0; --index) {
    const KdTree::Box& box = tree.boxes()[index];
    if (box.left == 0) {
      foremost_[index] = std::max_element(spacings + box.first, spacings + box.end) - spacings;
    } else {
      const Index left = foremost_[box.left], right = foremost_[box.left + 1];
      foremost_[index] = spacings[right] > spacings[left] ? right : left;
    }
  }
}

}  // namespace kernridge
