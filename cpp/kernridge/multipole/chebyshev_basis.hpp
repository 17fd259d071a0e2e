#pragma once

#include "kernridge/base/buffer.hpp"
#include "kernridge/multipole/boxes.hpp"

namespace kernridge::multipole {

// exp(-r) needs about this degree between boxes that are one box apart. Where it is not enough, the
// boxes are halved again, which was measured to cost no more than a higher degree.
inline constexpr int kHighestDegree = 41;

// The number of polynomials in `axes` variables up to this total degree.
Index basis_size(int axes, int degree);

// The products Tᵢ(x)·Tⱼ(y)·Tₖ(z) of Chebyshev polynomials on a box, with i + j + k ≤ degree. They
// are sorted by total degree, so a basis of lower degree is the start of this one.
class ChebyshevBasis {
 public:
  using Degrees = std::array<int, kMostAxes>;

  ChebyshevBasis(int axes, int degree);

  Index size() const { return std::ssize(degrees_); }
  const Degrees& degrees(Index polynomial) const { return degrees_[polynomial]; }

  // moments[p] = Σ weights[s]·(polynomial p at site s), over the sites of the box.
  void take_moments(const Sites& sites, const Box& box, const Coordinates& half_widths,
                    const double* weights, double* moments, Buffer<double>& scratch) const;

  // values[s] += Σ coefficients[p]·(polynomial p at site s), for the sites of the box.
  void add_values(const Sites& sites, const Box& box, const Coordinates& half_widths,
                  const double* coefficients, double* values) const;

  // What either costs for each site.
  static double flops_per_site(int axes, int degree);

 private:
  // The polynomials that differ only along the first axis.
  struct Line {
    int j, k, length;
  };

  int axes_, degree_;
  std::vector<Degrees> degrees_;
  std::vector<Line> lines_;
  std::vector<int> places_;  // of the polynomials, line after line
};

}  // namespace kernridge::multipole
