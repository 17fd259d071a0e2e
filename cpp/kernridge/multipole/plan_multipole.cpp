// The black-box fast multipole method of Fong and Darve (J. Comput. Phys. 228, 2009): between two
// boxes on which the kernel is smooth, it is a short sum of polynomials in x times polynomials in
// z, so the block is applied through the sources' moments. Here no rule says which boxes those are.
// Starting from one box, each pair is dropped, interpolated, summed directly or halved, whichever
// is cheapest among those that are measured to be exact. So the boxes follow the points, however
// they cluster.
#include <cmath>
#include <unordered_map>

#include "kernridge/base/parallel.hpp"
#include "kernridge/multipole/plan.hpp"

namespace kernridge::multipole {
namespace {

// What trimming a transfer matrix may add to the error, in units of rounding of the kernel's peak.
constexpr double kTrimmedRoundings = 4;
// Transfer matrices are kept up to this size, which holds all of them on one or two columns.
constexpr double kMostKeptBytes = 128e6;
// A group of the others has room for the largest matrix, and for several of a usual size.
constexpr double kMostGroupBytes = 96e6;
// A usual series has this many coefficients along each axis.
constexpr double kUsualSeriesSide = 25;
// Planning one pair of boxes, and the idle lanes of small boxes, in flops.
constexpr double kPairOverhead = 5000;
// Smaller boxes need lower degrees, and their pairs cost about this share. Half or twice as much
// changes the time by a few percent.
constexpr double kChildPairShare = 0.5;
// A kernel that is smooth nowhere would be halved until there were about n² pairs.
constexpr Index kMostPairsPerSite = 16, kMostPairsBeyondThat = Index{1} << 20;
// Separations are packed into one key, with this many bits for each axis.
constexpr int kSeparationBits = 21;

// The pairs of boxes that lie equally far apart, which share one block of the kernel.
struct Spacing {
  Separation separation;
  Index pairs = 0;
  double direct_flops = 0, saved_flops = 0;
  bool negligible = false;
  std::optional<DifferenceSeries> series = {};
  double entries = 0, transfer_flops = kInfinity, flops_per_site = 0;
  int transfer = -1;

  double saving_per_entry() const { return saved_flops / entries; }
};

struct Pair {
  int target, source, spacing, mirrored_axes;
};

class Planner {
 public:
  Planner(Plan& plan, const ProductWorkload& workload, const Bounds& cube)
      : plan_(plan),
        workload_(workload),
        axes_(int(plan.kernel.axes())),
        flops_per_entry_(plan.flops_per_entry(workload.columns)),
        half_widths_(cube.half_widths),
        targets_{{{0, plan.rows->count()}, cube.centre}},
        sources_{{{0, plan.cols->count()}, cube.centre}} {
    add_pair(0, 0);
  }

  void run() {
    while (!pairs_.empty()) {
      find_negligible_spacings();
      fit_spacings();
      halve_pairs(settle_pairs(build_transfers()));
    }
  }

 private:
  double direct_flops(const Pair& pair) const {
    return flops_per_entry_ * NearField::padded_entries(targets_[pair.target].sites.count,
                                                        sources_[pair.source].sites.count);
  }

  double far_flops(const Pair& pair) const {
    const Spacing& spacing = spacings_[pair.spacing];
    const Index sites = targets_[pair.target].sites.count + sources_[pair.source].sites.count;
    return spacing.transfer_flops + spacing.flops_per_site * double(sites);
  }

  double spare_bytes() const {
    // Each pair is copied once as it is settled, into a list that may have room for as many again.
    return workload_.memory_limit - plan_.bytes(workload_.columns) -
           double(3 * sizeof(Pair) * pairs_.size());
  }

  void add_pair(int target, int source) {
    Pair pair{target, source, 0, 0};
    Separation separation{};
    std::uint64_t key = 0;
    for (int axis = 0; axis < axes_; ++axis) {
      const double gap = targets_[target].centre[axis] - sources_[source].centre[axis];
      separation[axis] = int(std::abs(gap) / (2 * half_widths_[axis]) + 0.5);
      pair.mirrored_axes |= int(gap < 0) << axis;
      key = key << kSeparationBits | std::uint64_t(separation[axis]);
    }
    const auto [found, is_new] = spacing_of_key_.try_emplace(key, int(spacings_.size()));
    if (is_new) spacings_.push_back({separation});
    pair.spacing = found->second;
    spacings_[pair.spacing].pairs += 1;
    spacings_[pair.spacing].direct_flops += direct_flops(pair);
    pairs_.push_back(pair);
  }

  void find_negligible_spacings() {
    Matrix gaps(axes_, std::ssize(spacings_));
    for (Index s = 0; s < gaps.cols(); ++s) {
      for (int axis = 0; axis < axes_; ++axis) {
        gaps(axis, s) = 2 * half_widths_[axis] * std::max(spacings_[s].separation[axis] - 1, 0);
      }
    }
    const Vector bounds = plan_.kernel.bounds_beyond(gaps);
    for (Index s = 0; s < gaps.cols(); ++s) {
      spacings_[s].negligible = bounds[s] <= plan_.negligible;
    }
  }

  void fit_spacings() {
    const double series_bytes = 8 * std::pow(kUsualSeriesSide, axes_) * double(spacings_.size());
    if (series_bytes > spare_bytes() / 4) return;
    const double fit_flops = fit_series_flops(plan_.kernel), columns = double(workload_.columns);
    parallel_for(std::ssize(spacings_), fit_flops * double(spacings_.size()), [&](Index s) {
      Spacing& spacing = spacings_[s];
      if (spacing.negligible || spacing.direct_flops * workload_.products < 2 * fit_flops) return;
      spacing.series = fit_series(plan_.kernel, spacing.separation, half_widths_);
      if (!spacing.series) return;
      const int degree = spacing.series->degree;
      const Index entries = Transfer::most_entries(axes_, degree);
      spacing.entries = double(entries);
      spacing.transfer_flops = columns * FarField::pair_flops(entries, basis_size(axes_, degree));
      // A box takes its moments once for all its pairs, of which it has at least about this many.
      const double sharing = std::pow(3, axes_);
      spacing.flops_per_site = columns * ChebyshevBasis::flops_per_site(axes_, degree) / sharing;
    });
  }

  // Those that save more than they cost, the best first.
  TransferSet build_transfers() {
    for (const Pair& pair : pairs_) {
      spacings_[pair.spacing].saved_flops += std::max(0.0, direct_flops(pair) - far_flops(pair));
    }
    std::vector<Spacing*> candidates;
    for (Spacing& spacing : spacings_) {
      if (spacing.series) candidates.push_back(&spacing);
    }
    std::ranges::stable_sort(candidates, std::greater{}, &Spacing::saving_per_entry);
    // Smaller boxes need their share too.
    const double spare = spare_bytes(), group_bytes = std::min(kMostGroupBytes, spare / 8);
    double room = std::min(kMostKeptBytes - kept_bytes_, spare / 4);
    std::vector<DifferenceSeries> chosen;
    Index kept = 0;
    for (Spacing* spacing : candidates) {
      const double bytes = 8 * spacing->entries;
      const bool is_kept = kept == std::ssize(chosen) && bytes <= room;
      const double assemblies = 1 / workload_.products + (is_kept ? 0 : double(workload_.columns));
      const bool pays = spacing->saving_per_entry() > TransferSet::kAssemblyFlops * assemblies;
      if (!pays || bytes > group_bytes) continue;
      if (is_kept) {
        kept += 1;
        kept_bytes_ += bytes;
        room -= bytes;
      }
      spacing->transfer = int(chosen.size());
      chosen.push_back(*spacing->series);
    }
    const double allowed_error = kTrimmedRoundings * kEpsilon * plan_.kernel.peak();
    return {std::move(chosen), axes_, allowed_error, kept, group_bytes};
  }

  // Halving a pair pays if each of its children would cost more summed directly than the pairs of
  // this size cost, on average, where they need not be.
  double flops_worth_halving() const {
    double flops = 0, pairs = 0;
    for (const Spacing& spacing : spacings_) {
      if (spacing.series) flops += spacing.transfer_flops * double(spacing.pairs);
      if (spacing.series || spacing.negligible) pairs += double(spacing.pairs);
    }
    return children_per_pair_ * (kChildPairShare * flops / std::max(pairs, 1.0) + kPairOverhead);
  }

  bool can_halve(const Pair& pair) const {
    const Separation& separation = spacings_[pair.spacing].separation;
    return std::ranges::max(separation) < (1 << (kSeparationBits - 1)) &&
           multipole::can_halve(targets_[pair.target], half_widths_, axes_) &&
           multipole::can_halve(sources_[pair.source], half_widths_, axes_);
  }

  // Adds the near and far blocks of this size to the plan, and returns the pairs to be halved.
  std::vector<Pair> settle_pairs(TransferSet transfers) {
    const double worth_halving = flops_worth_halving();
    const Index sites = plan_.rows->count() + plan_.cols->count();
    const double most_children = std::min(double(kMostPairsPerSite * sites + kMostPairsBeyondThat),
                                          spare_bytes() / 2 / (3 * sizeof(Pair)));
    const double most_halved = most_children / std::pow(4, axes_);
    NearField near;
    std::vector<FarPair> far;
    std::vector<Pair> halved;
    for (const Pair& pair : pairs_) {
      const Spacing& spacing = spacings_[pair.spacing];
      if (spacing.negligible) continue;
      const double direct = direct_flops(pair);
      if (spacing.transfer >= 0 && far_flops(pair) < direct) {
        far.push_back({pair.target, pair.source, spacing.transfer, pair.mirrored_axes});
      } else if (direct > worth_halving && double(halved.size()) < most_halved && can_halve(pair)) {
        halved.push_back(pair);
      } else {
        near.add(targets_[pair.target].sites, sources_[pair.source].sites);
      }
    }
    plan_.near.push_back(std::move(near));
    if (!far.empty()) {
      far.shrink_to_fit();
      plan_.far.emplace_back(axes_, half_widths_, targets_, sources_, std::move(transfers),
                             std::move(far));
    }
    return halved;
  }

  // Moves on to the boxes of half the size. The pairs stay sorted by target, and then by source.
  void halve_pairs(const std::vector<Pair>& parents) {
    const bool shared = plan_.rows == plan_.cols;
    std::vector<char> chosen_targets(targets_.size()), chosen_sources(sources_.size());
    for (const Pair& pair : parents) {
      chosen_targets[pair.target] = true;
      (shared ? chosen_targets : chosen_sources)[pair.source] = true;
    }
    Children targets = halve(*plan_.rows, targets_, chosen_targets, half_widths_);
    Children sources =
        shared ? targets : halve(*plan_.cols, sources_, chosen_sources, half_widths_);
    targets_ = std::move(targets.boxes);
    sources_ = std::move(sources.boxes);
    for (double& half_width : half_widths_) half_width /= 2;

    pairs_.clear();
    spacings_.clear();
    spacing_of_key_.clear();
    for (auto first = parents.begin(), end = first; first != parents.end(); first = end) {
      while (end != parents.end() && end->target == first->target) ++end;
      for (int t = targets.starts[first->target]; t < targets.starts[first->target + 1]; ++t) {
        for (const Pair& parent : std::span(first, end)) {
          for (int s = sources.starts[parent.source]; s < sources.starts[parent.source + 1]; ++s) {
            add_pair(t, s);
          }
        }
      }
      checkpoint();
    }
    children_per_pair_ = double(pairs_.size()) / double(std::max<std::size_t>(parents.size(), 1));
  }

  Plan& plan_;
  const ProductWorkload& workload_;
  const int axes_;
  const double flops_per_entry_;
  double kept_bytes_ = 0;

  // All of these describe the current size of box.
  Coordinates half_widths_;
  std::vector<Box> targets_, sources_;
  std::vector<Pair> pairs_;
  double children_per_pair_ = 1;  // at most 4ᵈ, and fewer for points on a curve or a surface
  std::vector<Spacing> spacings_;
  std::unordered_map<std::uint64_t, int> spacing_of_key_;
};

}  // namespace

bool plan_multipole(Plan& plan, const ProductWorkload& workload) {
  const auto cube = bounding_cube(*plan.rows, *plan.cols, plan.kernel.inverse_lengths());
  if (cube) Planner(plan, workload, *cube).run();
  return cube.has_value();
}

}  // namespace kernridge::multipole
