#include "kernridge/multipole/difference_series.hpp"

#include <cmath>
#include <numbers>

#include "kernridge/linalg/matmul.hpp"

namespace kernridge::multipole {
namespace {

// The series is fitted at the roots of a Chebyshev polynomial, and checked at its extrema. Those
// lie between the roots, and include the ends and the middle, which is where a cusp would be.
constexpr int kRoots = kHighestDegree + 1, kExtrema = kRoots + 1;
static_assert(kExtrema % 2 == 1);

// The error that a series may add, in units of rounding of the kernel's peak.
constexpr double kAllowedRoundings = 4;
// The samples have errors of their own, in units of rounding of the largest: typical, and at worst.
constexpr double kTypicalNoise = 1.5, kWorstNoise = 8;
// When the check fails, the degree is raised by this much, this many times.
constexpr int kDegreeStep = 2, kRetries = 2;

// cos(π·steps / (2·kRoots)), with the angle reduced exactly.
double cosine(int steps) {
  const int folded = std::abs((steps + 2 * kRoots) % (4 * kRoots) - 2 * kRoots);
  return std::sin(std::numbers::pi * (kRoots - folded) / (2 * kRoots));
}

// Entry (point, degree) is T_degree at the point, whose angle is first_step + 2·point steps.
Matrix polynomials_at(int points, int first_step) {
  Matrix table(points, kRoots);
  for (int degree = 0; degree < kRoots; ++degree) {
    for (int i = 0; i < points; ++i) table(i, degree) = cosine(degree * (first_step + 2 * i));
  }
  return table;
}

struct Grids {
  Matrix at_roots = polynomials_at(kRoots, 1), at_extrema = polynomials_at(kExtrema, 0);
  Matrix to_coefficients = at_roots.transpose() * (2.0 / kRoots);

  Grids() { to_coefficients.row(0) /= 2; }
};

Index power(Index base, int exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

// The kernel on a tensor grid of differences, with the first axis running fastest.
Vector sample(const StationaryKernel& kernel, const Separation& separation,
              const Coordinates& half_widths, const Matrix& polynomials) {
  const int axes = int(kernel.axes());
  const Index side = polynomials.rows();
  Matrix differences(axes, power(side, axes));
  Vector centre(axes);
  for (int axis = 0; axis < axes; ++axis) {
    centre[axis] = 2 * half_widths[axis] * separation[axis];
    const Index run = power(side, axis);
    for (Index first = 0, i = 0; first < differences.cols(); first += run) {
      const double difference = 2 * half_widths[axis] * polynomials(i, 1);
      for (Index p = first; p < first + run; ++p) differences(axis, p) = difference;
      if (++i == side) i = 0;
    }
  }
  return kernel.values_around(centre, differences);
}

// Multiplies the tensor by the matrix along every axis. Each pass moves the first axis to the end.
Vector along_every_axis(ConstView matrix, Vector tensor, int axes) {
  for (int axis = 0; axis < axes; ++axis) {
    const Index rest = tensor.size() / matrix.cols();
    Vector next(rest * matrix.rows());
    matmul(writable(Matrix::Map(next.data(), rest, matrix.rows())), Update::assign,
           view(Matrix::Map(tensor.data(), matrix.cols(), rest).transpose()),
           view(matrix.transpose()));
    tensor = std::move(next);
  }
  return tensor;
}

// Calls visitor(i, j, k) for each term up to a total degree.
template <class Visitor>
void for_each_term(int axes, int degree, const Visitor& visitor) {
  for (int k = 0; k <= (axes > 2 ? degree : 0); ++k) {
    for (int j = 0; j <= (axes > 1 ? degree - k : 0); ++j) {
      for (int i = 0; i + j + k <= degree; ++i) visitor(i, j, k);
    }
  }
}

// The lowest degree beyond which the coefficients that stand above the noise sum to `allowed`.
int likely_degree(const Vector& coefficients, int axes, double noise, double allowed) {
  // The transform averages the noise of all the samples.
  const double floor = noise * std::pow(2.0 / kRoots, axes / 2.0);
  std::array<double, kHighestDegree + 1> sums{};
  for_each_term(axes, kHighestDegree, [&](int i, int j, int k) {
    const double size = std::abs(coefficients[i + kRoots * (j + kRoots * k)]);
    if (size > floor) sums[i + j + k] += size;
  });
  int degree = kHighestDegree;
  for (double tail = sums[degree]; degree > 0 && tail <= allowed;) tail += sums[--degree];
  return degree;
}

DifferenceSeries truncated(const Vector& coefficients, int axes, int degree) {
  const Index side = degree + 1;
  DifferenceSeries series{degree, Vector::Zero(power(side, axes))};
  for_each_term(axes, degree, [&](int i, int j, int k) {
    series.coefficients[i + side * (j + side * k)] = coefficients[i + kRoots * (j + kRoots * k)];
  });
  return series;
}

}  // namespace

std::optional<DifferenceSeries> fit_series(const StationaryKernel& kernel,
                                           const Separation& separation,
                                           const Coordinates& half_widths) {
  static const Grids grids;
  const int axes = int(kernel.axes());
  for (int axis = 0; axis < axes; ++axis) {
    if (2 * half_widths[axis] > kernel.widest_sampled_box(axis)) return {};
  }
  Vector values = sample(kernel, separation, half_widths, grids.at_roots);
  const double rounding = kEpsilon * values.cwiseAbs().maxCoeff();
  // On a small box the kernel is nearly constant, and the transform would round away the rest.
  const double constant = values.mean();
  values.array() -= constant;
  const Vector coefficients = along_every_axis(view(grids.to_coefficients), values, axes);

  const double allowed = kAllowedRoundings * kEpsilon * kernel.peak();
  const int likely = likely_degree(coefficients, axes, kTypicalNoise * rounding, allowed);
  if (likely == kHighestDegree) return {};
  values = sample(kernel, separation, half_widths, grids.at_extrema);
  values.array() -= constant;
  const int highest = std::min(kHighestDegree, likely + kRetries * kDegreeStep);
  for (int degree = likely; degree <= highest; degree += kDegreeStep) {
    DifferenceSeries series = truncated(coefficients, axes, degree);
    const Vector fitted =
        along_every_axis(view(grids.at_extrema.leftCols(degree + 1)), series.coefficients, axes);
    if (((fitted - values).array().abs() <= allowed + kWorstNoise * rounding).all()) {
      series.coefficients[0] += constant;
      return series;
    }
  }
  return {};
}

double fit_series_flops(const StationaryKernel& kernel) {
  // Nearly all of it is scalar passes over the grids, and small allocations.
  constexpr double kPerPoint = 3000, kFixed = 5e5;
  return kFixed + kPerPoint * double(power(kExtrema, int(kernel.axes())));
}

}  // namespace kernridge::multipole
