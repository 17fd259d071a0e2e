#include "kernridge/extended/double_double.hpp"

#include <cmath>
#include <numbers>

namespace kernridge::extended {
namespace {

constexpr Number kLogOfTwo{0.6931471805599453, 2.3190468138462996e-17};
constexpr Number kPi{3.141592653589793, 1.2246467991473532e-16};
// Arguments are halved this often, so that a short Taylor series serves, and then doubled back.
constexpr int kHalvings = 4;
// Beyond this, an exponential is zero or infinite.
constexpr double kLargestExponent = 800;

Run nearest_integer(const Run& x) { KERNRIDGE_EACH_PACKET(simd::print(x.packets[i])); }
Run rough_sqrt(const Run& x) { KERNRIDGE_EACH_PACKET(simd::psqrt(x.packets[i])); }
Run power_of_two(const Run& exponent) {
  KERNRIDGE_EACH_PACKET(Eigen::internal::pldexp(simd::splat(1.0), exponent.packets[i]));
}

KERNRIDGE_INLINE Wide product(const Wide& a, const Wide& b) {
  const Wide loose = loose_product(a, b);
  return ordered_sum(loose.high, loose.low);
}

// For a factor that is a power of two, or its negative.
KERNRIDGE_INLINE Wide scaled(const Wide& x, const Run& factor) {
  return {x.high * factor, x.low * factor};
}

// Σ xᵏ/(first + k·stride)! up to the term of `last`, for small x. It is summed times last!, which
// makes every coefficient a whole number that a double holds exactly. Terms from `rough` on are
// too small to need more than float64.
KERNRIDGE_INLINE Wide factorial_series(const Wide& x, int first, int stride, int rough, int last) {
  double coefficient = 1;
  const auto step_down = [&](int order) {
    for (int k = 1; k <= stride; ++k) coefficient *= order + k;
    return coefficient;
  };
  Wide sum = 1;
  int order = last - stride;
  for (; order >= rough; order -= stride) {
    sum.high = multiply_add(sum.high, x.high, step_down(order));
  }
  for (; order >= first; order -= stride) {
    const Wide term = loose_product(sum, x);
    sum = ordered_sum(step_down(order), term.high);
    sum.low = sum.low + term.low;
  }
  const double inverse = 1 / coefficient, nearly_one = inverse * coefficient;
  const double excess = (nearly_one - 1) + product_error(inverse, coefficient, nearly_one)[0];
  return product(sum, Number{inverse, -excess * inverse});
}

}  // namespace

Wide operator+(const Wide& a, const Wide& b) {
  Wide sum = a;
  accumulate(sum, b);
  return ordered_sum(sum.high, sum.low);
}

Wide operator-(const Wide& a, const Wide& b) { return a + scaled(b, -1); }

Wide operator*(const Wide& a, const Wide& b) { return product(a, b); }

// This, sqrt and log take one Newton step from the answer in float64.
Wide operator/(const Wide& a, const Wide& b) {
  const Run guess = a.high / b.high;
  return ordered_sum(guess, (a - b * Wide(guess, 0)).high / b.high);
}

Wide if_less(const Run& a, const Run& b, const Wide& yes, const Wide& no) {
  return {if_less(a, b, yes.high, no.high), if_less(a, b, yes.low, no.low)};
}

Wide abs(const Wide& x) { return scaled(x, if_less(x.high, 0, Run(-1), Run(1))); }

Wide sqrt(const Wide& x) {
  const Run root = rough_sqrt(x.high), square = root * root;
  const Run excess = (x.high - square) - product_error(root, root, square) + x.low;
  return ordered_sum(root, if_less(0, root, excess / (root + root), Run(0)));
}

Wide exp(const Wide& x) {
  const Wide bounded = if_less(x.high, -kLargestExponent, Wide(-kLargestExponent), x);
  const Run doublings = nearest_integer(bounded.high * std::numbers::log2e);
  const Wide rest = bounded - loose_product(Wide(doublings, 0), kLogOfTwo);
  Wide value = factorial_series(scaled(rest, 1.0 / (1 << kHalvings)), 0, 1, 8, 13);
  for (int k = 0; k < kHalvings; ++k) value = product(value, value);
  return scaled(value, power_of_two(doublings));
}

Wide log(const Wide& x) {
  Wide guess = 0;
  for (Index i = 0; i < Run::kLength; ++i) guess.high.set(i, std::log(x.high[i]));
  const Wide excess = x * exp(scaled(guess, -1)) - 1;
  return guess + Wide(excess.high, excess.low - excess.high * excess.high * 0.5);
}

Wide power(const Wide& base, double exponent) {
  if (exponent >= 0 && exponent < 0x1p31 && exponent == std::floor(exponent)) {
    Wide result = 1, square = base;
    for (int bits = int(exponent); bits > 0; bits >>= 1) {
      if (bits & 1) result = result * square;
      if (bits > 1) square = square * square;
    }
    return result;
  }
  const double least = std::numeric_limits<double>::min();
  return if_less(abs(base).high, least, Wide(0), exp(log(base) * exponent));
}

Wide squared_sine(const Wide& x) {
  const Wide fraction = exact_sum(x.high - nearest_integer(x.high), x.low);
  const Wide angle = scaled(fraction * kPi, 1.0 / (1 << kHalvings));
  const Wide sine = angle * factorial_series(scaled(angle * angle, -1), 1, 2, 11, 17);
  Wide value = sine * sine;
  for (int k = 0; k < kHalvings; ++k) value = scaled(value, 4) * (1 - value);
  return value;
}

}  // namespace kernridge::extended
