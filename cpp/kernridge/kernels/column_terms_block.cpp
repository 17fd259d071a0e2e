#include "kernridge/kernels/elementary.hpp"
#include "kernridge/kernels/metric_block.hpp"
#include "kernridge/tiles/difference_tile.hpp"

namespace kernridge {
namespace {

using namespace simd;

// eᵘ errs by about |u| units of rounding. Points farther from the centre than this get an
// exponential for each entry.
constexpr double kLargestExponent = 16;
// A term needs registers for three numbers of each row.
constexpr int kTermColumns = kTileColumns == 8 ? 4 : 2;

// One term's numbers for a panel of rows, or for as many columns.
struct alignas(64) Side {
  double x[kPanelRows], rising[kPanelRows], falling[kPanelRows];
  bool is_near;
};

// For a category, the kernel between two levels. Otherwise about the middle of the column.
double constant_for(const ColumnTerm& term, const Points& points) {
  if (term.shape == ColumnTerm::category) return std::exp(-term.rate);
  if (points.count == 0) return 0;
  const auto at = [&](Index i) { return points.row(i)[term.column]; };
  const double a = at(0), b = at(points.count / 2), c = at(points.count - 1);
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

const Metric kWholeRows{};

template <bool IsSum>
class ColumnTermsBlock final : public MetricBlock {
 public:
  ColumnTermsBlock(const ColumnTerms& group, const Points& rows, const Points& cols)
      : MetricBlock(kWholeRows, rows, cols), terms_(group.terms), count_(std::ssize(terms_)) {
    for (const ColumnTerm& term : terms_) constants_.push_back(constant_for(term, cols));
    col_sides_.reserve(count_);
  }

  void load_rows(Index first, Index count) override {
    Side* sides = row_sides_.reserve(ceil_div(count, kPanelRows) * count_);
    for (Index i = 0; i < count; i += kPanelRows, sides += count_) {
      prepare(rows_.points(), first + i, std::min(kPanelRows, count - i), true, sides);
    }
  }

  void fill(Index first_col, Panels<double> out) override {
    for (Index col = 0; col < out.cols; col += kPanelRows) {
      const Index count = std::min(kPanelRows, out.cols - col);
      prepare(cols_.points(), first_col + col, count, false, col_sides_.data());
      for (Index p = 0; p < out.count(); ++p) {
        for_column_tiles<kTermColumns>(count, [&](Index j, auto columns) {
          fill_tile<columns()>(row_sides_.data() + p * count_, j, out.at(p, col + j));
        });
      }
    }
  }

 private:
  // The rows carry the weight.
  void prepare(const Points& points, Index first, Index count, bool are_rows, Side* sides) const {
    const Index padded = are_rows ? kPanelRows : round_up(count, kLanes), step = points.dimension;
    for (Index t = 0; t < count_; ++t) {
      const double* values = points.row(first) + terms_[t].column;
      for (Index i = 0; i < count; ++i) sides[t].x[i] = values[i * step];
      for (Index i = count; i < padded; ++i) sides[t].x[i] = values[0];
    }
    for (Index t = 0; t < count_; ++t) {
      const ColumnTerm& term = terms_[t];
      if (term.shape == ColumnTerm::category) continue;
      Side& side = sides[t];
      const Packet weight = splat(are_rows ? term.weight : 1), limit = splat(kLargestExponent);
      Packet farthest = splat(0.0);
      for (Index i = 0; i < padded; i += kLanes) {
        const Packet u = pmul(psub(load(side.x + i), splat(constants_[t])), splat(term.rate));
        const Packet less = decay(1, pmin(pabs(u), limit));
        const Packet small = pmul(weight, less), large = pdiv(weight, less);
        const Packet is_below = pcmp_lt(u, splat(0.0));
        pstoreu(side.rising + i, pselect(is_below, small, large));
        pstoreu(side.falling + i, pselect(is_below, large, small));
        farthest = padd(farthest, pselect(pcmp_lt(pabs(u), limit), splat(0.0), limit));
      }
      side.is_near = !predux_any(pcmp_lt(splat(0.0), farthest));
    }
  }

  template <int Columns>
  EIGEN_DONT_INLINE void fill_tile(const Side* rows, Index col, double* out) const {
    Packet total[Columns][kTilePackets];
    const auto each = [&](const auto& work) KERNRIDGE_INLINE_LAMBDA {
      KERNRIDGE_UNROLL
      for (int j = 0; j < Columns; ++j) {
        KERNRIDGE_UNROLL
        for (int i = 0; i < kTilePackets; ++i) work(total[j][i], i * kLanes, j);
      }
    };
    const auto take = [&](const auto& value) KERNRIDGE_INLINE_LAMBDA {
      each([&](Packet& so_far, int i, int j) KERNRIDGE_INLINE_LAMBDA {
        so_far = IsSum ? padd(so_far, value(i, col + j)) : pmul(so_far, value(i, col + j));
      });
    };
    each([](Packet& so_far, int, int) { so_far = splat(IsSum ? 0.0 : 1.0); });
    for (Index t = 0; t < count_; ++t) {
      const ColumnTerm& term = terms_[t];
      const Side &x = rows[t], &z = col_sides_.data()[t];
      const Packet offset = splat(term.offset), one = splat(1.0), rate = splat(term.rate);
      const auto gap = [&](int i, Index j) { return pabs(psub(load(x.x + i), splat(z.x[j]))); };
      const auto lesser = [&](int i, Index j) {
        return pmin(pmul(load(x.rising + i), splat(z.falling[j])),
                    pmul(load(x.falling + i), splat(z.rising[j])));
      };
      if (term.shape == ColumnTerm::category) {
        const Packet same = splat(term.offset + term.weight);
        const Packet other = splat(term.offset + term.weight * constants_[t]);
        take([&](int i, Index j) { return if_equal(load(x.x + i), splat(z.x[j]), same, other); });
      } else if (!x.is_near || !z.is_near) {
        alignas(64) double values[Columns * kPanelRows];
        write_far_term(term, x, z.x + col, Columns, values);
        take([&](int i, Index j) { return load(values + (j - col) * kPanelRows + i); });
      } else if (term.shape == ColumnTerm::laplace) {
        take([&](int i, Index j) { return padd(lesser(i, j), offset); });
      } else {
        const Packet curve =
            splat(term.shape == ColumnTerm::matern52 ? term.rate * term.rate / 3 : 0);
        take([&](int i, Index j) {
          const Packet d = gap(i, j);
          return pmadd(pmadd(pmadd(d, curve, rate), d, one), lesser(i, j), offset);
        });
      }
    }
    each([&](Packet& value, int i, int j) { pstoreu(out + j * kPanelRows + i, value); });
  }

  static KERNRIDGE_INLINE void write_far_term(const ColumnTerm& term, const Side& x,
                                              const double* z, int columns, double* out) {
    const std::array shape{term.shape == ColumnTerm::matern52 ? term.weight / 3 : 0,
                           term.shape == ColumnTerm::laplace ? 0 : term.weight, term.weight};
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < kPanelRows; i += kLanes, out += kLanes) {
        // Capped where the kernel is zero anyway, so that an infinite distance cannot give ∞·0.
        const Packet gap = pabs(psub(load(x.x + i), splat(z[j])));
        const Packet r = pmin(pmul(gap, splat(term.rate)), splat(1000.0));
        pstoreu(out, pmadd(polynomial(r, shape), decay(1, r), splat(term.offset)));
      }
    }
  }

  const std::vector<ColumnTerm>& terms_;
  const Index count_;
  std::vector<double> constants_;
  Buffer<Side> row_sides_, col_sides_;
};

}  // namespace

std::unique_ptr<MetricBlock> column_terms_block(const ColumnTerms& group, const Points& rows,
                                                const Points& cols) {
  if (group.is_sum) return std::make_unique<ColumnTermsBlock<true>>(group, rows, cols);
  return std::make_unique<ColumnTermsBlock<false>>(group, rows, cols);
}

}  // namespace kernridge
