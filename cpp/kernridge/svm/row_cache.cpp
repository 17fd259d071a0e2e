#include "kernridge/svm/row_cache.hpp"

#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

constexpr Index kRun = 40 * kBlockUnit;

}  // namespace

RowCache::RowCache(const Kernel& kernel, const Points& points, double bytes)
    : kernel_(kernel), points_(points) {
  const double longest = double(round_up(points.count, kPanelRows));
  capacity_ = Index(std::max(2 * longest, std::min(bytes / sizeof(double), longest * longest)));
  store_.reserve(capacity_);
}

void RowCache::activate(std::vector<Index> active) {
  active_ = std::move(active);
  by_use_.clear();
  prepare();
}

void RowCache::narrow(const std::vector<Index>& kept) {
  const Index old_length = length_;
  std::vector<Index> new_position(active_.size(), -1);
  for (Index i = 0; i < std::ssize(kept); ++i) {
    new_position[kept[i]] = i;
    active_[i] = active_[kept[i]];
  }
  active_.resize(kept.size());
  for (Entry& entry : by_use_) entry.position = new_position[entry.position];
  by_use_.remove_if([](const Entry& entry) { return entry.position < 0; });
  prepare();

  // In the order of their slots, rows only ever move towards the front.
  std::vector<Entry*> by_slot;
  for (Entry& entry : by_use_) by_slot.push_back(&entry);
  std::ranges::sort(by_slot, {}, &Entry::slot);
  for (Index slot = 0; slot < std::ssize(by_slot); ++slot) {
    const double* from = store_.data() + by_slot[slot]->slot * old_length;
    double* to = store_.data() + slot * length_;
    for (Index i = 0; i < std::ssize(kept); ++i) to[i] = from[kept[i]];
    std::fill(to + kept.size(), to + length_, 0.0);
    by_slot[slot]->slot = slot;
    checkpoint();
  }
}

void RowCache::prepare() {
  const Index count = std::ssize(active_);
  length_ = round_up(count, kPanelRows);
  entries_.assign(count, by_use_.end());
  for (auto entry = by_use_.begin(); entry != by_use_.end(); ++entry)
    entries_[entry->position] = entry;
  if (kernel_.is_precomputed()) return;
  builders_.clear();
  subset_.emplace(points_, active_);
  for (Index first = 0; first < count; first += kRun) {
    builders_.emplace_back(kernel_, subset_->points(), points_)
        .load_rows(first, std::min(kRun, count - first));
    checkpoint();
  }
}

const double* RowCache::row(Index position) {
  auto& entry = entries_[position];
  if (entry != by_use_.end()) {
    by_use_.splice(by_use_.begin(), by_use_, entry);
    return store_.data() + entry->slot * length_;
  }
  Index slot = std::ssize(by_use_);
  if ((slot + 1) * length_ > capacity_) {
    slot = by_use_.back().slot;
    entries_[by_use_.back().position] = by_use_.end();
    by_use_.pop_back();
  }
  entry = by_use_.insert(by_use_.begin(), {position, slot});
  double* out = store_.data() + slot * length_;
  compute(position, out);
  return out;
}

void RowCache::compute(Index position, double* out) {
  const Index count = std::ssize(active_), point = active_[position];
  if (kernel_.is_precomputed()) {
    Buffer<double> scratch;
    kernel_.program().run(count, out, scratch, [&](Index, double* values) {
      for (Index i = 0; i < count; ++i) values[i] = points_.row(point)[active_[i]];
    });
    std::fill(out + count, out + length_, 0.0);
    return;
  }
  // One column reuses nothing that it loads, so it is several times slower than a block.
  const double flops = 8 * double(count) * kernel_.flops_per_entry(points_);
  parallel_for(std::ssize(builders_), flops, [&](Index run) {
    const auto column = as_column(out + run * kRun, std::min(kRun, count - run * kRun));
    builders_[run].fill(point, column);
  });
}

}  // namespace kernridge
