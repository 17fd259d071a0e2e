#include "kernridge/multipole/near_field.hpp"

#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge::multipole {
namespace {

// Starting on a run of columns, in flops.
constexpr double kFlopsPerBlock = 4000;
// A fraction of a millisecond.
constexpr Index kColumnsBetweenCheckpoints = 4096;

struct Worker {
  Worker(const Kernel& kernel, const Points& rows, const Points& cols)
      : builder(kernel, rows, cols) {}
  BlockBuilder builder;
  Buffer<double> sums;
};

}  // namespace

void NearField::add(Range rows, Range cols) {
  entries_ += padded_entries(rows.count, cols.count);
  if (strips_.empty() || strips_.back().rows.first != rows.first) {
    strips_.push_back({rows, {std::ssize(blocks_), 0}});
  } else if (blocks_.back().end() == cols.first) {
    blocks_.back().count += cols.count;
    return;
  }
  blocks_.push_back(cols);
  ++strips_.back().blocks.count;
}

double NearField::padded_entries(Index rows, Index cols) {
  return double(round_up(rows, kPanelRows)) * double(cols);
}

double NearField::flops(double flops_per_entry) const {
  return entries_ * flops_per_entry + kFlopsPerBlock * double(blocks_.size());
}

double NearField::bytes() const {
  // An apply makes about one task of each strip.
  return double(2 * sizeof(Strip) * strips_.capacity() + sizeof(Range) * blocks_.capacity());
}

void NearField::apply(const Kernel& kernel, const Points& rows, const Points& cols,
                      const Matrix& weights, Matrix& values, double flops_per_entry,
                      Stage& stage) const {
  const BlockShape shape = block_shape(rows, weights.cols());
  std::vector<Strip> tasks;
  tasks.reserve(strips_.size());
  for (const auto& [all, blocks] : strips_) {
    for (Index row = all.first; row < all.end(); row += shape.rows) {
      tasks.push_back({{row, std::min(shape.rows, all.end() - row)}, blocks});
    }
  }
  const double total = flops(flops_per_entry);
  PerWorker<Worker> workers;
  parallel_for(std::ssize(tasks), total, [&](Index task) {
    const auto [own, blocks] = tasks[task];
    Worker& worker = workers.get(kernel, rows, cols);
    worker.builder.load_rows(own.first, own.count);
    const auto sums = Panels<double>::in(worker.sums, own.count, weights.cols());
    sums.set_zero();
    Index done = 0;
    for (const Range block : std::span(blocks_).subspan(blocks.first, blocks.count)) {
      for (Index col = block.first; col < block.end(); col += shape.cols) {
        const Index count = std::min(shape.cols, block.end() - col);
        multiply(sums, Update::add, worker.builder.values(col, count),
                 Operand<double>::of(weights.middleRows(col, count)));
        done += count;
        if (done % kColumnsBetweenCheckpoints < count) checkpoint();
      }
    }
    sums.visit(
        [&, first = own.first](Index i, Index t, double sum) { values(first + i, t) += sum; });
    stage.advance(total * padded_entries(own.count, done) / entries_);
  });
}

}  // namespace kernridge::multipole
