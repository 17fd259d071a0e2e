#include "kernridge/multipole/transfer.hpp"

#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge::multipole {
namespace {

constexpr int kSide = kHighestDegree + 1;

// The numbers in Tₖ((x - z)/2) = Σ a(i, j)[k]·Tᵢ(x)·Tⱼ(z). They follow from the recurrence
// Tₖ₊₁ = (x - z)·Tₖ - Tₖ₋₁ and from 2x·Tᵢ = Tᵢ₊₁ + T|ᵢ₋₁|, are exact in floating point, and vanish
// unless k - i - j is even and not negative.
class AdditionTheorem {
 public:
  AdditionTheorem() {
    at(0, 0)[0] = 1;
    at(1, 0)[1] = 0.5;
    at(0, 1)[1] = -0.5;
    for (int k = 1; k < kHighestDegree; ++k) {
      for (int i = 0; i <= k; ++i) {
        for (int j = 0; i + j <= k; ++j) {
          const double half = at(i, j)[k] / 2;
          at(i + 1, j)[k + 1] += half;
          at(std::abs(i - 1), j)[k + 1] += half;
          at(i, j + 1)[k + 1] -= half;
          at(i, std::abs(j - 1))[k + 1] -= half;
          at(i, j)[k + 1] -= at(i, j)[k - 1];
        }
      }
    }
  }

  const double* operator()(int i, int j) const { return &table_[(i * kSide + j) * kSide]; }

 private:
  double* at(int i, int j) { return &table_[(i * kSide + j) * kSide]; }

  std::vector<double> table_ = std::vector<double>(kSide * kSide * kSide);
};

int total(const ChebyshevBasis::Degrees& degrees) { return degrees[0] + degrees[1] + degrees[2]; }

// Every entry whose two degrees sum to at most the series' degree, in panels of falling width.
class Staircase {
 public:
  Staircase(const DifferenceSeries& series, int axes)
      : basis(axes, series.degree), side_(series.degree + 1) {
    Index size = 0;
    for (Index row = 0; row < basis.size(); row += kPanelRows) {
      starts.push_back(size);
      widths.push_back(basis_size(axes, series.degree - total(basis.degrees(row))));
      size += kPanelRows * widths.back();
    }
    values.resize(size);
    places_.resize(series.coefficients.size());
    for (Index p = 0; p < basis.size(); ++p) {
      const auto [i, j, k] = basis.degrees(p);
      places_[i + side_ * (j + side_ * k)] = {starts[p / kPanelRows] + p % kPanelRows,
                                              p * kPanelRows};
    }
    expand(series.coefficients.data(), series.coefficients.size() / side_, series.degree, 0, 0);
  }

  ChebyshevBasis basis;
  std::vector<Index> starts, widths;
  std::vector<double> values;

 private:
  // Applies the addition theorem to the last axis of a tensor, whose slices have `slice` entries,
  // and then to the others. `degree` is what the axes before have left.
  void expand(const double* tensor, Index slice, int degree, Index row, Index col) {
    static const AdditionTheorem addition;
    std::vector<double> rest(slice > 1 ? slice : 0);
    for (int j = 0; j <= degree; ++j) {
      for (int i = 0; i + j <= degree; ++i) {
        const double* factors = addition(i, j);
        if (slice == 1) {
          double sum = 0;
          for (int k = i + j; k <= degree; k += 2) sum += factors[k] * tensor[k];
          values[places_[row + i].as_row + places_[col + j].as_col] = sum;
          continue;
        }
        std::fill(rest.begin(), rest.end(), 0.0);
        for (int k = i + j; k <= degree; k += 2) {
          for (Index s = 0; s < slice; ++s) rest[s] += factors[k] * tensor[k * slice + s];
        }
        expand(rest.data(), slice / side_, degree - i - j, row + i * slice, col + j * slice);
      }
      if (slice > side_) checkpoint();
    }
  }

  struct Place {
    Index as_row, as_col;
  };
  Index side_;
  std::vector<Place> places_;
};

}  // namespace

Transfer::Transfer(const DifferenceSeries& series, int axes, double allowed_error) {
  const Staircase whole(series, axes);
  // No polynomial exceeds one, so what is dropped costs no more than the sum of its sizes.
  widths_ = whole.widths;
  double allowance = allowed_error;
  for (Index panel = std::ssize(widths_) - 1; panel >= 0; --panel) {
    const double share = allowance / double(panel + 1);
    double dropped = 0;
    for (Index& width = widths_[panel]; width > 0; --width) {
      const double* column = &whole.values[whole.starts[panel] + (width - 1) * kPanelRows];
      const double size = Vector::Map(column, kPanelRows).lpNorm<1>();
      if (dropped + size > share) break;
      dropped += size;
    }
    allowance -= dropped;
  }
  while (!widths_.empty() && widths_.back() == 0) widths_.pop_back();

  for (const Index width : widths_) {
    cols_ = std::max(cols_, width);
    entries_ += kPanelRows * width;
  }
  const Index used = std::clamp<Index>(std::max(rows(), cols_), 1, whole.basis.size());
  degree_ = total(whole.basis.degrees(used - 1));
  double* to = storage_.reserve(entries_);
  for (std::size_t panel = 0; panel < widths_.size(); ++panel) {
    to = std::copy_n(&whole.values[whole.starts[panel]], kPanelRows * widths_[panel], to);
  }
}

Index Transfer::most_entries(int axes, int degree) {
  // The second term is for the steps of the staircase.
  return basis_size(2 * axes, degree) + kPanelRows * basis_size(axes, degree);
}

void Transfer::apply(const double* moments, Panels<double> out) const {
  double* from = storage_.data();
  for (Index panel = 0; panel < std::ssize(widths_); ++panel) {
    const Panels<double> strip{from, kPanelRows, widths_[panel], kPanelRows * widths_[panel]};
    multiply(out.row_range(panel * kPanelRows, kPanelRows), Update::assign, strip,
             Operand<double>(moments, 1, cols_));
    from += strip.stride;
  }
}

}  // namespace kernridge::multipole
