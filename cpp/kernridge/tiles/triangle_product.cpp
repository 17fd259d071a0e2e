#include "kernridge/tiles/triangle_product.hpp"

#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/panel_products.hpp"
#include "kernridge/tiles/precision.hpp"
#include "kernridge/tiles/transposed_product.hpp"

namespace kernridge {
namespace {

// The pair of groups (i, j) adds to both groups' rows. In round r the pairs with i + j ≡ r touch
// each group once, so every row is summed in one order with no lock and no copy for each thread.
// A share is a run of these pairs.
struct Pairs {
  struct Pair {
    Index i, j;
    Index turn_of_i, turn_of_j;  // how many earlier pairs of the share touch that group
  };

  Pairs(Index rows, Index unit, Share share) : rows(rows) {
    // These give each part of the work about 32 pairs or more, so that the parts are nearly equal.
    const Index most_groups = std::max<Index>(48, Index(8 * std::sqrt(double(share.of))));
    size = round_up(std::max(ceil_div(rows, most_groups), std::min<Index>(rows / 8, 768)), unit);
    groups = ceil_div(rows, size);
    const Index count = groups * (groups + 1) / 2;
    const Index first = count * share.first / share.of, end = count * share.end / share.of;
    std::vector<Index> turns(groups);
    for (Index round = 0, place = 0; round < groups; ++round) {
      for (Index i = 0; i < groups; ++i) {
        const Index j = (round + groups - i) % groups;
        if (j > i || place++ < first || place > end) continue;
        list.push_back({i, j, turns[i], turns[j]});
        ++turns[i];
        if (j != i) ++turns[j];
      }
    }
  }

  Index start(Index group) const { return std::min(rows, group * size); }

  Index rows, size, groups;
  std::vector<Pair> list;
};

template <class T>
class TriangleSweeper {
 public:
  using Columns = typename ScaledColumns<T>::Values;

  // v is padded to whole panels.
  TriangleSweeper(const BlockSource<T>& source, const BlockProduct<T>& fused, Index block_rows,
                  Index block_cols, const Columns& v)
      : source_(source), fused_(fused), block_rows_(block_rows), block_cols_(block_cols), v_(v) {}

  // Adds what the lower triangle's entries in rows [row, row_end) and columns [col, col_end), and
  // their mirror images, contribute to out.
  void add(Index row, Index row_end, Index col, Index col_end, Matrix& out) {
    mirrored_.setZero(col_end - col, v_.cols());
    const SeveralColumns columns{v_.cols(), v_.rows(), mirrored_.rows()};
    for (; row < row_end; row += block_rows_) {
      const auto sums = Panels<T>::in(sums_, std::min(block_rows_, row_end - row), v_.cols());
      sums.set_zero();
      const auto sweep = [&](Index first, Index end, bool is_mirrored) {
        if (fused_ && v_.cols() == 1 && first < end) {
          return fused_(row, sums.rows, first, end - first, v_.data(), sums.data,
                        is_mirrored ? &mirrored_(first - col, 0) : nullptr);
        }
        for (Index j = first; j < end; j += block_cols_) {
          const Panels<T> block = source_(row, sums.rows, j, std::min(block_cols_, end - j));
          multiply(sums, Update::add, block, Operand<T>(&v_(j, 0), 1, v_.rows()));
          if (is_mirrored)
            add_transposed_product(&mirrored_(j - col, 0), T(1), block, &v_(row, 0), columns);
        }
      };
      sweep(col, std::min(col_end, row), true);
      if (col_end > row) sweep(row, row + sums.rows, false);
      sums.visit([&](Index i, Index t, T sum) { out(row + i, t) += sum; });
      checkpoint();
    }
    out.middleRows(col, col_end - col) += mirrored_.template cast<double>();
  }

 private:
  const BlockSource<T>& source_;
  const BlockProduct<T>& fused_;
  Index block_rows_, block_cols_;
  const Columns& v_;
  Buffer<T> sums_;
  Columns mirrored_;
};

}  // namespace

template <class T>
Matrix triangle_product(const BlockSource<T>& source, Index block_rows, Index block_cols,
                        ConstView v, double flops, Share share, const BlockProduct<T>& fused) {
  const Index n = v.rows();
  const ScaledColumns<T> padded(v);
  Matrix out = Matrix::Zero(n, v.cols());
  const Pairs pairs(n, block_rows, share);
  std::vector<Milestone> turns_taken(pairs.groups);
  PerWorker<TriangleSweeper<T>> sweepers;
  parallel_for(std::ssize(pairs.list), flops * double(share.end - share.first) / double(share.of),
               [&](Index task) {
                 const auto [i, j, turn_of_i, turn_of_j] = pairs.list[task];
                 wait_until(turns_taken[i], turn_of_i);
                 wait_until(turns_taken[j], turn_of_j);
                 sweepers.get(source, fused, block_rows, block_cols, padded.values)
                     .add(pairs.start(i), pairs.start(i + 1), pairs.start(j), pairs.start(j + 1),
                          out);
                 turns_taken[i] = turn_of_i + 1;
                 if (j != i) turns_taken[j] = turn_of_j + 1;
               });
  for (Index t = 0; t < v.cols(); ++t) out.col(t) *= padded.units[t];
  return out;
}

template Matrix triangle_product(const BlockSource<float>&, Index, Index, ConstView, double, Share,
                                 const BlockProduct<float>&);
template Matrix triangle_product(const BlockSource<double>&, Index, Index, ConstView, double, Share,
                                 const BlockProduct<double>&);

}  // namespace kernridge
