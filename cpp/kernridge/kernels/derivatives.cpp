#include "kernridge/kernels/derivatives.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/terms.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

using namespace simd;
using Run = Eigen::Array<double, kPanelRows, 1>;

constexpr Index kRows = 2 * kBlockUnit, kCols = 64;

struct Worker {
  Worker(const Kernel& kernel, const Points& rows, const Points& cols)
      : builder(kernel, rows, cols) {}
  BlockBuilder builder;
  Buffer<double> coordinates, sums, factors, weights;
};

// For each row i and feature k, sums slope(i, j)·weight(i, j)·part(term, xᵢₖ, zⱼₖ) over all j.
// weigh(worker, first row, first column, slopes) multiplies a block of slopes by the weights, and
// finish(first row, sums) takes the result for a block of rows.
template <class Part, class Weigh, class Finish>
void sum_over_columns(const Kernel& kernel, const Points& rows, const Points& cols,
                      const Part& part, const Weigh& weigh, const Finish& finish) {
  kernel.check(rows, cols);
  require(!rows.is_sparse() && kernel.metric() != Metric::cosine &&
              kernel.metric() != Metric::precomputed,
          "derivatives need dense points and a kernel that is a sum over features");
  const Index d = rows.dimension;
  const double flops = 3 * double(rows.count * cols.count) * kernel.flops_per_entry(rows);
  PerWorker<Worker> workers;
  parallel_for(ceil_div(rows.count, kRows), flops, [&](Index task) {
    Worker& worker = workers.get(kernel, rows, cols);
    const Index first = task * kRows, count = std::min(kRows, rows.count - first);
    worker.builder.load_rows(first, count);
    const auto x = Panels<double>::in(worker.coordinates, count, d);
    const auto sums = Panels<double>::in(worker.sums, count, d);
    x.assign([&](Index i, Index k) { return rows.row(first + i)[k]; });
    sums.set_zero();
    for (Index col = 0; col < cols.count; col += kCols) {
      const Panels<double> slopes = worker.builder.slopes(col, std::min(kCols, cols.count - col));
      weigh(worker, first, col, slopes);
      terms::with_term(kernel, [&](auto term) {
        for (Index p = 0; p < x.count(); ++p) {
          for (Index k = 0; k < d; ++k) {
            const Packet scale = splat(kernel.scales() ? kernel.scales()[k] : 1.0);
            Packet sum[kTilePackets];
            for (int i = 0; i < kTilePackets; ++i) sum[i] = load(sums.at(p, k) + i * kLanes);
            const double* z = cols.row(col) + k;
            for (Index j = 0; j < slopes.cols; ++j, z += d) {
              KERNRIDGE_UNROLL
              for (int i = 0; i < kTilePackets; ++i) {
                const Packet value =
                    part(term, load(x.at(p, k) + i * kLanes), splat(*z), [&] { return scale; });
                sum[i] = pmadd(load(slopes.at(p, j) + i * kLanes), value, sum[i]);
              }
            }
            for (int i = 0; i < kTilePackets; ++i) pstoreu(sums.at(p, k) + i * kLanes, sum[i]);
          }
        }
      });
      checkpoint();
    }
    finish(first, sums);
  });
}

}  // namespace

void kernel_gradient(const Kernel& kernel, const Points& rows, const Points& cols, const Vector& c,
                     View out) {
  require(c.size() == cols.count, "the coefficients do not match the points");
  sum_over_columns(
      kernel, rows, cols,
      [](auto term, Packet x, Packet z, auto scale) { return term.derivative(x, z, scale); },
      [&](Worker&, Index, Index col, Panels<double> slopes) {
        for (Index p = 0; p < slopes.count(); ++p) {
          for (Index j = 0; j < slopes.cols; ++j) Run::Map(slopes.at(p, j)) *= c[col + j];
        }
      },
      [&](Index first, Panels<double> sums) {
        sums.visit([&](Index i, Index k, double sum) { out(first + i, k) = sum; });
      });
}

Vector scale_gradient(const Kernel& kernel, const Points& points, ConstView dense, ConstView left,
                      ConstView right) {
  const Index n = points.count;
  const bool squared = kernel.metric() == Metric::squared_distance;
  require(squared || kernel.metric() == Metric::manhattan, "only distance kernels have scales");
  require((dense.size() == 0 || (dense.rows() == n && dense.cols() == n)) && left.rows() == n &&
              right.rows() == n && left.cols() == right.cols(),
          "the weights do not match the points");
  Matrix parts = Matrix::Zero(points.dimension, ceil_div(n, kRows));
  sum_over_columns(
      kernel, points, points,
      [](auto term, Packet x, Packet z, auto scale) { return term.add(splat(0.0), x, z, scale); },
      [&](Worker& worker, Index row, Index col, Panels<double> slopes) {
        const auto factors = Panels<double>::in(worker.factors, slopes.rows, left.cols());
        if (col == 0) factors.assign([&](Index i, Index j) { return left(row + i, j); });
        const auto m = Panels<double>::in(worker.weights, slopes.rows, slopes.cols);
        if (dense.size() > 0) m.assign([&](Index i, Index j) { return dense(row + i, col + j); });
        multiply(m, dense.size() > 0 ? Update::add : Update::assign, factors,
                 Operand<double>::of(right.middleRows(col, slopes.cols).transpose()));
        const Index size = slopes.count() * slopes.stride;
        Eigen::ArrayXd::Map(slopes.data, size) *= Eigen::ArrayXd::Map(m.data, size);
      },
      [&](Index first, Panels<double> sums) {
        sums.visit([&](Index, Index k, double sum) { parts(k, first / kRows) += sum; });
      });
  // A term is proportional to its scale, or to the square of it.
  return (squared ? 2.0 : 1.0) * parts.rowwise().sum();
}

}  // namespace kernridge
