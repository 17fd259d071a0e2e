// The layout of every large matrix in the core. Rows are cut into panels as tall as the inner
// kernel's register tile, and each panel is stored column by column. The inner kernel reads this
// directly, so kernel blocks and factors are never repacked.
#pragma once

#include <algorithm>

#include "kernridge/base/buffer.hpp"
#include "kernridge/base/simd.hpp"

namespace kernridge {

// The register tile, in packets down and columns across.
#if defined(EIGEN_VECTORIZE_AVX512)
inline constexpr int kTilePackets = 3, kTileColumns = 8;
#elif defined(EIGEN_VECTORIZE_AVX2)
inline constexpr int kTilePackets = 3, kTileColumns = 4;
#elif defined(EIGEN_VECTORIZE_NEON)
inline constexpr int kTilePackets = 4, kTileColumns = 4;
#else
inline constexpr int kTilePackets = 2, kTileColumns = 4;
#endif

template <class T>
inline constexpr Index kPanelRowsOf = kTilePackets * simd::kLanesOf<T>;
inline constexpr Index kPanelRows = kPanelRowsOf<double>;

// Block sizes are multiples of this, which every panel height divides.
inline constexpr Index kBlockUnit = 48;
static_assert(kBlockUnit % kPanelRowsOf<float> == 0 && kPanelRows % kTileColumns == 0);

// A view. The last panel is stored whole; its spare rows hold finite values that mean nothing.
template <class T>
struct Panels {
  static constexpr Index kHeight = kPanelRowsOf<T>;

  T* data = nullptr;
  Index rows = 0, cols = 0;
  Index stride = 0;  // from one panel to the next

  static Panels in(Buffer<T>& buffer, Index rows, Index cols) {
    return {buffer.reserve(round_up(rows, kHeight) * cols), rows, cols, kHeight * cols};
  }

  Index count() const { return ceil_div(rows, kHeight); }
  Index rows_in(Index panel) const { return std::min(kHeight, rows - panel * kHeight); }
  T* at(Index panel, Index col = 0) const { return data + panel * stride + col * kHeight; }
  T& operator()(Index row, Index col) const { return at(row / kHeight, col)[row % kHeight]; }

  // `first` is a multiple of the panel height.
  Panels row_range(Index first, Index size) const {
    return {at(first / kHeight), std::min(size, rows - first), cols, stride};
  }
  Panels col_range(Index first, Index size) const {
    return {at(0, first), rows, std::min(size, cols - first), stride};
  }

  void set_zero() const {
    for (Index p = 0; p < count(); ++p) std::fill_n(at(p), kHeight * cols, T(0));
  }

  // Sets each entry to entry(row, col), and the spare rows to zero.
  template <class Entry>
  void assign(const Entry& entry) const {
    for (Index p = 0; p < count(); ++p) {
      const Index height = rows_in(p);
      for (Index col = 0; col < cols; ++col) {
        T* to = at(p, col);
        for (Index i = 0; i < height; ++i) to[i] = static_cast<T>(entry(p * kHeight + i, col));
        for (Index i = height; i < kHeight; ++i) to[i] = 0;
      }
    }
  }

  // Calls visitor(row, col, entry) on each entry.
  template <class Visitor>
  void visit(const Visitor& visitor) const {
    for (Index p = 0; p < count(); ++p) {
      const Index height = rows_in(p);
      for (Index col = 0; col < cols; ++col) {
        T* from = at(p, col);
        for (Index i = 0; i < height; ++i) visitor(p * kHeight + i, col, from[i]);
      }
    }
  }
};

// The right-hand factor B of a product A·B, read one number at a time and so in any layout.
template <class T>
struct Operand {
  const T* data;
  Index depth_step, col_step, panel_step;

  Operand(const T* data, Index depth_step, Index col_step, Index panel_step)
      : data(data), depth_step(depth_step), col_step(col_step), panel_step(panel_step) {}
  Operand(const T* data, Index depth_step, Index col_step)
      : Operand(data, depth_step, col_step, col_step * kPanelRowsOf<T>) {}

  static Operand transpose_of(const Panels<T>& b) { return {b.data, b.kHeight, 1, b.stride}; }
  template <class Dense>
  static Operand of(const Dense& b) {
    return {b.data(), b.rowStride(), b.colStride()};
  }

  const T* at(Index depth, Index col) const {
    return data + depth * depth_step + col / kPanelRowsOf<T> * panel_step +
           col % kPanelRowsOf<T> * col_step;
  }
};

}  // namespace kernridge
