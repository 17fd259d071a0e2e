#pragma once

#include <list>
#include <optional>

#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/point_subset.hpp"

namespace kernridge {

// Rows of the kernel matrix among a set of active points, the least recently used dropped first.
class RowCache {
 public:
  // It takes at most `bytes`, but always holds two rows.
  RowCache(const Kernel& kernel, const Points& points, double bytes);

  // Makes these points the active ones, and forgets every row.
  void activate(std::vector<Index> active);
  // Keeps the active points at these ascending positions, and the rows already known for them.
  void narrow(const std::vector<Index>& kept);

  const std::vector<Index>& active() const { return active_; }

  // The kernel between the active point at this position and all of them, padded with zeros to
  // whole panels. It stays valid until two other rows have been asked for.
  const double* row(Index position);

 private:
  struct Entry {
    Index position, slot;
  };
  void prepare();
  void compute(Index position, double* out);

  const Kernel& kernel_;
  Points points_;
  Index capacity_, length_ = 0;  // in numbers: of the whole store, and of one row
  Buffer<double> store_;
  std::vector<Index> active_;
  std::optional<PointSubset> subset_;
  std::vector<BlockBuilder> builders_;  // one for each run of active points
  std::list<Entry> by_use_;             // most recent first
  std::vector<std::list<Entry>::iterator> entries_;
};

}  // namespace kernridge
