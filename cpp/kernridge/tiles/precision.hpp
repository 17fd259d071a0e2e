// Moving numbers from float64 to the precision T of some work.
#pragma once

#include <cmath>
#include <vector>

#include "kernridge/tiles/panels.hpp"

namespace kernridge {

// to = scale·from, though their panels may differ in height. Spare rows become from's, or zero.
template <class T>
void copy_panels(Panels<double> from, Panels<T> to, double scale = 1) {
  if (to.cols == 0) return;  // and the pointers may be null
  if (const Index used = to.rows % to.kHeight) to.row_range(to.rows - used, used).set_zero();
  for (Index i = 0; i < to.rows; i += kPanelRows) {
    const double* values = &from(i, 0);
    T* into = &to(i, 0);
    for (Index col = 0; col < to.cols; ++col, values += kPanelRows, into += to.kHeight) {
      Eigen::Array<T, kPanelRows, 1>::Map(into) =
          (Eigen::Array<double, kPanelRows, 1>::Map(values) * scale).template cast<T>();
    }
  }
}

// A copy of some columns in T, padded with zeros to whole panels. For float32 each is divided by a
// power of two, its unit, which brings it within range.
template <class T>
struct ScaledColumns {
  using Values = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

  explicit ScaledColumns(ConstView v)
      : values(round_up(v.rows(), kPanelRowsOf<T>), v.cols()), units(v.cols(), 1.0) {
    for (Index t = 0; t < v.cols(); ++t) {
      if constexpr (std::is_same_v<T, float>) {
        double largest = 0;
        for (Index i = 0; i < v.rows(); ++i) largest = std::max(largest, std::abs(v(i, t)));
        if (std::isnormal(largest)) units[t] = std::ldexp(1.0, std::ilogb(largest));
      }
      const double scale = 1 / units[t];
      for (Index i = 0; i < v.rows(); ++i) values(i, t) = T(v(i, t) * scale);
      for (Index i = v.rows(); i < values.rows(); ++i) values(i, t) = 0;
    }
  }

  Values values;
  std::vector<double> units;
};

}  // namespace kernridge
