// An expression as a list of passes over whole blocks, so that nothing is decided entry by entry.
#pragma once

#include "kernridge/base/buffer.hpp"
#include "kernridge/base/simd.hpp"
#include "kernridge/kernels/folding.hpp"
#include "kernridge/kernels/profile_loops.hpp"

namespace kernridge {

class Program {
 public:
  Program(Index metrics, std::span<const Node> nodes, const FoldedTree& tree);

  // How many blocks it needs besides the result.
  Index scratch_blocks() const { return blocks_ - 1; }

  // Evaluates `runs` runs of `length` entries, a whole number of packets. The runs of `out` start
  // `stride` apart. fill(metric, values, stride) writes a metric's values, laid out likewise.
  template <class Fill>
  void run(Index runs, Index length, double* out, Index stride, Buffer<double>& scratch,
           const Fill& fill) const {
    double* const spare = scratch.reserve(scratch_blocks() * runs * length);
    const auto start = [&](Index block) {
      return block ? spare + (block - 1) * runs * length : out;
    };
    const auto step = [&](Index block) { return block ? length : stride; };
    for (const Pass& pass : passes_) {
      double *from = start(pass.from), *to = start(pass.to);
      if (pass.metric != kNoMetric) fill(pass.metric, from, step(pass.from));
      if (!pass.apply) continue;
      Blend blend = pass.blend;
      const Index together = stride == length ? runs : 1;
      for (Index r = 0; r < runs; r += together, from += step(pass.from), to += step(pass.to)) {
        if (pass.damped_by) blend.damped_by = start(pass.damped_by) + r * length;
        pass.apply(pass.parameters, blend, from, to, together * length);
      }
    }
  }

  // One run of any length. `out` has room for a whole number of packets, and fill(metric, values)
  // writes `count` values.
  template <class Fill>
  void run(Index count, double* out, Buffer<double>& scratch, const Fill& fill) const {
    const Index padded = round_up(count, simd::kLanes);
    run(1, padded, out, padded, scratch, [&](Index metric, double* values, Index) {
      fill(metric, values);
      std::fill(values + count, values + padded, 0.0);
    });
  }

 private:
  static constexpr Index kNoMetric = -1;

  // Fills block `from` with a metric, if it names one, and then blends a profile of that block into
  // block `to`. Block 0 is the result.
  struct Pass {
    Index metric, from, to;
    ProfileLoops::Apply apply;
    KernelParameters parameters;
    Blend blend;
    Index damped_by = 0;  // the block of the blend's other metric, or zero for none
  };
  class Writer;

  std::vector<Pass> passes_;
  Index blocks_ = 1;
};

}  // namespace kernridge
