// Multiplying by K in less than n² time, with each entry right to rounding.
#pragma once

#include "kernridge/multipole/plan.hpp"
#include "kernridge/multipole/split_kernel.hpp"

namespace kernridge {

struct ProductCost {
  double setup_flops, flops, bytes;
};

// What a FastProduct is likely to cost, within a factor of about three, without building it.
ProductCost guess_product_cost(const Kernel& kernel, const Points& rows, const Points& cols,
                               const ProductWorkload& workload);

// The matrix k(rows, cols), planned once and then applied many times. Each summand of the kernel
// goes its own way: a constant or linear one has low rank, a stationary one on up to three columns
// takes a multipole method, and one on more columns skips its negligible blocks. Where that does
// not apply, does not pay or does not fit, this is the plain product.
class FastProduct {
 public:
  // The kernel and the points must outlive it.
  FastProduct(const Kernel& kernel, const Points& rows, const Points& cols,
              const ProductWorkload& workload = {});

  Index rows() const { return rows_.count; }
  bool is_plain() const { return plans_.empty(); }
  // Of one product with the workload's columns.
  double flops() const { return flops_; }
  // What it holds and what a product needs, besides v and the result.
  double bytes() const { return bytes_; }

  Matrix apply(ConstView v) const;
  void apply(ConstView v, View out) const;

 private:
  void add_low_rank(ConstView v, View out) const;

  const Kernel* kernel_;
  Points rows_, cols_;
  double constant_ = 0;
  std::vector<multipole::LinearSummand> linear_;
  std::vector<multipole::Plan> plans_;
  double flops_, bytes_ = 0;
};

// out = k(rows, cols)·v once, the cheapest way, in memory that grows only as the points do.
void cheapest_kernel_product(const Kernel& kernel, const Points& rows, const Points& cols,
                             ConstView v, View out);

}  // namespace kernridge
