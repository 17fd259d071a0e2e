#include "kernridge/extended/products.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"

namespace kernridge::extended {
namespace {

// Entries take tens of nanoseconds a run, so this many pass in well under a millisecond.
constexpr Index kColumnsPerCheckpoint = 256;

// Calls work(evaluator, first row, rows) for each run of rows, which meets `columns` columns.
void for_each_run(const Kernel& kernel, const WidePoints& rows, const WidePoints& cols,
                  Index columns, const std::function<void(Evaluator&, Index, Index)>& work) {
  kernel.check(rows, cols);
  const Index runs = ceil_div(rows.count, Run::kLength);
  Stage stage("summing in extended precision", double(runs));
  PerWorker<Evaluator> evaluators;
  const double flops = double(rows.count * columns) * flops_per_entry(kernel, rows);
  parallel_for(runs, flops, [&](Index run) {
    const Index first = run * Run::kLength;
    Evaluator& evaluator = evaluators.get(kernel, rows, cols);
    evaluator.load_rows(first);
    work(evaluator, first, std::min(Run::kLength, rows.count - first));
    stage.advance(1);
  });
}

// Adds the products of the loaded rows, of which there are `count` from `first` on.
void add_run_product(Evaluator& evaluator, Index first, Index count, TwoParts<ConstView> v,
                     TwoParts<View> out) {
  std::vector<Wide> sums(v.high.cols(), Wide(0));
  for (Index col = 0; col < v.high.rows(); ++col) {
    const Wide values = evaluator.values(col);
    for (Index t = 0; t < v.high.cols(); ++t) accumulate(sums[t], loose_product(values, v(col, t)));
    if (col % kColumnsPerCheckpoint == 0) checkpoint();
  }
  for (Index t = 0; t < v.high.cols(); ++t) {
    const Wide sum = normalised(sums[t]);
    for (Index i = 0; i < count; ++i) out.add(first + i, t, sum[i]);
  }
}

}  // namespace

void kernel_matrix(const Kernel& kernel, const WidePoints& rows, const WidePoints& cols,
                   TwoParts<View> out) {
  for_each_run(kernel, rows, cols, cols.count, [&](Evaluator& evaluator, Index first, Index count) {
    for (Index col = 0; col < cols.count; ++col) {
      const Wide values = evaluator.values(col);
      for (Index i = 0; i < count; ++i) out.set(first + i, col, values[i]);
      if (col % kColumnsPerCheckpoint == 0) checkpoint();
    }
  });
}

void kernel_pairs(const Kernel& kernel, const WidePoints& rows, const WidePoints& cols,
                  TwoParts<View> out) {
  require(rows.count == cols.count, "points must come in pairs");
  for_each_run(kernel, rows, cols, Run::kLength,
               [&](Evaluator& evaluator, Index first, Index count) {
                 for (Index i = 0; i < count; ++i)
                   out.set(first + i, 0, evaluator.values(first + i)[i]);
               });
}

void kernel_product(const Kernel& kernel, const WidePoints& rows, const WidePoints& cols,
                    TwoParts<ConstView> v, TwoParts<View> out) {
  require(v.high.rows() == cols.count, "there must be one coefficient for each point");
  out.high.setZero();
  out.low.setZero();
  for_each_run(kernel, rows, cols, cols.count, [&](Evaluator& evaluator, Index first, Index count) {
    add_run_product(evaluator, first, count, v, out);
  });
}

void add_block_product(const Kernel& kernel, const WidePoints& rows, const WidePoints& cols,
                       TwoParts<ConstView> v, TwoParts<View> out) {
  Evaluator evaluator(kernel, rows, cols);
  for (Index first = 0; first < rows.count; first += Run::kLength) {
    evaluator.load_rows(first);
    add_run_product(evaluator, first, std::min(Run::kLength, rows.count - first), v, out);
  }
}

}  // namespace kernridge::extended
