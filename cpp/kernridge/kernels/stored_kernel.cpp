#include "kernridge/kernels/stored_kernel.hpp"

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/tiles/precision.hpp"
#include "kernridge/tiles/triangle_product.hpp"

namespace kernridge {
namespace {

// No entry of a definite kernel is larger than its diagonal, so this brings all within range.
template <class T>
double unit_for(const Vector& diagonal) {
  return std::is_same_v<T, float> ? std::max(diagonal.maxCoeff(), 1e-300) : 1;
}

}  // namespace

template <class T>
double StoredKernel<T>::bytes(Index size) {
  return double(sizeof(T)) * double(entries_before(ceil_div(size, kStripRows)));
}

template <class T>
StoredKernel<T>::StoredKernel(const Kernel& kernel, const Points& points)
    : size_(points.count), unit_(unit_for<T>(kernel_diagonal(kernel, points))) {
  const Index strips = ceil_div(size_, kStripRows);
  storage_.reserve(entries_before(strips));
  const BlockShape shape = block_shape(points, kBlockUnit);
  const double entries = double(size_) * double(size_) / 2, scale = 1 / unit_;
  Stage stage("building the kernel matrix", entries);
  PerWorker<BlockBuilder> builders;
  parallel_for(strips, entries * (kernel.flops_per_entry(points) + 40), [&](Index task) {
    const Index first = (strips - 1 - task) * kStripRows;  // longest first
    const Index end = std::min(size_, first + kStripRows);
    BlockBuilder& builder = builders.get(kernel, points, points);
    for (Index row = first; row < end; row += shape.rows) {
      builder.load_rows(row, std::min(shape.rows, end - row));
      for (Index col = 0; col < end; col += shape.cols) {
        const Panels<double> values = builder.values(col, std::min(shape.cols, end - col));
        require_finite(values);
        copy_panels(values, block(row, values.rows, col, values.cols), scale);
        checkpoint();
      }
    }
    stage.advance(double(end - first) * double(first + end) / 2);
  });
}

template <class T>
StoredKernel<T>::StoredKernel(const StoredKernel<double>& whole, const Vector& diagonal)
    : size_(diagonal.size()), unit_(unit_for<T>(diagonal)) {
  const Index strips = ceil_div(size_, kStripRows);
  storage_.reserve(entries_before(strips));
  parallel_for(strips, 20 * double(size_) * double(size_), [&](Index strip) {
    const Index first = strip * kStripRows, end = std::min(size_, first + kStripRows);
    copy_panels(whole.block(first, end - first, 0, end), block(first, end - first, 0, end),
                1 / unit_);
  });
}

template <class T>
Panels<T> StoredKernel<T>::block(Index row, Index rows, Index col, Index cols) const {
  const Index strip = row / kStripRows, width = (strip + 1) * kStripRows;
  const Panels<T> whole{storage_.data() + entries_before(strip), kStripRows, width,
                        width * kPanelRowsOf<T>};
  return whole.row_range(row % kStripRows, rows).col_range(col, cols);
}

template <class T>
Matrix StoredKernel<T>::times(ConstView v) const {
  const BlockSource<T> source = [&](Index row, Index rows, Index col, Index cols) {
    return block(row, rows, col, cols);
  };
  const double flops = double(size_) * double(size_) * (10 + 2 * double(v.cols()));
  return unit_ * triangle_product(source, kStripRows, 2 * kBlockUnit, v, flops);
}

template class StoredKernel<float>;
template class StoredKernel<double>;

}  // namespace kernridge
