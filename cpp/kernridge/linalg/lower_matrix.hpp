#pragma once

#include <vector>

#include "kernridge/tiles/panels.hpp"

namespace kernridge {

// The lower triangle of an n × n matrix in square tiles, about n²/2 numbers. Each row of tiles is
// one run of panels that ends with its diagonal tile, whose upper part means nothing.
template <class T>
class LowerMatrix {
 public:
  // The entries start uninitialised.
  explicit LowerMatrix(Index size) : size_(size), tile_size_(tile_size_for(size)) {
    storage_.reserve(entries(size));
  }

  static double bytes(Index size) { return double(entries(size)) * sizeof(T); }

  Index size() const { return size_; }
  Index tile_size() const { return tile_size_; }
  Index tiles() const { return ceil_div(size_, tile_size_); }

  Panels<T> tile_row(Index i) const {
    const Index first = i * tile_size_, end = std::min(size_, first + tile_size_);
    return {storage_.data() + offset(i, tile_size_), end - first, end, end * kPanelRowsOf<T>};
  }
  Panels<T> tile(Index i, Index j) const {
    return tile_row(i).col_range(j * tile_size_, tile_size_);
  }
  // The rows of tile row `first / tile_size()` from `first`, a multiple of the panel height, on.
  Panels<T> rows_from(Index first) const {
    return tile_row(first / tile_size_).row_range(first % tile_size_, tile_size_);
  }
  T& operator()(Index row, Index col) const {
    return tile_row(row / tile_size_)(row % tile_size_, col);
  }

  struct TileIndex {
    Index row, col;
  };
  // Every tile, column by column.
  std::vector<TileIndex> tile_indices() const {
    std::vector<TileIndex> indices;
    for (Index j = 0; j < tiles(); ++j) {
      for (Index i = j; i < tiles(); ++i) indices.push_back({i, j});
    }
    return indices;
  }

 private:
  // Small tiles keep threads busy on small matrices; large ones read less memory for each flop.
  static Index tile_size_for(Index size) {
    return kBlockUnit * (size < 1500 ? 2 : size < 6000 ? 5 : 10);
  }
  static Index offset(Index i, Index tile) { return i * (i + 1) / 2 * tile * tile; }
  static Index entries(Index size) {
    const Index tile = tile_size_for(size);
    return offset(size / tile, tile) + round_up(size % tile, kPanelRowsOf<T>) * size;
  }

  Index size_, tile_size_;
  Buffer<T> storage_;
};

}  // namespace kernridge
