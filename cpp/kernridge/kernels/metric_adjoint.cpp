#include "kernridge/kernels/metric_adjoint.hpp"

#include <utility>

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels/terms.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

using namespace simd;
using Run = Eigen::Array<double, kPanelRows, 1>;

// Beyond this many columns, matrix products are faster than differences.
constexpr Index kMostDirectColumns = 4;

Panels<double> zeros(Buffer<double>& storage, Index rows, Index cols) {
  const auto panels = Panels<double>::in(storage, rows, cols);
  panels.set_zero();
  return panels;
}

// Sums W times the derivatives of each feature's term as they are written.
class DirectAdjoint final : public MetricAdjoint {
 public:
  using MetricAdjoint::MetricAdjoint;

  void load_rows(Index first, Index count) override {
    x_ = Panels<double>::in(storage_[0], count, rows_.width());
    const Index step = rows_.points().dimension;
    x_.assign([&, x = rows_.row(first)](Index i, Index k) { return x[i * step + k]; });
    if (wants_scales_) terms_ = zeros(storage_[1], count, x_.cols);
    if (wants_periods_) stretches_ = zeros(storage_[2], count, x_.cols);
    if (wants_inputs_) slopes_ = zeros(storage_[3], count, x_.cols);
  }

  void add(Index first_col, Panels<double>, Panels<double> w) override {
    terms::with_term(metric_, [&](auto term) { add_terms(term, first_col, w); });
  }

  void finish(View by_log_scale, View by_log_period, View by_input) override {
    // A term is proportional to its scale, or to the square of it.
    const bool is_squared =
        metric_.kind == MetricKind::squared_distance || metric_.kind == MetricKind::periodic;
    const double power = is_squared ? 2 : 1;
    const Index step = by_log_scale.rows() > 1;
    terms_.visit([&](Index i, Index k, double sum) { by_log_scale(i * step, k) += power * sum; });
    stretches_.visit([&](Index i, Index k, double sum) { by_log_period(i * step, k) -= sum; });
    slopes_.visit([&](Index i, Index k, double sum) { by_input(i, k) += sum; });
  }

 private:
  void add_terms(terms::Product, Index, Panels<double>) const {}

  template <class Term>
  void add_terms(Term term, Index first_col, Panels<double> w) const {
    if constexpr (requires { term.scales; }) {
      // Adding to -0 changes nothing, so the compiler drops the addition.
      sum(terms_, first_col, w,
          [&](Packet x, Packet z, auto at) { return term.add(splat(-0.0), x, z, at); });
    }
    if constexpr (requires { term.periods; }) {
      // The term is a function of (x - z)/period.
      sum(stretches_, first_col, w,
          [&](Packet x, Packet z, auto at) { return pmul(psub(x, z), term.derivative(x, z, at)); });
    }
    sum(slopes_, first_col, w,
        [&](Packet x, Packet z, auto at) { return term.derivative(x, z, at); });
  }

  // sums(i, k) += Σⱼ Wᵢⱼ·part(xᵢₖ, zⱼₖ). Sums that are not wanted are empty.
  template <class Part>
  void sum(Panels<double> sums, Index first_col, Panels<double> w, const Part& part) const {
    const Index step = cols_.points().dimension;
    for (Index p = 0; p < sums.count(); ++p) {
      for (Index k = 0; k < sums.cols; ++k) {
        const auto at = [k](const double* array) { return splat(array[k]); };
        Packet x[kTilePackets], total[kTilePackets];
        for (int i = 0; i < kTilePackets; ++i) {
          x[i] = load(x_.at(p, k) + i * kLanes), total[i] = load(sums.at(p, k) + i * kLanes);
        }
        const double* z = cols_.row(first_col) + k;
        for (Index j = 0; j < w.cols; ++j, z += step) {
          KERNRIDGE_UNROLL
          for (int i = 0; i < kTilePackets; ++i) {
            total[i] = pmadd(load(w.at(p, j) + i * kLanes), part(x[i], splat(*z), at), total[i]);
          }
        }
        for (int i = 0; i < kTilePackets; ++i) pstoreu(sums.at(p, k) + i * kLanes, total[i]);
      }
    }
  }

  Buffer<double> storage_[4];
  Panels<double> x_, terms_, stretches_, slopes_;
};

// With x and z scaled and about a centre, Σⱼ Wᵢⱼ(xᵢ - zⱼ) = rᵢxᵢ - (WZ)ᵢ, and Σᵢⱼ Wᵢⱼ(xᵢ - zⱼ)² =
// Σᵢ xᵢ(rᵢxᵢ - 2(WZ)ᵢ) + Σⱼ cⱼzⱼ², where r and c are the row and column sums of W.
class ExpandedAdjoint final : public MetricAdjoint {
 public:
  ExpandedAdjoint(const Metric& metric, const Points& rows, const Points& cols, Wanted wanted)
      : MetricAdjoint(metric, rows, cols, wanted),
        centre_(robust_centre(cols_)),
        scales_(Eigen::ArrayXd::Ones(cols_.width())) {
    if (!metric.scales.empty()) scales_ = Eigen::ArrayXd::Map(metric.scales.data(), scales_.size());
  }

  void load_rows(Index first, Index count) override {
    first_row_ = first;
    products_ = zeros(storage_, count, rows_.width());
    row_sums_.setZero(round_up(count, kPanelRows));
    row_sizes_.setZero(row_sums_.size());
    for (Index i = 0; i < count; ++i) {
      row_sizes_[i] = ((rows_[first + i].array() - centre_) * scales_).square().sum();
    }
    squares_.setZero(rows_.width());
    if (wants_inputs_) near_pulls_.setZero(rows_.width(), count);
  }

  void add(Index first_col, Panels<double> distances, Panels<double> w) override {
    const Index width = cols_.width();
    double* centred = col_storage_.reserve(width * w.cols);
    for (Index j = 0; j < w.cols; ++j) {
      auto z = Eigen::ArrayXd::Map(centred + j * width, width);
      z = (cols_[first_col + j].array() - centre_) * scales_;
      const Packet col_size = splat(z.square().sum());
      Packet col_sum = splat(0.0);
      for (Index p = 0; p < w.count(); ++p) {
        for (Index i = 0, row = p * kPanelRows; i < kPanelRows; i += kLanes, row += kLanes) {
          const double* distance = distances.at(p, j) + i;
          double* weight = w.at(p, j) + i;
          const Packet least = pmul(padd(load(&row_sizes_[row]), col_size), splat(kNearShare));
          if (predux_any(pcmp_lt(load(distance), least))) {
            take_near_pairs(row, first_col + j, distance, least, weight);
          }
          col_sum = padd(col_sum, load(weight));
          pstoreu(&row_sums_[row], padd(load(&row_sums_[row]), load(weight)));
        }
      }
      if (wants_scales_) squares_ += predux(col_sum) * z.square();
    }
    multiply(products_, Update::add, w, Operand<double>(centred, width, 1));
  }

  void finish(View by_log_scale, View, View by_input) override {
    const Index step = rows_.points().dimension;
    products_.visit([&, rows = rows_.row(first_row_)](Index i, Index k, double product) {
      const double x = (rows[i * step + k] - centre_[k]) * scales_[k];
      const double pull = row_sums_[i] * x - product;
      squares_[k] += x * (pull - product);
      if (wants_inputs_) by_input(i, k) += 2 * scales_[k] * (pull + near_pulls_(k, i));
    });
    if (wants_scales_) by_log_scale.row(0).array() += 2 * squares_.transpose();
  }

 private:
  // A pair nearer than this share of its size would lose over three digits in the expansion, just
  // where a rough kernel's slope is largest.
  static constexpr double kNearShare = 0x1p-10;

  // Adds the near pairs of one packet by their differences, and takes them out of W.
  EIGEN_DONT_INLINE void take_near_pairs(Index row, Index col, const double* distances,
                                         Packet least, double* weights) {
    double limits[kLanes];
    pstoreu(limits, least);
    for (Index lane = 0; lane < std::min<Index>(kLanes, products_.rows - row); ++lane) {
      if (!(distances[lane] < limits[lane])) continue;
      const double weight = std::exchange(weights[lane], 0.0);
      if (distances[lane] == 0) continue;
      const auto difference = (rows_[first_row_ + row + lane] - cols_[col]).array() * scales_;
      if (wants_scales_) squares_ += weight * difference.square();
      if (wants_inputs_) near_pulls_.col(row + lane).array() += weight * difference;
    }
  }

  Eigen::ArrayXd centre_, scales_, row_sums_, row_sizes_, squares_;
  Matrix near_pulls_;
  Index first_row_ = 0;
  Buffer<double> storage_, col_storage_;
  Panels<double> products_;
};

// The gradient in x of each inner product m is a·z - b·x. For the cosine, a = 1/‖x‖‖z‖ and
// b = m/‖x‖². For Tanimoto's, with u = (1 + m)/(‖x‖² + ‖z‖²), a = u(1 + m) and b = 2um.
class InnerProductAdjoint final : public MetricAdjoint {
 public:
  using MetricAdjoint::MetricAdjoint;

  void load_rows(Index first, Index count) override {
    first_row_ = first;
    products_ = zeros(storage_, count, rows_.width());
    shrinkage_.setZero(round_up(count, kPanelRows));
    row_sizes_.setZero(shrinkage_.size());
    for (Index i = 0; i < count; ++i) row_sizes_[i] = size(rows_[first + i]);
  }

  void add(Index first_col, Panels<double> values, Panels<double> w) override {
    for (Index j = 0; j < w.cols && metric_.kind != MetricKind::dot; ++j) {
      const double col_size = size(cols_[first_col + j]);
      for (Index p = 0; p < w.count(); ++p) {
        auto weight = Run::Map(w.at(p, j)), b = Run::Map(&shrinkage_[p * kPanelRows]);
        const Run m = Run::Map(values.at(p, j)), row_size = Run::Map(&row_sizes_[p * kPanelRows]);
        if (is_cosine()) {
          b += weight * m;
          weight *= col_size;
        } else {
          weight = (row_size + col_size > 0).select(weight * (1 + m) / (row_size + col_size), 0.0);
          b += 2 * weight * m;
          weight *= 1 + m;
        }
      }
    }
    multiply(products_, Update::add, w,
             Operand<double>(cols_.row(first_col), cols_.points().dimension, 1));
  }

  void finish(View, View, View by_input) override {
    products_.visit([&](Index i, Index k, double product) {
      // The cosine's powers of 1/‖x‖ come last, one at a time, so that they cannot overflow.
      const double scale = is_cosine() ? row_sizes_[i] : 1;
      by_input(i, k) += scale * (product - shrinkage_[i] * (scale * rows_.row(first_row_ + i)[k]));
    });
  }

 private:
  bool is_cosine() const { return metric_.kind == MetricKind::cosine; }
  double size(Eigen::Map<const Vector> x) const {
    return is_cosine() ? inverse_norm(x) : x.squaredNorm();
  }

  Eigen::ArrayXd shrinkage_, row_sizes_;
  Index first_row_ = 0;
  Buffer<double> storage_;
  Panels<double> products_;
};

}  // namespace

std::unique_ptr<MetricAdjoint> metric_adjoint(const Metric& metric, const Points& rows,
                                              const Points& cols, MetricAdjoint::Wanted wanted) {
  const bool has_parameters = !metric.scales.empty() || !metric.periods.empty();
  if (!wanted.inputs && !(wanted.parameters && has_parameters)) return nullptr;
  require(!rows.is_sparse() && metric.kind != MetricKind::precomputed,
          "derivatives in scales or inputs need dense points, and no precomputed kernel");
  if (metric.is_inner_product()) {
    return std::make_unique<InnerProductAdjoint>(metric, rows, cols, wanted);
  }
  if (metric.kind == MetricKind::squared_distance && !wanted.by_row &&
      metric.width(rows.dimension) > kMostDirectColumns) {
    return std::make_unique<ExpandedAdjoint>(metric, rows, cols, wanted);
  }
  return std::make_unique<DirectAdjoint>(metric, rows, cols, wanted);
}

}  // namespace kernridge
