#pragma once

#include <cstdint>
#include <memory>

#include "kernridge/base/types.hpp"

namespace kernridge {

class Packing;

// A pointer to some points' numbers, with what is known of them as whole numbers (packing.hpp).
// Points that were given as bytes have no float64 until this is first read as a pointer, which
// widens them all. Blocks and products of a kernel never do that.
class PointValues {
 public:
  PointValues(const double* floats = nullptr, std::shared_ptr<Packing> packing = {})
      : floats_(floats), packing_(std::move(packing)) {}

  operator const double*() const { return are_bytes() ? widened() : floats_; }
  bool are_bytes() const { return !floats_ && packing_; }
  Packing* packing() const { return packing_.get(); }
  bool operator==(const PointValues& other) const {
    return floats_ == other.floats_ && (floats_ || packing_ == other.packing_);
  }

 private:
  const double* widened() const;

  const double* floats_;
  std::shared_ptr<Packing> packing_;
};

// A view of points, one to a row: dense and row-major, or compressed sparse rows whose features are
// sorted and distinct. For a precomputed kernel a point is its row of kernel values.
struct Points {
  Index count = 0, dimension = 0;
  PointValues values = {};
  const std::int64_t* features = nullptr;    // sparse only: the feature of each value
  const std::int64_t* row_starts = nullptr;  // sparse only: count + 1 positions in values

  bool is_sparse() const { return row_starts != nullptr; }
  Index start(Index i) const { return is_sparse() ? row_starts[i] : i * dimension; }
  Index stored(Index i) const { return start(i + 1) - start(i); }
  const double* row(Index i) const { return values + start(i); }
};

}  // namespace kernridge
