#include "kernridge/multipole/transfer_set.hpp"

#include "kernridge/base/parallel.hpp"

namespace kernridge::multipole {

TransferSet::TransferSet(std::vector<DifferenceSeries> series, int axes, double allowed_error,
                         Index kept, double group_bytes)
    : series_(std::move(series)), axes_(axes), allowed_error_(allowed_error) {
  for (Index t = 0; t < std::ssize(series_); ++t) {
    const double entries = double(Transfer::most_entries(axes, series_[t].degree));
    if (t == 0 || t == kept || 8 * (groups_.back().entries + entries) > group_bytes) {
      groups_.push_back({{t, 0}, 0, t < kept});
    }
    groups_.back().transfers.count += 1;
    groups_.back().entries += entries;
  }
  for (const Group& group : groups_) {
    for (Transfer& transfer : assemble(group)) {
      if (!group.is_kept) transfer.release_entries();
      transfers_.push_back(std::move(transfer));
    }
  }
}

std::vector<Transfer> TransferSet::assemble(const Group& group) const {
  std::vector<Transfer> transfers(group.transfers.count);
  parallel_for(group.transfers.count, kAssemblyFlops * group.entries, [&](Index t) {
    transfers[t] = {series_[group.transfers.first + t], axes_, allowed_error_};
  });
  return transfers;
}

int TransferSet::highest_degree() const {
  int degree = 0;
  for (const Transfer& transfer : transfers_) degree = std::max(degree, transfer.degree());
  return degree;
}

void TransferSet::for_each_group(
    const std::function<void(int, std::span<const Transfer>)>& work) const {
  for (const Group& group : groups_) {
    const auto [first, count] = group.transfers;
    if (group.is_kept) {
      work(int(first), std::span(transfers_).subspan(first, count));
    } else {
      work(int(first), assemble(group));
    }
  }
}

double TransferSet::flops() const {
  double entries = 0;
  for (const Group& group : groups_) entries += group.is_kept ? 0 : group.entries;
  return kAssemblyFlops * entries;
}

double TransferSet::bytes() const {
  double numbers = 0;
  for (const Group& group : groups_) numbers += group.is_kept ? group.entries : 0;
  for (const DifferenceSeries& series : series_) numbers += double(series.coefficients.size());
  return 8 * numbers;
}

double TransferSet::scratch_bytes() const {
  double entries = 0;
  for (const Group& group : groups_) {
    entries = std::max(entries, (group.is_kept ? 1 : 2) * group.entries);
  }
  return 8 * entries;
}

}  // namespace kernridge::multipole
