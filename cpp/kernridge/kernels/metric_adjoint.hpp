// Reverse mode through one metric: from W = ∂S/∂metric on each block to the derivatives of S in the
// metric's scales and periods, and in the points that are the rows.
#pragma once

#include "kernridge/kernels/metric_block.hpp"

namespace kernridge {

class MetricAdjoint {
 public:
  struct Wanted {
    bool parameters, inputs;
    bool by_row = false;  // the parameters' sums are kept apart for each row
  };

  MetricAdjoint(const Metric& metric, const Points& rows, const Points& cols, Wanted wanted)
      : metric_(metric),
        rows_(metric, rows),
        cols_(metric, cols),
        wants_scales_(wanted.parameters && !metric.scales.empty()),
        wants_periods_(wanted.parameters && !metric.periods.empty()),
        wants_inputs_(wanted.inputs) {}
  virtual ~MetricAdjoint() = default;

  // Starts the sums afresh.
  virtual void load_rows(Index first, Index count) = 0;
  // Takes one block of the metric and of W, whose spare rows are zero. It may overwrite W.
  virtual void add(Index first_col, Panels<double> values, Panels<double> w) = 0;
  // Adds what was wanted. The first two have one row unless they are wanted by row, and `by_input`
  // has the loaded rows and the metric's columns.
  virtual void finish(View by_log_scale, View by_log_period, View by_input) = 0;

 protected:
  const Metric& metric_;
  MetricColumns rows_, cols_;
  bool wants_scales_, wants_periods_, wants_inputs_;
};

// Null when the metric has none of the derivatives that are wanted.
std::unique_ptr<MetricAdjoint> metric_adjoint(const Metric& metric, const Points& rows,
                                              const Points& cols, MetricAdjoint::Wanted wanted);

}  // namespace kernridge
