#include "kernridge/multipole/plan.hpp"

namespace kernridge::multipole {
namespace {

// Taking one number to its site and one back, through memory at random, in flops.
constexpr double kFlopsPerSite = 600;

}  // namespace

Plan::Plan(StationaryKernel stationary, const Points& row_points, const Points& col_points)
    : kernel(std::move(stationary)),
      rows(std::make_shared<Sites>(row_points, kernel.columns())),
      cols(same_points(row_points, col_points)
               ? rows
               : std::make_shared<Sites>(col_points, kernel.columns())),
      negligible(negligible_entry(kernel, col_points.count)),
      site_bytes(site_bytes_for(row_points, col_points, kernel.axes())) {}

double Plan::site_bytes_for(const Points& rows, const Points& cols, Index axes) {
  return Sites::bytes(same_points(rows, cols) ? rows.count : rows.count + cols.count, axes);
}

void Plan::finish() {
  rows->fix_order();
  if (cols != rows) cols->fix_order();
}

double Plan::flops_per_entry(Index columns) const {
  return entry_product_flops(kernel.on_sites(), cols->points(), columns);
}

double Plan::flops(Index columns) const {
  double sum = kFlopsPerSite * double(columns * (rows->count() + cols->count()));
  for (const NearField& field : near) sum += field.flops(flops_per_entry(columns));
  for (const FarField& field : far) sum += field.flops() * double(columns);
  return sum;
}

double Plan::bytes(Index columns) const {
  double held = site_bytes + 8 * double(columns * (rows->count() + cols->count())), scratch = 0;
  for (const NearField& field : near) held += field.bytes();
  for (const FarField& field : far) {
    held += field.bytes();
    scratch = std::max(scratch, field.scratch_bytes());
  }
  return held + scratch;
}

void Plan::apply(ConstView v, View out, Stage& stage) const {
  const Matrix weights = cols->merge(v);
  Matrix values = Matrix::Zero(rows->count(), v.cols());
  Buffer<double> scratch;
  for (const FarField& field : far) {
    for (Index column = 0; column < v.cols(); ++column) {
      field.apply(*rows, *cols, weights.col(column).data(), values.col(column).data(), scratch);
      stage.advance(field.flops());
    }
  }
  for (const NearField& field : near) {
    field.apply(kernel.on_sites(), rows->points(), cols->points(), weights, values,
                flops_per_entry(v.cols()), stage);
  }
  rows->spread(values, out);
  stage.advance(kFlopsPerSite * double(weights.size() + values.size()));
}

}  // namespace kernridge::multipole
