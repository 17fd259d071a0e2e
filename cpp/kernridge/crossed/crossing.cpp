#include "kernridge/crossed/crossing.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/linalg/matmul.hpp"

namespace kernridge::crossed {
namespace {

// With more cells than this for each row, the holes are the larger problem.
constexpr double kMostCellsPerRow = 4;
// Looking up one row in a small hash table, and packing one cell for a matrix product.
constexpr double kLookUpFlops = 200, kPackingFlops = 100;
// Each set at least doubles the cells, so few are ever held.
constexpr double kSetsHeld = 12;

// The nodes from `first` to `last`, with only the metrics that they read.
Kernel subtree(const Kernel& kernel, Index first, Index last) {
  std::vector<Metric> metrics;
  std::vector<Node> nodes(kernel.nodes().begin() + first, kernel.nodes().begin() + last + 1);
  for (Node& node : nodes) {
    if (!node.is_profile()) continue;
    metrics.push_back(kernel.metrics()[node.argument]);
    node.argument = std::ssize(metrics) - 1;
  }
  return {std::move(metrics), std::move(nodes)};
}

Index first_node(const Kernel& kernel, Index last) {
  for (Index missing = 1;; --last) {
    const Node& node = kernel.nodes()[last];
    missing += (node.operation > Operation::constant ? node.argument : 0) - 1;
    if (missing == 0) return last;
  }
}

// Visits the factors of the tree that ends at `last`, until `visit` answers false. The exponential
// of a sum over columns has a factor for each.
bool each_factor(const Kernel& kernel, Index last, Index dimension,
                 const std::function<bool(Kernel)>& visit) {
  const Node& node = kernel.nodes()[last];
  if (node.operation == Operation::product) {
    for (Index k = 0, end = last - 1; k < node.argument; ++k, end = first_node(kernel, end) - 1) {
      if (!each_factor(kernel, end, dimension, visit)) return false;
    }
    return true;
  }
  if (node.operation != Operation::exponential || !kernel.metrics()[node.argument].is_distance())
    return visit(subtree(kernel, first_node(kernel, last), last));
  const Metric& metric = kernel.metrics()[node.argument];
  for (Index k = 0; k < metric.width(dimension); ++k) {
    Metric own{metric.kind, metric.first + k, 1};
    if (!metric.scales.empty()) own.scales = {metric.scales[k]};
    if (!metric.periods.empty()) own.periods = {metric.periods[k]};
    if (!visit(Kernel({own}, {{node.operation, 0, node.parameters}}))) return false;
  }
  return true;
}

struct Levels {
  std::vector<std::int32_t> of_row;
  std::vector<Index> examples;

  Index count() const { return std::ssize(examples); }
};

class Search {
 public:
  Search(const Points& points, Index most_levels, double budget)
      : points_(points), most_levels_(std::min(most_levels, points.count / 2)), budget_(budget) {}

  // Each factor starts a set of its own. Sets that prove not to be crossed, as the two coordinates
  // of stations are not, are merged.
  bool add(Kernel factor) {
    if (factor.metrics().empty()) {
      constants_.push_back(std::move(factor));
      return true;
    }
    std::optional<Levels> levels;
    for (const Metric& metric : factor.metrics()) {
      for (Index k = metric.first; k < metric.first + metric.width(points_.dimension); ++k) {
        const double* column = points_.row(0) + k;
        std::optional<Levels> own = numbered(
            [&](Index i) { return std::bit_cast<std::uint64_t>(column[i * points_.dimension]); });
        levels = levels && own ? joint(*levels, *own) : std::move(own);
        if (!levels) return false;
      }
    }
    if (!levels) return false;
    if (levels->count() == 1) {
      constants_.push_back(std::move(factor));
      return true;
    }
    groups_.push_back({{std::move(factor)}, *std::move(levels)});
    while (groups_.size() > 2 && cells() > double(points_.count) && merge_least_crossed()) continue;
    return groups_.size() <= 2 || is_dense();
  }

  std::optional<Crossing> result() {
    if (groups_.size() < 2 || !is_dense()) return std::nullopt;
    Crossing crossing;
    crossing.cell_of.resize(points_.count);
    for (auto& [factors, levels] : groups_) {
      for (Index i = 0; i < points_.count; ++i)
        crossing.cell_of[i] += crossing.cells * levels.of_row[i];
      crossing.cells *= levels.count();
      crossing.sets.push_back({std::move(factors), std::move(levels.examples)});
    }
    std::ranges::move(constants_, std::back_inserter(crossing.sets[0].factors));
    return crossing;
  }

 private:
  struct Group {
    std::vector<Kernel> factors;
    Levels levels;
  };

  double cells() const {
    double product = 1;
    for (const Group& group : groups_) product *= double(group.levels.count());
    return product;
  }
  bool is_dense() const { return cells() <= kMostCellsPerRow * double(points_.count); }

  // Numbers the distinct keys in the order of their first rows.
  template <class Key>
  std::optional<Levels> numbered(const Key& key_of) {
    if ((budget_ -= kLookUpFlops * double(points_.count)) < 0) return std::nullopt;
    checkpoint();
    const int bits = std::bit_width(std::uint64_t(most_levels_)) + 1;
    std::vector<std::int32_t> slots(std::size_t{1} << bits, -1);
    std::vector<std::uint64_t> keys;
    Levels levels;
    levels.of_row.reserve(points_.count);
    for (Index i = 0; i < points_.count; ++i) {
      // Fibonacci hashing. A round number has only its high bits, so they are folded down first.
      const std::uint64_t key = key_of(i);
      std::size_t slot = (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits);
      while (slots[slot] >= 0 && keys[slots[slot]] != key) slot = (slot + 1) & (slots.size() - 1);
      if (slots[slot] < 0) {
        if (levels.count() == most_levels_) return std::nullopt;
        slots[slot] = std::int32_t(keys.size());
        keys.push_back(key);
        levels.examples.push_back(i);
      }
      levels.of_row.push_back(slots[slot]);
    }
    return levels;
  }

  std::optional<Levels> joint(const Levels& a, const Levels& b) {
    return numbered([&](Index i) { return std::uint64_t(a.of_row[i] * b.count() + b.of_row[i]); });
  }

  bool merge_least_crossed() {
    std::optional<Levels> best;
    double least_share = 1;
    std::size_t kept = 0, dropped = 0;
    for (std::size_t a = 0; a < groups_.size(); ++a) {
      for (std::size_t b = a + 1; b < groups_.size(); ++b) {
        std::optional<Levels> both = joint(groups_[a].levels, groups_[b].levels);
        const double pairs = double(groups_[a].levels.count() * groups_[b].levels.count());
        if (!both || double(both->count()) / pairs >= least_share) continue;
        least_share = double(both->count()) / pairs, kept = a, dropped = b;
        best = std::move(both);
      }
    }
    if (!best) return false;
    groups_[kept].levels = *std::move(best);
    std::ranges::move(groups_[dropped].factors, std::back_inserter(groups_[kept].factors));
    groups_.erase(groups_.begin() + dropped);
    return true;
  }

  const Points& points_;
  const Index most_levels_;
  double budget_;
  std::vector<Group> groups_;
  std::vector<Kernel> constants_;
};

}  // namespace

std::optional<Crossing> Crossing::of(const Kernel& kernel, const Points& points, Index most_levels,
                                     double budget) {
  const Operation root = kernel.nodes().back().operation;
  if (points.is_sparse() || points.values.are_bytes() || kernel.is_precomputed() ||
      points.dimension < 2 || (root != Operation::product && root != Operation::exponential)) {
    return std::nullopt;
  }
  Search search(points, most_levels, budget);
  const auto add = [&](Kernel factor) { return search.add(std::move(factor)); };
  if (!each_factor(kernel, std::ssize(kernel.nodes()) - 1, points.dimension, add))
    return std::nullopt;
  return search.result();
}

double Crossing::bytes(Index rows) { return double(rows) * (4 * kSetsHeld + 8); }

std::vector<Matrix> Crossing::matrices(const Points& points) const {
  std::vector<Matrix> all;
  for (const auto& [factors, examples] : sets) {
    const PointSubset levels(points, examples);
    Matrix product, own;
    for (const Kernel& factor : factors) {
      own.resize(std::ssize(examples), std::ssize(examples));
      kernel_matrix(factor, levels.points(), levels.points(), writable(own));
      if (product.size() == 0) {
        product.swap(own);
      } else {
        product.array() *= own.array();
      }
    }
    all.push_back(std::move(product));
  }
  return all;
}

double Crossing::product_flops() const {
  double each_cell = 0;
  for (const Set& set : sets) each_cell += 2 * double(set.examples.size()) + kPackingFlops;
  return double(cells) * each_cell;
}

// Each product takes the set that changes fastest, and leaves it as the slowest.
Matrix kronecker_product(const std::vector<Matrix>& matrices, bool transposed, Matrix cells) {
  Matrix next(cells.rows(), cells.cols());
  for (const Matrix& matrix : matrices) {
    const Index levels = matrix.rows(), others = cells.rows() / levels;
    for (Index t = 0; t < cells.cols(); ++t) {
      matmul(writable(Matrix::Map(next.col(t).data(), others, levels)), Update::assign,
             view(Matrix::Map(cells.col(t).data(), levels, others).transpose()),
             transposed ? view(matrix) : view(matrix.transpose()));
    }
    cells.swap(next);
  }
  return cells;
}

}  // namespace kernridge::crossed
