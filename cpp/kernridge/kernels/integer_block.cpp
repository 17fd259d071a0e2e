#include "kernridge/kernels/integer_block.hpp"

#include <cstring>

#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/difference_tile.hpp"
#include "kernridge/tiles/integer_terms.hpp"

#if defined(KERNRIDGE_BYTE_PRODUCTS) && defined(KERNRIDGE_X86)
#include <cpuid.h>
#elif defined(KERNRIDGE_BYTE_PRODUCTS) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace kernridge {
namespace {

using namespace simd;
using namespace integer_terms;

constexpr Index kWordRows = kPanelRowsOf<int>;
// AVX2 has no register to spare for a term.
constexpr int kWordColumns = kDifferenceColumns == 3 ? 3 : kTileColumns;

// Every metric is factor·(the tile's sum) + a number for the row + one for the column. An inner
// product's two undo the term's offsets. A squared distance is x·x + z·z - 2x·z, and an absolute
// one is Σx + Σz - 2Σmin(x, z).
template <class Term>
class IntegerBlock final : public MetricBlock {
 public:
  IntegerBlock(const Metric& metric, const Points& rows, const Points& cols, const PackedColumns& x,
               const PackedColumns& z, Bytes PackedColumns::* form)
      : MetricBlock(metric, rows, cols),
        x_(x),
        z_(z),
        row_bytes_(x.*form),
        col_bytes_(z.*form),
        row_offset_(Term::offset(row_bytes_.sign_bit(), true)),
        col_offset_(Term::offset(col_bytes_.sign_bit(), false)),
        factor_(metric.is_distance() ? -2 : 1) {}

  void load_rows(Index first, Index count) override {
    loaded_ = Panels<int>::in(storage_, count, ceil_div(row_bytes_.width, kPerWord));
    if (const Index used = count % kWordRows) loaded_.row_range(count - used, used).set_zero();
    row_terms_.assign(round_up(count, kWordRows), 0.0);
    row_sizes_ = row_terms_;
    for (Index k = 0; k < loaded_.cols; k += Term::kDepth) {
      const Index depth = std::min(Term::kDepth, loaded_.cols - k);
      for (Index i = 0; i < count; ++i) {
        int words[Term::kDepth], *to = &loaded_(i, k);
        to_words<true>(row_bytes_, first + i, k, depth, words);
        for (Index w = 0; w < depth; ++w) to[w * kWordRows] = words[w];
      }
    }
    for (Index i = 0; i < count; ++i) {
      row_terms_[i] = own_term(x_, first + i, col_offset_) -
                      factor_ * double(rows_.width()) * row_offset_ * col_offset_;
      row_sizes_[i] = size_of(x_, first + i);
    }
  }

  void fill(Index first_col, Panels<double> out) override {
    const Index most = ceil_div(loaded_.cols, ceil_div(loaded_.cols, Term::kDepth));
    for (Index k = 0; k < loaded_.cols; k += most) {
      const Index depth = std::min(most, loaded_.cols - k);
      for_column_tiles<kWordColumns>(out.cols, [&](Index j, auto columns) {
        const Panels<double> strip = out.col_range(j, columns());
        add_strip<columns()>(first_col + j, k, depth, strip);
        if (k + depth == loaded_.cols) finish(first_col + j, strip);
      });
      if (k > 0) checkpoint();
    }
  }

 private:
  using Element = typename Term::Element;
  static constexpr Index kPerWord = sizeof(int) / sizeof(Element);

  // Words `first` and on of one point, of which the last is padded with zeros.
  template <bool IsRow>
  static void to_words(const Bytes& bytes, Index i, Index first, Index depth, int* words) {
    const std::uint8_t* __restrict from = bytes.row(i) + first * kPerWord;
    char* __restrict to = reinterpret_cast<char*>(words);
    const Index count = std::min(depth * kPerWord, bytes.width - first * kPerWord);
    const int sign = bytes.sign_bit();
    words[depth - 1] = 0;
    for (Index k = 0; k < count; ++k) {
      const Element element = Term::element(from[k] ^ sign, sign, IsRow);
      std::memcpy(to + k * sizeof element, &element, sizeof element);
    }
  }

  double own_term(const PackedColumns& packed, Index i, double other_offset) const {
    const double size = metric_.kind == MetricKind::manhattan ? packed.sums[i] : packed.squares[i];
    return factor_ * other_offset * packed.sums[i] + (metric_.is_distance() ? size : 0);
  }

  double size_of(const PackedColumns& packed, Index i) const {
    const double squares = packed.squares[i];
    return metric_.kind == MetricKind::cosine && squares > 0 ? 1 / std::sqrt(squares) : squares;
  }

  template <int Columns>
  static EIGEN_DONT_INLINE void sum_tile(Index depth, const int* a, const int* b, int* sums) {
    register_tile<Columns>(depth, a, b, 1, Term::kDepth, sums, Update::assign,
                           [](Words sum, Words x, Words z, Index) { return Term::add(sum, x, z); });
    for (Index i = 0; i < Columns * kWordRows; i += kLanesOf<int>) {
      pstoreu(sums + i, Term::total(load(sums + i)));
    }
  }

  template <int Columns>
  void add_strip(Index col, Index first, Index depth, Panels<double> out) const {
    using Column = Eigen::Array<double, kPanelRows, 1>;
    alignas(64) int words[Columns * Term::kDepth], sums[Columns * kWordRows];
    double col_terms[Columns];
    for (Index j = 0; j < Columns; ++j) {
      to_words<false>(col_bytes_, col + j, first, depth, words + j * Term::kDepth);
      col_terms[j] = own_term(z_, col + j, row_offset_);
      // Each point's run is too short for the processor to fetch ahead by itself.
      const auto* later = col_bytes_.row(std::min(col + j + Columns, cols_.points().count - 1));
      for (Index k = first; k < first + depth; k += 64 / kPerWord) prefetch(later + k * kPerWord);
    }
    const double factor = factor_;
    for (Index row = 0; row < out.rows; row += kPanelRows) {
      const Index within = row % kWordRows;
      if (within == 0) sum_tile<Columns>(depth, &loaded_(row, first), words, sums);
      const Column row_terms = Column::Map(&row_terms_[row]);
      for (Index j = 0; j < Columns; ++j) {
        double* __restrict to = out.at(row / kPanelRows, j);
        const int* from = sums + j * kWordRows + within;
        if (first == 0) Column::Map(to) = row_terms + col_terms[j];
        for (Index i = 0; i < kPanelRows; ++i) to[i] += factor * from[i];
      }
    }
  }

  // The one step that rounds.
  void finish(Index col, Panels<double> out) const {
    const auto each = [&](const auto& change) {
      for (Index j = 0; j < out.cols; ++j) {
        const Packet col_size = splat(size_of(z_, col + j));
        for (Index p = 0; p < out.count(); ++p) {
          double* values = out.at(p, j);
          const double* sizes = &row_sizes_[p * kPanelRows];
          for (Index i = 0; i < kPanelRows; i += kLanes) {
            pstoreu(values + i, change(load(values + i), load(sizes + i), col_size));
          }
        }
      }
    };
    if (metric_.kind == MetricKind::tanimoto) {
      each([](Packet dot, Packet x, Packet z) { return tanimoto_of(dot, padd(x, z)); });
    } else if (metric_.kind == MetricKind::cosine) {
      each([](Packet dot, Packet x, Packet z) { return pmul(dot, pmul(x, z)); });
    } else if (!metric_.scales.empty()) {
      const Packet scale = splat(metric_.scales[0]);
      const Packet again = metric_.kind == MetricKind::squared_distance ? scale : splat(1.0);
      each([&](Packet sum, Packet, Packet) { return pmul(pmul(sum, scale), again); });
    }
  }

  const PackedColumns &x_, &z_;
  const Bytes row_bytes_, col_bytes_;
  const double row_offset_, col_offset_, factor_;
  Buffer<int> storage_;
  Panels<int> loaded_;
  std::vector<double> row_terms_, row_sizes_;
};

IntegerExtensions ask_the_processor() {
#if defined(KERNRIDGE_BYTE_PRODUCTS) && defined(KERNRIDGE_X86)
  unsigned a = 0, b = 0, c = 0, d = 0;
#ifdef EIGEN_VECTORIZE_AVX512
  __get_cpuid_count(7, 0, &a, &b, &c, &d);
  return {bool(c >> 11 & 1), bool(c >> 14 & 1)};  // AVX512_VNNI and AVX512_VPOPCNTDQ
#else
  __get_cpuid_count(7, 1, &a, &b, &c, &d);
  return {bool(a >> 4 & 1)};  // AVX_VNNI
#endif
#elif defined(__ARM_FEATURE_DOTPROD)
  return {true};
#elif defined(KERNRIDGE_BYTE_PRODUCTS) && defined(HWCAP_ASIMDDP)
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#else
  return {};
#endif
}

}  // namespace

IntegerExtensions IntegerExtensions::of_this_processor() {
  static const IntegerExtensions found = ask_the_processor();
  return found;
}

std::unique_ptr<MetricBlock> integer_block(const Metric& metric, const Points& rows,
                                           const Points& cols,
                                           [[maybe_unused]] IntegerExtensions extensions) {
  const PackedColumns* x = cols.values.packing() ? packed_columns(metric, rows) : nullptr;
  const PackedColumns* z = x ? packed_columns(metric, cols) : nullptr;
  if (!z) return nullptr;
  const bool on_bits = x->bits.data && z->bits.data;
  const auto with = [&]<class Term>(Term) -> std::unique_ptr<MetricBlock> {
    const auto form = on_bits ? &PackedColumns::bits : &PackedColumns::bytes;
    return std::make_unique<IntegerBlock<Term>>(metric, rows, cols, *x, *z, form);
  };
#ifdef KERNRIDGE_LANE_COUNTS
  if (on_bits && extensions.lane_counts) return with(LaneCounts{});
#endif
  if (on_bits) return with(BitCounts{});
  if (metric.kind == MetricKind::manhattan) return with(PairMinima{});
#ifdef KERNRIDGE_BYTE_PRODUCTS
  if (extensions.byte_products) return with(ByteProducts{});
#endif
  return with(PairProducts{});
}

}  // namespace kernridge
