#pragma once

#include <functional>

#include "kernridge/multipole/transfer.hpp"

namespace kernridge::multipole {

// The transfer matrices for one size of box. On three columns they take a gigabyte, so only the
// first few are kept, and the others are assembled from their series, a group at a time, whenever
// they are needed.
class TransferSet {
 public:
  // Assembling one entry, in flops.
  static constexpr double kAssemblyFlops = 600;

  // A group's matrices take at most `group_bytes`, and as much again while they are assembled.
  TransferSet(std::vector<DifferenceSeries> series, int axes, double allowed_error, Index kept,
              double group_bytes);

  // Good for its sizes. Only for_each_group gives matrices that can be applied.
  const Transfer& operator[](Index transfer) const { return transfers_[transfer]; }
  int highest_degree() const;

  // Calls work(number of the first, matrices) for each group.
  void for_each_group(const std::function<void(int, std::span<const Transfer>)>& work) const;

  // What for_each_group spends on assembly.
  double flops() const;
  double bytes() const;
  double scratch_bytes() const;

 private:
  struct Group {
    Range transfers;
    double entries;
    bool is_kept;
  };
  std::vector<Transfer> assemble(const Group& group) const;

  std::vector<DifferenceSeries> series_;
  int axes_;
  double allowed_error_;
  std::vector<Group> groups_;
  std::vector<Transfer> transfers_;
};

}  // namespace kernridge::multipole
