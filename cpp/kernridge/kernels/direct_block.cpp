#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/metric_block.hpp"
#include "kernridge/kernels/terms.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

template <class Term, int Columns>
EIGEN_DONT_INLINE void metric_tile(Index dimension, const double* rows, const double* cols,
                                   const double* scales, double* out) {
  register_tile<Columns>(dimension, rows, cols, 1, dimension, out, Update::assign,
                         [scales](auto sum, auto x, auto z, Index k) {
                           return Term::add(sum, x, z, [&] { return simd::splat(scales[k]); });
                         });
}

class DirectBlock final : public MetricBlock {
 public:
  using MetricBlock::MetricBlock;

  void load_rows(Index first, Index count) override {
    loaded_ = Panels<double>::in(storage_, count, rows_.dimension);
    const double* values = rows_.row(first);
    loaded_.assign([&](Index i, Index k) { return values[i * rows_.dimension + k]; });
    if (kernel_.metric() != Metric::cosine) return;
    Vector inverse(count);
    for (Index i = 0; i < count; ++i) inverse[i] = inverse_norm(rows_, first + i);
    loaded_.visit([&](Index i, Index, double& value) { value *= inverse[i]; });
  }

  void fill(Index first_col, Panels<double> out) override {
    terms::with_term(kernel_, [&](auto term) { sum_terms(term, cols_.row(first_col), out); });
    if (kernel_.metric() != Metric::cosine) return;
    for (Index j = 0; j < out.cols; ++j) {
      const double inverse = inverse_norm(cols_, first_col + j);
      for (Index p = 0; p < out.count(); ++p) {
        for (Index i = 0; i < kPanelRows; ++i) out.at(p, j)[i] *= inverse;
      }
    }
  }

 private:
  void sum_terms(terms::Product, const double* cols, Panels<double> out) const {
    multiply(out, Update::assign, loaded_, Operand<double>(cols, 1, loaded_.cols));
  }

  template <class Term>
  void sum_terms(Term, const double* cols, Panels<double> out) const {
    const Index dimension = loaded_.cols;
    for (Index p = 0; p < out.count(); ++p) {
      // Half the usual width leaves registers for the differences.
      for_column_tiles<kTileColumns / 2>(out.cols, [&](Index j, auto width) {
        metric_tile<Term, width()>(dimension, loaded_.at(p), cols + j * dimension, kernel_.scales(),
                                   out.at(p, j));
      });
      if (dimension > 1000) checkpoint();
    }
  }

  Buffer<double> storage_;
  Panels<double> loaded_;
};

}  // namespace

std::unique_ptr<MetricBlock> direct_block(const Kernel& kernel, const Points& rows,
                                          const Points& cols) {
  return std::make_unique<DirectBlock>(kernel, rows, cols);
}

}  // namespace kernridge
