#pragma once

#include <cstdint>

#include "kernridge/base/types.hpp"

namespace kernridge {

// A view of points, one to a row: dense and row-major, or compressed sparse rows whose features are
// sorted and distinct. For a precomputed kernel a point is its row of kernel values.
struct Points {
  Index count = 0, dimension = 0;
  const double* values = nullptr;
  const std::int64_t* features = nullptr;    // sparse only: the feature of each value
  const std::int64_t* row_starts = nullptr;  // sparse only: count + 1 positions in values

  bool is_sparse() const { return row_starts != nullptr; }
  Index start(Index i) const { return is_sparse() ? row_starts[i] : i * dimension; }
  Index stored(Index i) const { return start(i + 1) - start(i); }
  const double* row(Index i) const { return values + start(i); }
};

}  // namespace kernridge
