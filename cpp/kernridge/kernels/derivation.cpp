#include "kernridge/kernels/derivation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernridge/base/errors.hpp"

namespace kernridge {
namespace {

// So many rows of a table stay in the cache while each of its columns is read.
constexpr Index kRowsDerivedTogether = 128;

// The last of the first `count` knots that is at most x, or the first. It has no branch to
// mispredict.
std::size_t knot_below(const std::vector<double>& knots, std::size_t count, double x) {
  std::size_t first = 0;
  for (; count > 1; count -= count / 2) first += (knots[first + count / 2] <= x) * (count / 2);
  return first;
}

}  // namespace

ColumnStep::ColumnStep(std::string_view name, std::vector<double> knots, std::vector<double> values)
    : knots_(std::move(knots)), values_(std::move(values)) {
  std::size_t needed = 0;
  if (name == "scaled") {
    kind_ = Kind::scaled, needed = 2;
  } else if (name == "filled") {
    kind_ = Kind::filled, needed = 1;
  } else if (name == "missing") {
    kind_ = Kind::missing;
  } else if (name == "scored") {
    kind_ = Kind::scored, needed = knots_.size();
  } else {
    require(name == "warped" && knots_.size() > 1, "the core does not know this derived column");
    kind_ = Kind::warped, needed = 3 + 4 * (knots_.size() - 1);
  }
  require(values_.size() == needed, "a derived column has the wrong number of values");
}

double ColumnStep::scored(double x) const {
  const std::size_t place = knot_below(knots_, knots_.size(), x);
  return place < knots_.size() && knots_[place] == x ? values_[place] : 0.0;
}

double ColumnStep::warped(double x) const {
  const double unit = values_[0], inside = std::clamp(x, knots_.front(), knots_.back());
  const std::size_t piece = knot_below(knots_, knots_.size() - 1, inside);
  const double* c = &values_[3 + 4 * piece];
  const double t = inside / unit - knots_[piece] / unit;
  const double cubic = c[0] + c[1] * t + c[2] * (t * t) + c[3] * (t * t * t);
  return cubic + values_[x < inside ? 1 : 2] * (x - inside);
}

void ColumnStep::apply(double* x, Index count) const {
  const auto each = [&](auto function) { std::transform(x, x + count, x, function); };
  switch (kind_) {
    case Kind::scaled:
      return each(
          [origin = values_[0], spread = values_[1]](double v) { return (v - origin) / spread; });
    case Kind::filled:
      return each([value = values_[0]](double v) { return std::isnan(v) ? value : v; });
    case Kind::missing:
      return each([](double v) { return std::isnan(v) ? 1.0 : 0.0; });
    case Kind::scored:
      return each([this](double v) { return scored(v); });
    case Kind::warped:
      return each([this](double v) { return warped(v); });
  }
}

void derive_columns(const std::vector<DerivedColumn>& columns,
                    const std::vector<ConstView>& sources, View out) {
  for (const DerivedColumn& own : columns) {
    require(own.source >= 0 && own.source < Index(sources.size()) && own.column >= 0 &&
                own.column < sources[std::size_t(own.source)].cols() &&
                sources[std::size_t(own.source)].rows() == out.rows(),
            "a derived column reads what it is not given");
  }
  double x[kRowsDerivedTogether];
  for (Index first = 0; first < out.rows(); first += kRowsDerivedTogether) {
    const Index count = std::min(kRowsDerivedTogether, out.rows() - first);
    Index place = 0;
    for (const DerivedColumn& own : columns) {
      const ConstView& source = sources[std::size_t(own.source)];
      for (Index i = 0; i < count; ++i) x[i] = source(first + i, own.column);
      for (const ColumnStep& step : own.steps) step.apply(x, count);
      for (Index i = 0; i < count; ++i) out(first + i, place) = x[i];
      ++place;
    }
  }
}

}  // namespace kernridge
