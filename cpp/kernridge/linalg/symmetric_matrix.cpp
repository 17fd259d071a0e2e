#include "kernridge/linalg/symmetric_matrix.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/symmetric_products.hpp"

namespace kernridge {
namespace {

constexpr double kFlopsPerMove = 40;

template <class T>
void mirror_diagonal_tiles(const LowerMatrix<T>& lower) {
  for (Index t = 0; t < lower.tiles(); ++t) {
    const Panels<T> tile = lower.tile(t, t);
    for (Index i = 0; i < tile.rows; ++i) {
      const T* row = &tile(i, 0);
      for (Index j = 0; j < i; ++j) tile(j, i) = row[j * tile.kHeight];
    }
  }
}

template <class T, class Out>
void read_block(const LowerMatrix<T>& lower, Index row, Index col, Panels<Out> out) {
  constexpr Index kHeight = kPanelRowsOf<Out>, kStoredHeight = kPanelRowsOf<T>;
  static_assert(kStoredHeight % kHeight == 0);
  const Index tile = lower.tile_size();
  for (Index p = 0; p < out.count(); ++p) {
    const Index first = row + p * kHeight, height = out.rows_in(p);
    const Index stored = std::clamp<Index>((first / tile + 1) * tile - col, 0, out.cols);
    const T* from = &lower(first, 0);
    for (Index j = 0; j < stored; ++j) {
      std::copy_n(from + (col + j) * kStoredHeight, kHeight, out.at(p, j));
    }
    // Above the diagonal, a stored panel at a time.
    for (Index j = stored; j < out.cols;) {
      const Index end = std::min(out.cols, round_up(col + j + 1, kStoredHeight) - col);
      for (from = &lower(col + j, first); j < end; ++j, ++from) {
        for (Index i = 0; i < height; ++i) out.at(p, j)[i] = from[i * kStoredHeight];
      }
    }
    for (Index j = 0; j < out.cols && height < kHeight; ++j) {
      std::fill(out.at(p, j) + height, out.at(p, j) + kHeight, Out(0));
    }
  }
}

template <class T>
LowerMatrix<T> sandwich_of(const LowerMatrix<T>& g, const Vector& middle) {
  const Index n = g.size(), size = g.tile_size();
  Buffer<T> storage;
  const auto whole = Panels<T>::in(storage, n, n);
  parallel_for(g.tiles(), kFlopsPerMove * double(n * n),
               [&](Index i) { read_block(g, i * size, 0, whole.row_range(i * size, size)); });
  LowerMatrix<T> result(n);
  PerWorker<Buffer<T>> buffers;
  parallel_for(g.tiles(), double(n) * double(n * n), [&](Index task) {
    const Index i = g.tiles() - 1 - task;  // longest first
    result.tile_row(i).set_zero();
    for (Index k = 0; k < n; k += size) {
      const Panels<T> strip = whole.col_range(k, size), own = strip.row_range(i * size, size);
      const auto scaled = Panels<T>::in(buffers.get(), own.rows, own.cols);
      using Run = Eigen::Array<T, kPanelRowsOf<T>, 1>;
      for (Index p = 0; p < own.count(); ++p) {
        for (Index j = 0; j < own.cols; ++j) {
          Run::Map(scaled.at(p, j)) = Run::Map(own.at(p, j)) * T(middle[k + j]);
        }
      }
      multiply(result.tile_row(i), Update::add, scaled, Operand<T>::transpose_of(strip));
      checkpoint();
    }
  });
  return result;
}

}  // namespace

template <class T>
SymmetricMatrix::SymmetricMatrix(LowerMatrix<T> lower) : lower_(std::move(lower)) {
  mirror_diagonal_tiles(std::get<LowerMatrix<T>>(lower_));
}

template SymmetricMatrix::SymmetricMatrix(LowerMatrix<float>);
template SymmetricMatrix::SymmetricMatrix(LowerMatrix<double>);

Index SymmetricMatrix::size() const {
  return std::visit([](const auto& lower) { return lower.size(); }, lower_);
}

Vector SymmetricMatrix::diagonal() const {
  Vector values(size());
  for (Index i = 0; i < values.size(); ++i) {
    values[i] = std::visit([i](const auto& lower) { return double(lower(i, i)); }, lower_);
  }
  return values;
}

void SymmetricMatrix::read(Index row, Index col, Panels<double> out) const {
  std::visit([&](const auto& lower) { read_block(lower, row, col, out); }, lower_);
}

void SymmetricMatrix::unpack(View out) const {
  const Index n = size();
  PerWorker<Buffer<double>> buffers;
  parallel_for(ceil_div(n, kBlockUnit), kFlopsPerMove * double(n * n), [&](Index strip) {
    const Index first = strip * kBlockUnit, count = std::min(kBlockUnit, n - first);
    const auto rows = Panels<double>::in(buffers.get(), count, first + count);
    read(first, 0, rows);
    mirror_tile(rows, first, 0, out);
  });
}

void SymmetricMatrix::times(ConstView v, View out) const {
  const Index n = size();
  require(v.rows() == n, "the factors do not match");
  PerWorker<std::pair<Buffer<double>, Buffer<double>>> buffers;
  const double flops = (kFlopsPerMove + 2 * double(v.cols())) * double(n * n);
  parallel_for(ceil_div(n, kBlockUnit), flops, [&](Index strip) {
    const Index first = strip * kBlockUnit, count = std::min(kBlockUnit, n - first);
    const auto rows = Panels<double>::in(buffers.get().first, count, n);
    const auto sums = Panels<double>::in(buffers.get().second, count, v.cols());
    read(first, 0, rows);
    multiply(sums, Update::assign, rows, Operand<double>::of(v));
    sums.visit([&](Index i, Index j, double sum) { out(first + i, j) = sum; });
  });
}

SymmetricMatrix SymmetricMatrix::sandwich(const Vector& middle) const {
  require(middle.size() == size(), "the factors do not match");
  return std::visit([&](const auto& g) { return SymmetricMatrix(sandwich_of(g, middle)); }, lower_);
}

}  // namespace kernridge
