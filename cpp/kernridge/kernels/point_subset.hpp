#pragma once

#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "kernridge/kernels/packing.hpp"

namespace kernridge {

// 0, 1, ..., count - 1.
inline std::vector<Index> every(Index count) {
  std::vector<Index> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// One row from each of `count` equal stretches, at places that follow no period of the data.
inline std::vector<Index> spread_rows(Index size, Index count) {
  std::vector<Index> rows;
  for (Index k = 0; k < count; ++k) {
    const Index first = k * size / count, length = (k + 1) * size / count - first;
    rows.push_back(first + Index(std::fmod(double(k) * std::numbers::phi, 1.0) * double(length)));
  }
  return rows;
}

// A copy of some of the points, stored as they are.
class PointSubset {
 public:
  PointSubset(const Points& from, std::span<const Index> chosen) {
    auto& [bytes, values, features, row_starts] = *stored_;
    if (from.values.are_bytes()) {
      const Bytes all = from.values.packing()->bytes();
      for (const Index i : chosen) bytes.insert(bytes.end(), all.row(i), all.row(i) + all.width);
      points_ =
          byte_points(std::ssize(chosen), {bytes.data(), all.width, all.width, all.is_signed});
      return;
    }
    if (from.is_sparse()) row_starts.push_back(0);
    for (const Index i : chosen) {
      values.insert(values.end(), from.row(i), from.row(i + 1));
      if (!from.is_sparse()) continue;
      features.insert(features.end(), from.features + from.start(i),
                      from.features + from.start(i + 1));
      row_starts.push_back(std::ssize(values));
    }
    points_ = with_packing({std::ssize(chosen), from.dimension, values.data(), features.data(),
                            row_starts.empty() ? nullptr : row_starts.data()});
  }

  explicit PointSubset(const Points& from) : PointSubset(from, every(from.count)) {}

  Points points() const { return points_; }

 private:
  struct Stored {
    std::vector<std::uint8_t> bytes;
    std::vector<double> values;
    std::vector<std::int64_t> features, row_starts;
  };

  std::shared_ptr<Stored> stored_ = std::make_shared<Stored>();
  Points points_;
};

}  // namespace kernridge
