// Metrics of bits and bytes, whose sums are exact.
#pragma once

#include "kernridge/kernels/metric_block.hpp"

namespace kernridge {

// The instructions that only some of a variant's processors have.
struct IntegerExtensions {
  bool byte_products = false, lane_counts = false;

  static IntegerExtensions of_this_processor();
};

// Null unless both sets of points can be packed for this metric. The extensions change no result.
std::unique_ptr<MetricBlock> integer_block(
    const Metric&, const Points& rows, const Points& cols,
    IntegerExtensions extensions = IntegerExtensions::of_this_processor());

}  // namespace kernridge
