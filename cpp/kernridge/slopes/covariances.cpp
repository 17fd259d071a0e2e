#include "kernridge/slopes/covariances.hpp"

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge::slopes {
namespace {

// This many points share a pass over the terms of a sum, which are then read from the first cache.
constexpr Index kPointsInATask = 4;

// Writes a panel of functionals as their coordinates and then their weights. Spare lanes repeat the
// last point, with no weight.
void pack(const Functionals& from, Index first, Lanes* to) {
  const Index dimension = from.points.cols();
  for (Index lane = 0; lane < kPanelRows; ++lane) {
    const Index own = std::min(first + lane, from.size() - 1);
    for (Index k = 0; k < dimension; ++k) to[k][lane] = from.points(from.owners[own], k);
    for (Index k = 0; k <= dimension; ++k)
      to[dimension + k][lane] = own == first + lane ? from.weights(own, k) : 0;
  }
}

const double* row_of(ConstView points, Index row) {
  return points.data() + row * points.rowStride();
}

// For one thread: a panel of rows against any columns.
class PanelBuilder {
 public:
  explicit PanelBuilder(const SmoothKernel& kernel)
      : kernel_(kernel),
        scratch_(kernel),
        packed_(2 * kernel.dimension() + 1),
        found_(kernel.dimension() + 1) {}

  void load(const Functionals& rows, Index first) { pack(rows, first, packed_.data()); }

  // Fills `out`, which is one panel, from the column `first` on.
  void fill(const Functionals& cols, Index first, Panels<double> out) {
    const Index dimension = kernel_.dimension();
    for (Index col = 0, count = 0; col < out.cols; col += count) {
      const std::int64_t* owner = cols.owners + first + col;
      for (count = 1; col + count < out.cols && owner[count] == *owner;) ++count;
      for (Lanes& lanes : found_) lanes.setZero();
      kernel_.add(row_of(cols.points, *owner), packed_.data(), packed_.data() + dimension, true,
                  scratch_, found_.data());
      multiply(out.col_range(col, count), Update::assign,
               Panels<double>{found_[0].data(), out.rows, dimension + 1, 0},
               Operand<double>::of(cols.weights.middleRows(first + col, count).transpose()));
    }
    checkpoint();
  }

  // The same, into memory of its own.
  Panels<double> block(const Functionals& cols, Index first, Index height, Index width) {
    const auto out = Panels<double>::in(block_, height, width);
    fill(cols, first, out);
    return out;
  }

 private:
  const SmoothKernel& kernel_;
  SmoothKernel::Scratch scratch_;
  std::vector<Lanes> packed_, found_;
  Buffer<double> block_;
};

// Calls work(builder, first row, rows) for each panel, the last first.
template <class Work>
void for_each_panel(const SmoothKernel& kernel, const Functionals& rows, Index points,
                    const Work& work) {
  const Index panels = ceil_div(rows.size(), kPanelRows);
  PerWorker<PanelBuilder> builders;
  const double flops = double(rows.size()) * double(points) * kernel.flops_per_pair();
  parallel_for(panels, flops, [&](Index task) {
    const Index first = (panels - 1 - task) * kPanelRows;
    PanelBuilder& builder = builders.get(kernel);
    builder.load(rows, first);
    work(builder, first, std::min(kPanelRows, rows.size() - first));
  });
}

}  // namespace

void covariance_matrix(const SmoothKernel& kernel, const Functionals& rows, const Functionals& cols,
                       View out) {
  for_each_panel(kernel, rows, cols.points.rows(), [&](auto& builder, Index first, Index height) {
    builder.block(cols, 0, height, cols.size()).visit([&](Index i, Index j, double value) {
      out(first + i, j) = value;
    });
  });
}

Vector covariance_pairs(const SmoothKernel& kernel, const Functionals& rows,
                        const Functionals& cols) {
  Vector result(rows.size());
  for_each_panel(kernel, rows, kPanelRows, [&](auto& builder, Index first, Index height) {
    const Panels<double> square = builder.block(cols, first, height, height);
    for (Index i = 0; i < height; ++i) result[first + i] = square(i, i);
  });
  return result;
}

LowerMatrix<double> covariance_tiles(const SmoothKernel& kernel, const Functionals& all,
                                     const Vector& ridge) {
  LowerMatrix<double> a(all.size());
  Stage stage("building the kernel matrix", double(all.size()) * double(all.size()) / 2);
  for_each_panel(kernel, all, all.points.rows() / 2, [&](auto& builder, Index first, Index height) {
    const Panels<double> out = a.rows_from(first).row_range(0, height).col_range(0, first + height);
    builder.fill(all, 0, out);
    for (Index i = 0; i < height; ++i) out(i, first + i) += ridge[first + i];
    stage.advance(double(height) * double(first + height / 2));
  });
  return a;
}

void sum_at(const SmoothKernel& kernel, ConstView points, const Functionals& terms, View out) {
  const Index dimension = kernel.dimension(), depth = 2 * dimension + 1, width = out.cols();
  const Index panels = ceil_div(terms.size(), kPanelRows);
  std::vector<Lanes> packed(panels * depth);
  for (Index p = 0; p < panels; ++p) pack(terms, p * kPanelRows, &packed[p * depth]);
  PerWorker<SmoothKernel::Scratch> scratches;
  const double flops = double(points.rows()) * double(terms.size()) * kernel.flops_per_pair();
  parallel_for(ceil_div(points.rows(), kPointsInATask), flops, [&](Index task) {
    SmoothKernel::Scratch& scratch = scratches.get(kernel);
    const Index first = task * kPointsInATask;
    const Index count = std::min(kPointsInATask, points.rows() - first);
    std::vector<Lanes> found(count * width, Lanes::Zero());
    for (Index p = 0; p < panels; ++p) {
      const Lanes* z = &packed[p * depth];
      for (Index i = 0; i < count; ++i) {
        kernel.add(row_of(points, first + i), z, z + dimension, width > 1, scratch,
                   &found[i * width]);
      }
    }
    for (Index i = 0; i < count; ++i) {
      for (Index k = 0; k < width; ++k) out(first + i, k) = found[i * width + k].sum();
    }
    checkpoint();
  });
}

}  // namespace kernridge::slopes
