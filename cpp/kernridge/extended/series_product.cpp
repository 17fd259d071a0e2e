#include "kernridge/extended/series_product.hpp"

#include <algorithm>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/series/state_space.hpp"
#include "kernridge/series/timeline.hpp"

namespace kernridge::extended {
namespace {

// Sorting and both sweeps cost a point about as much as this many entries.
constexpr Index kEntriesPerSweptPoint = 30;
// For each row and column.
constexpr double kWideSweepFlops = 5000;
// After so many of its own lengths nothing of a component is left, and no power overflows.
constexpr double kFarthestDistance = 600;

Wide rate_of(const Kernel& kernel, const series::Decay& decay) {
  if (decay.node == series::kNoNode) return 0;
  const Node& node = kernel.nodes()[decay.node];
  const std::vector<double>& scales = kernel.metrics()[node.argument].scales;
  // The first product is rounded, as it is wherever the kernel is evaluated.
  return Wide(node.parameters.gamma * std::sqrt(2.0 * decay.order + 1)) *
         (scales.empty() ? 1 : std::abs(scales[0]));
}

// Adds what the rows on one side give. State k holds Σ vⱼ·e⁻ᵘ·uᵏ/k! over their distances u.
void sweep(const Kernel& kernel, const series::Component& component, const series::Timeline& line,
           bool back, const WideMatrix& v, WideMatrix& out) {
  constexpr Number kTwoThirds{2.0 / 3, 0x1p-53 / 3};
  const Index count = line.size(), known = v.high.rows(), order = component.decay.order;
  const auto position = [&](Index at) {
    return std::clamp<Index>(back ? count - 1 - at : at, 0, count - 1);
  };
  const Wide rate = rate_of(kernel, component.decay);
  Number variance{1};
  for (const Index node : component.constants)
    variance = times(variance, {kernel.nodes()[node].parameters.gamma});
  std::vector<std::array<Number, series::kHighestOrder + 1>> states(v.high.cols());
  for (Index first = 0; first < count; first += Run::kLength, checkpoint()) {
    Run now = 0.0, before = 0.0;
    for (Index lane = 0; lane < Run::kLength; ++lane) {
      now.set(lane, line.time(position(first + lane)));
      before.set(lane, line.time(position(first + lane - 1)));
    }
    Wide u = abs(exact_sum(now, 0.0 - before)) * rate;
    u = if_less(u.high, kFarthestDistance, u, Wide(kFarthestDistance));
    const Wide kept = exp(0 - u), half = u * 0.5;
    for (Index lane = 0; lane < std::min(Run::kLength, count - first); ++lane) {
      const Index row = line.row(position(first + lane));
      const Number loading{component.loading.kind == series::Loading::Kind::time ? now[lane] : 1};
      for (Index t = 0; auto& x : states) {
        if (order == 2) x[2] = plus(x[2], times(u[lane], plus(x[1], times(half[lane], x[0]))));
        if (order >= 1) x[1] = plus(x[1], times(u[lane], x[0]));
        for (Index k = 0; k <= order; ++k) x[k] = times(kept[lane], x[k]);
        if (row < known) {
          x[0] = plus(x[0], times(loading, v(row, t)));
        } else {
          const Number sum = plus(plus(x[0], x[1]), times(kTwoThirds, x[2]));
          out.add(row - known, t, times(times(variance, loading), sum));
        }
        ++t;
      }
    }
  }
}

}  // namespace

std::optional<WideMatrix> series_product(const Kernel& kernel, const Points& rows,
                                         const Points& cols, const WideMatrix& v) {
  kernel.check(rows, cols);
  if (std::min(rows.count, cols.count) <= kEntriesPerSweptPoint || rows.is_sparse()) return {};
  const auto model = series::StateSpace::of(kernel, cols);
  const auto is_wave = [](const series::Component& own) { return own.loading.period != 0; };
  if (!model || std::ranges::any_of(model->components, is_wave)) return {};
  const series::Timeline line(series::Timeline(cols, model->column),
                              series::Timeline(rows, model->column));
  std::vector<WideMatrix> sides(2, WideMatrix(rows.count, v.high.cols()));
  Stage stage("multiplying", double(2 * model->components.size()));
  parallel_for(2, kWideSweepFlops * double(line.size() * v.high.cols()), [&](Index side) {
    for (const series::Component& component : model->components) {
      sweep(kernel, component, line, side == 1, v, sides[side]);
      stage.advance(1);
    }
  });
  return std::move(sides[0] += sides[1]);
}

}  // namespace kernridge::extended
