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
  using MetricBlock::MetricBlock;

  void load_rows(Index first, Index count) override {
    rows_.focus(first, count);
    loaded_ = Panels<double>::in(storage_, count, rows_.width());
    const Index step = rows_.points().dimension;
    const double* values = rows_.row(first);
    loaded_.assign([&](Index i, Index k) { return values[i * step + k]; });
    if (metric_.kind != MetricKind::cosine) return;
    Vector inverse(count);
    for (Index i = 0; i < count; ++i) inverse[i] = inverse_norm(rows_[first + i]);
    loaded_.visit([&](Index i, Index, double& value) { value *= inverse[i]; });
  }

  void fill(Index first_col, Panels<double> out) override {
    cols_.focus(first_col, out.cols);
    terms::with_term(metric_, [&](auto term) { sum_terms(term, cols_.row(first_col), out); });
    if (metric_.kind != MetricKind::cosine) return;
    for (Index j = 0; j < out.cols; ++j) {
      const double inverse = inverse_norm(cols_[first_col + j]);
      for (Index p = 0; p < out.count(); ++p) {
        for (Index i = 0; i < kPanelRows; ++i) out.at(p, j)[i] *= inverse;
      }
    }
  }

 private:
  void sum_terms(terms::Product, const double* cols, Panels<double> out) const {
    multiply(out, Update::assign, loaded_, Operand<double>(cols, 1, cols_.points().dimension));
  }

  template <class Term>
  void sum_terms(Term term, const double* cols, Panels<double> out) const {
    for (Index p = 0; p < out.count(); ++p) {
      metric_panel(term, loaded_.cols, loaded_.at(p), cols, cols_.points().dimension, out.cols,
                   out.at(p));
      if (loaded_.cols > 1000) checkpoint();
    }
  }

  Buffer<double> storage_;
  Panels<double> loaded_;
};

}  // namespace

std::unique_ptr<MetricBlock> direct_block(const Metric& metric, const Points& rows,
                                          const Points& cols) {
  return std::make_unique<DirectBlock>(metric, rows, cols);
}

}  // namespace kernridge
