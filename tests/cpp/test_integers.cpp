#include "check.hpp"
#include "kernridge/kernels/integer_block.hpp"

using namespace kernridge;
using enum MetricKind;

struct Range {
  int low, high;
};

// One point to a column. The first holds only the largest number, so that its sums are the largest.
Matrix whole_numbers(Index width, Index count, Range range) {
  Matrix x = (uniform(width, count).array() * (range.high - range.low + 1)).floor() + range.low;
  x.col(0).setConstant(range.high);
  return x;
}

double plain_metric(MetricKind kind, const double* x, const double* z, Index width) {
  double sum = 0;
  for (Index k = 0; k < width; ++k) {
    const double gap = x[k] - z[k];
    sum += kind == dot ? x[k] * z[k] : kind == manhattan ? std::abs(gap) : gap * gap;
  }
  return sum;
}

void test_exact_sums(Index width, Range of_rows, Range of_cols, IntegerExtensions extensions) {
  const Matrix x = whole_numbers(width, width < 5000 ? 53 : 3, of_rows);
  const Matrix z = whole_numbers(width, 15, of_cols);
  const Points rows = with_packing({x.cols(), width, x.data()});
  const Points cols = with_packing({z.cols(), width, z.data()});
  for (const MetricKind kind : {dot, squared_distance, manhattan}) {
    const Metric metric{kind};
    const auto block = integer_block(metric, rows, cols, extensions);
    Buffer<double> storage;
    const auto out = Panels<double>::in(storage, rows.count, cols.count);
    block->load_rows(0, rows.count);
    block->fill(0, out);
    bool is_exact = true;
    out.visit([&](Index i, Index j, double value) {
      is_exact &= value == plain_metric(kind, rows.row(i), cols.row(j), width);
    });
    CHECK(is_exact);
  }
}

int main() {
  const IntegerExtensions own = IntegerExtensions::of_this_processor();
  std::printf("byte products: %d, lane counts: %d\n", own.byte_products, own.lane_counts);
  const Range ranges[] = {{0, 1}, {0, 255}, {-128, 127}};
  for (const IntegerExtensions extensions : {own, IntegerExtensions{}}) {
    for (const Index width : {17, 64, 1011, 70'001}) {
      for (const Range of_rows : ranges) {
        for (const Range of_cols : ranges) test_exact_sums(width, of_rows, of_cols, extensions);
      }
    }
  }
  return failures;
}
