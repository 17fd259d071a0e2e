#pragma once

#include <memory>

#include "kernridge/multipole/far_field.hpp"
#include "kernridge/multipole/near_field.hpp"
#include "kernridge/multipole/workload.hpp"

namespace kernridge::multipole {

inline bool same_points(const Points& rows, const Points& cols) {
  return rows.values == cols.values && rows.count == cols.count &&
         rows.dimension == cols.dimension && rows.row_starts == cols.row_starts &&
         rows.features == cols.features;
}

// Entries up to this size add less to a row, all together, than one rounding of its largest term.
inline double negligible_entry(const StationaryKernel& kernel, Index cols) {
  return kEpsilon * kernel.peak() / double(cols);
}

// The plain product's cost for one entry.
inline double entry_product_flops(const Kernel& kernel, const Points& cols, Index columns) {
  return kernel.flops_per_entry(cols) + 2.2 * double(columns);
}

// A stationary kernel's matrix, cut into near blocks and far blocks. The rest is negligible.
struct Plan {
  // The rows and the columns share their sites when they are the same points.
  Plan(StationaryKernel kernel, const Points& rows, const Points& cols);

  // Settles the order of the sites, once all the blocks are known.
  void finish();

  double flops_per_entry(Index columns) const;
  double flops(Index columns) const;
  double bytes(Index columns) const;

  // out += k(rows, cols)·v. The stage advances by flops(v.cols()).
  void apply(ConstView v, View out, Stage& stage) const;

  // What the sites alone would hold.
  static double site_bytes_for(const Points& rows, const Points& cols, Index axes);

  StationaryKernel kernel;
  std::shared_ptr<Sites> rows, cols;
  std::vector<NearField> near;
  std::vector<FarField> far;
  double negligible, site_bytes;
};

// Adds the blocks of a fast multipole method, for at most kMostAxes columns. Returns false if the
// points lie too far apart for floating point.
bool plan_multipole(Plan& plan, const ProductWorkload& workload);

// Adds every block that is not negligible as a near one, for any number of columns.
void plan_neighbourhoods(Plan& plan, const ProductWorkload& workload);

}  // namespace kernridge::multipole
