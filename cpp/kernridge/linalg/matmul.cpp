#include "kernridge/linalg/matmul.hpp"

#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

constexpr Index kTile = 10 * kBlockUnit, kDepth = 256;

struct Scratch {
  Buffer<double> left, right, sum;
};

// Splits a length into equal blocks, an even number of them unless it is short.
Index block_size(Index length) {
  return round_up(ceil_div(length, round_up(ceil_div(length, kTile), 2)), 2 * kBlockUnit);
}

void pack(ConstView from, Panels<double> to) {
  using Run = Eigen::Array<double, kPanelRows, 1>;
  const Index whole = from.rowStride() == 1 ? to.rows / kPanelRows : 0, done = whole * kPanelRows;
  for (Index j = 0; j < to.cols; ++j) {
    for (Index p = 0; p < whole; ++p)
      Run::Map(to.at(p, j)) = Run::Map(from.col(j).data() + p * kPanelRows);
  }
  to.row_range(done, to.rows).assign([&](Index i, Index j) { return from(done + i, j); });
}

}  // namespace

void matmul(View c, Update update, ConstView a, ConstView b) {
  if (c.size() == 0) return;
  const Index height = block_size(c.rows()), width = block_size(c.cols());
  const Index across = ceil_div(c.cols(), width);
  const double flops = 2.0 * double(a.size()) * double(c.cols() + 20);
  PerWorker<Scratch> scratches;
  parallel_for(ceil_div(c.rows(), height) * across, flops, [&](Index task) {
    Scratch& scratch = scratches.get();
    const Index row = task / across * height, col = task % across * width;
    const auto sum = Panels<double>::in(scratch.sum, std::min(height, c.rows() - row),
                                        std::min(width, c.cols() - col));
    sum.set_zero();
    for (Index k = 0; k < a.cols(); k += kDepth) {
      const Index depth = std::min(kDepth, a.cols() - k);
      const auto left = Panels<double>::in(scratch.left, sum.rows, depth);
      const auto right = Panels<double>::in(scratch.right, sum.cols, depth);
      pack(view(a.block(row, k, sum.rows, depth)), left);
      pack(view(b.block(k, col, depth, sum.cols).transpose()), right);
      multiply(sum, Update::add, left, Operand<double>::transpose_of(right));
      checkpoint();
    }
    const double sign = update == Update::subtract ? -1 : 1;
    sum.visit([&](Index i, Index j, double value) {
      double& to = c(row + i, col + j);
      to = update == Update::assign ? value : to + sign * value;
    });
  });
}

}  // namespace kernridge
