#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/metric_block.hpp"
#include "kernridge/kernels/terms.hpp"
#include "kernridge/tiles/difference_tile.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

template <class Term>
EIGEN_DONT_INLINE void metric_panel(Term term, Index width, const double* rows, const double* cols,
                                    Index col_step, Index count, double* out) {
  // A sine needs nearly all the registers.
  constexpr int kColumns = std::is_same_v<Term, terms::Periodic> ? 1 : kDifferenceColumns;
  const auto add = [term](auto sum, auto x, auto z, Index k) {
    return term.add(sum, x, z, [k](const double* array) { return simd::splat(array[k]); });
  };
  for_column_tiles<kColumns>(count, [&](Index j, auto columns) {
    register_tile<columns()>(width, rows, cols + j * col_step, 1, col_step, out + j * kPanelRows,
                             Update::assign, add);
  });
}

class DirectBlock final : public MetricBlock {
 public:
  DirectBlock(const Metric& metric, const Points& rows, const Points& cols, double reach)
      : MetricBlock(metric, rows, cols), reach_(reach) {
    if (reach > 0) centre_ = robust_centre(cols_);
  }

  void load_rows(Index first, Index count) override {
    rows_.focus(first, count);
    loaded_ = Panels<double>::in(storage_, count, rows_.width());
    const Index step = rows_.points().dimension;
    const double* values = rows_.row(first);
    loaded_.assign([&](Index i, Index k) { return values[i * step + k]; });
    rows_are_near_ = reach_ > 0 && scale(values, count);
    if (rows_are_near_) {
      scaled_rows_ = Panels<double>::in(scaled_row_storage_, count, loaded_.cols);
      scaled_rows_.assign([&](Index i, Index k) { return scaled_.data()[i * loaded_.cols + k]; });
    }
    if (metric_.kind != MetricKind::cosine) return;
    Vector inverse(count);
    for (Index i = 0; i < count; ++i) inverse[i] = inverse_norm(rows_[first + i]);
    loaded_.visit([&](Index i, Index, double& value) { value *= inverse[i]; });
  }

  void fill(Index first_col, Panels<double> out) override {
    cols_.focus(first_col, out.cols);
    const double* cols = cols_.row(first_col);
    if (rows_are_near_ && scale(cols, out.cols)) {
      return sum_terms(terms::SquaredDifference<false>{}, scaled_rows_, scaled_.data(),
                       loaded_.cols, out);
    }
    terms::with_term(
        metric_, [&](auto term) { sum_terms(term, loaded_, cols, cols_.points().dimension, out); });
    if (metric_.kind != MetricKind::cosine) return;
    for (Index j = 0; j < out.cols; ++j) {
      const double inverse = inverse_norm(cols_[first_col + j]);
      for (Index p = 0; p < out.count(); ++p) {
        for (Index i = 0; i < kPanelRows; ++i) out.at(p, j)[i] *= inverse;
      }
    }
  }

 private:
  // Writes these points about the centre and in units of the scales, which saves a multiplication
  // for each entry and feature. False if any is out of reach.
  bool scale(const double* points, Index count) {
    const Index width = loaded_.cols, step = cols_.points().dimension;
    const double *centre = centre_.data(), *scales = metric_.scales.data(), reach = reach_;
    double* __restrict to = scaled_.reserve(count * width);
    for (Index i = 0; i < count; ++i, points += step) {
      for (Index k = 0; k < width; ++k) to[i * width + k] = (points[k] - centre[k]) * scales[k];
    }
    Index far = 0;
    for (Index i = 0; i < count * width; ++i) far |= !(std::abs(to[i]) <= reach);
    return !far;
  }

  static void sum_terms(terms::Product, Panels<double> rows, const double* cols, Index col_step,
                        Panels<double> out) {
    multiply(out, Update::assign, rows, Operand<double>(cols, 1, col_step));
  }

  template <class Term>
  static void sum_terms(Term term, Panels<double> rows, const double* cols, Index col_step,
                        Panels<double> out) {
    for (Index p = 0; p < out.count(); ++p) {
      metric_panel(term, rows.cols, rows.at(p), cols, col_step, out.cols, out.at(p));
      if (rows.cols > 1000) checkpoint();
    }
  }

  const double reach_;
  Eigen::ArrayXd centre_;
  bool rows_are_near_ = false;
  Buffer<double> storage_, scaled_, scaled_row_storage_;
  Panels<double> loaded_, scaled_rows_;
};

}  // namespace

std::unique_ptr<MetricBlock> direct_block(const Metric& metric, const Points& rows,
                                          const Points& cols, double reach) {
  return std::make_unique<DirectBlock>(metric, rows, cols, reach);
}

}  // namespace kernridge
