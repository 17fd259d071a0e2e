#include "kernridge/multipole/chebyshev_basis.hpp"

#include <algorithm>

#include "kernridge/base/simd.hpp"

namespace kernridge::multipole {
namespace {

using namespace simd;

// Independent chains, which hide the latency of the recurrence and of the sums.
constexpr int kChains = 4;
constexpr Index kBatch = kChains * kLanes;

// Each axis's polynomials at a batch of sites.
class Table {
 public:
  Table(int axes, int degree) : axes_(axes), degree_(degree) {
    for (auto& axis : values_) std::fill_n(axis[0], kBatch, 1.0);
  }

  void fill(const Sites& sites, Range batch, const Box& box, const Coordinates& half_widths) {
    for (int axis = 0; axis < axes_; ++axis) {
      auto& rows = values_[axis];
      const double centre = box.centre[axis], scale = 1 / half_widths[axis];
      for (Index i = 0; i < batch.count; ++i) {
        rows[1][i] = (sites.at(batch.first + i)[axis] - centre) * scale;
      }
      std::fill(rows[1] + batch.count, rows[1] + kBatch, 0.0);
      Packet twice[kChains], before[kChains], last[kChains];
      KERNRIDGE_UNROLL
      for (int c = 0; c < kChains; ++c) {
        before[c] = splat(1.0);
        last[c] = at(axis, 1, c);
        twice[c] = padd(last[c], last[c]);
      }
      for (int degree = 2; degree <= degree_; ++degree) {
        KERNRIDGE_UNROLL
        for (int c = 0; c < kChains; ++c) {
          const Packet next = Eigen::internal::pmsub(twice[c], last[c], before[c]);
          pstoreu(rows[degree] + c * kLanes, next);
          before[c] = last[c];
          last[c] = next;
        }
      }
    }
  }

  KERNRIDGE_INLINE Packet at(int axis, int degree, int chain) const {
    return load(values_[axis][degree] + chain * kLanes);
  }

 private:
  alignas(64) double values_[kMostAxes][kHighestDegree + 1][kBatch];
  int axes_, degree_;
};

}  // namespace

Index basis_size(int axes, int degree) {
  Index size = 1;
  for (int axis = 1; axis <= axes; ++axis) size = size * (degree + axis) / axis;
  return size;
}

ChebyshevBasis::ChebyshevBasis(int axes, int degree)
    : axes_(axes), degree_(degree), degrees_(basis_size(axes, degree)) {
  std::vector<int> next_place(degree + 1);
  for (int total = 1; total <= degree; ++total)
    next_place[total] = int(basis_size(axes, total - 1));
  for (int k = 0; k <= (axes > 2 ? degree : 0); ++k) {
    for (int j = 0; j <= (axes > 1 ? degree - k : 0); ++j) {
      lines_.push_back({j, k, degree - j - k + 1});
      for (int i = 0; i + j + k <= degree; ++i) {
        places_.push_back(next_place[i + j + k]++);
        degrees_[places_.back()] = {i, j, k};
      }
    }
  }
}

void ChebyshevBasis::take_moments(const Sites& sites, const Box& box,
                                  const Coordinates& half_widths, const double* weights,
                                  double* moments, Buffer<double>& scratch) const {
  double* sums = scratch.reserve(size() * kLanes);
  std::fill_n(sums, size() * kLanes, 0.0);
  Table table(axes_, degree_);
  for (Index first = box.sites.first; first < box.sites.end(); first += kBatch) {
    const Range batch{first, std::min(kBatch, box.sites.end() - first)};
    table.fill(sites, batch, box, half_widths);
    alignas(64) double padded[kBatch] = {};
    std::copy_n(weights + first, batch.count, padded);
    double* sum = sums;
    for (const auto [j, k, length] : lines_) {
      Packet factor[kChains];
      KERNRIDGE_UNROLL
      for (int c = 0; c < kChains; ++c) {
        factor[c] = pmul(load(padded + c * kLanes), pmul(table.at(1, j, c), table.at(2, k, c)));
      }
      for (int i = 0; i < length; ++i, sum += kLanes) {
        Packet total = load(sum);
        KERNRIDGE_UNROLL
        for (int c = 0; c < kChains; ++c) total = pmadd(factor[c], table.at(0, i, c), total);
        pstoreu(sum, total);
      }
    }
  }
  for (Index p = 0; p < size(); ++p) moments[places_[p]] = predux(load(sums + p * kLanes));
}

void ChebyshevBasis::add_values(const Sites& sites, const Box& box, const Coordinates& half_widths,
                                const double* coefficients, double* values) const {
  Table table(axes_, degree_);
  for (Index first = box.sites.first; first < box.sites.end(); first += kBatch) {
    const Range batch{first, std::min(kBatch, box.sites.end() - first)};
    table.fill(sites, batch, box, half_widths);
    alignas(64) double totals[kBatch] = {};
    // High degrees come first, because their terms are the small ones.
    const int* place = places_.data() + size();
    for (auto line = lines_.rbegin(); line != lines_.rend(); ++line) {
      Packet sum[kChains];
      KERNRIDGE_UNROLL
      for (int c = 0; c < kChains; ++c) sum[c] = splat(0.0);
      for (int i = line->length - 1; i >= 0; --i) {
        const Packet coefficient = splat(coefficients[*--place]);
        KERNRIDGE_UNROLL
        for (int c = 0; c < kChains; ++c) sum[c] = pmadd(coefficient, table.at(0, i, c), sum[c]);
      }
      KERNRIDGE_UNROLL
      for (int c = 0; c < kChains; ++c) {
        const Packet factor = pmul(table.at(1, line->j, c), table.at(2, line->k, c));
        pstoreu(totals + c * kLanes, pmadd(factor, sum[c], load(totals + c * kLanes)));
      }
    }
    for (Index i = 0; i < batch.count; ++i) values[first + i] += totals[i];
  }
}

double ChebyshevBasis::flops_per_site(int axes, int degree) {
  // Every term is a load, and each axis has a scalar pass and a recurrence.
  return 4 * double(basis_size(axes, degree)) + axes * (60 + 6.0 * degree);
}

}  // namespace kernridge::multipole
