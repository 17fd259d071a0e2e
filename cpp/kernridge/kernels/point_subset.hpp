#pragma once

#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "kernridge/kernels/points.hpp"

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

// A copy of some of the points.
class PointSubset {
 public:
  PointSubset(const Points& from, std::span<const Index> chosen)
      : count_(std::ssize(chosen)), dimension_(from.dimension) {
    if (from.is_sparse()) row_starts_.push_back(0);
    for (const Index i : chosen) {
      values_.insert(values_.end(), from.row(i), from.row(i + 1));
      if (!from.is_sparse()) continue;
      features_.insert(features_.end(), from.features + from.start(i),
                       from.features + from.start(i + 1));
      row_starts_.push_back(std::ssize(values_));
    }
  }

  explicit PointSubset(const Points& from) : PointSubset(from, every(from.count)) {}

  Points points() const {
    return {count_, dimension_, values_.data(), features_.data(),
            row_starts_.empty() ? nullptr : row_starts_.data()};
  }

 private:
  Index count_, dimension_;
  std::vector<double> values_;
  std::vector<std::int64_t> features_, row_starts_;
};

}  // namespace kernridge
