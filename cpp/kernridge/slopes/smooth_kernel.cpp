#include "kernridge/slopes/smooth_kernel.hpp"

#include <cmath>
#include <numbers>

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels/profile_loops.hpp"

namespace kernridge::slopes {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

KERNRIDGE_INLINE Dual product(const Dual& a, const Dual& b) {
  return {a.value * b.value, a.value * b.change + a.change * b.value};
}

KERNRIDGE_INLINE void add_to(Dual& total, const Dual& term) {
  total.value += term.value;
  total.change += term.change;
}

// Zero at zero, where a radial profile's curvature meets a factor that vanishes faster.
Lanes inverse_or_zero(const Lanes& x) { return (x > 0).select(x.inverse(), 0.0); }

// sin(2πt), which keeps its digits near zero as a shifted cosine would not.
Lanes sine_of_turns(const Lanes& turns) { return (kTurn * (turns - turns.rint())).sin(); }

// The profile's second derivative in its metric m.
Lanes curvature(const Node& node, const Lanes& m, const Lanes& value, const Lanes& slope) {
  const auto [gamma, degree, coef0, shape] = node.parameters;
  switch (node.operation) {
    case Operation::exponential:
      return -gamma * slope;
    case Operation::matern12:
      return -0.5 * slope * (gamma * m.sqrt() + 1) * inverse_or_zero(m);
    case Operation::matern32:
      return -std::numbers::sqrt3 / 2 * gamma * slope * inverse_or_zero(m.sqrt());
    case Operation::matern52:
      return -2.5 * gamma * gamma * slope / (1 + gamma * (5 * m).sqrt());
    case Operation::rational_quadratic:
      return -(shape + 1) * gamma * slope / (shape + gamma * m);
    case Operation::polynomial: {
      Lanes lower, its_slope = Lanes::Zero();
      if (degree != 0) {
        profile_loops(node.operation)
            .linearise({gamma, degree - 1, coef0, shape}, m.data(), lower.data(), its_slope.data(),
                       kPanelRows);
      }
      return degree * gamma * its_slope;
    }
    case Operation::sigmoid:
      return -2 * gamma * value * slope;
    case Operation::wave:
      return -kTurn * kTurn * value;
    case Operation::square_root:
      return -0.5 * slope * inverse_or_zero(m);
    default:
      return Lanes::Zero();
  }
}

}  // namespace

SmoothKernel::SmoothKernel(const Kernel& kernel, const std::vector<Index>& left,
                           const std::vector<Index>& right, Index dimension)
    : dimension_(dimension) {
  require(left.size() == right.size() && !kernel.is_precomputed(), "this kernel has no slopes");
  std::vector<Index> metrics, stack;
  for (const Metric& metric : kernel.metrics()) {
    const Index width = metric.width(std::ssize(left));
    require(metric.first + width <= std::ssize(left) &&
                (metric.scales.empty() || std::ssize(metric.scales) == width) &&
                (metric.periods.empty() || std::ssize(metric.periods) == width),
            "the kernel does not match its columns");
    std::vector<Coordinate> own;
    for (Index k = 0; k < width; ++k) {
      own.push_back({left[metric.first + k], right[metric.first + k],
                     metric.scales.empty() ? 1 : metric.scales[k],
                     metric.periods.empty() ? 1 : 1 / metric.periods[k]});
      const auto [least, most] = std::minmax(own.back().left, own.back().right);
      require(least >= 0 && most < dimension, "the kernel reads a coordinate that is not there");
    }
    metrics.push_back(push_metric(metric.kind, own));
  }
  for (const Node& node : kernel.nodes()) {
    if (node.is_profile()) {
      stack.push_back(push({Step::profile, metrics[node.argument], 0, node}));
    } else if (node.operation == Operation::constant) {
      stack.push_back(push_constant(node.parameters.gamma));
    } else {
      for (Index k = 1; k < node.argument; ++k) {
        const Index last = stack.back();
        stack.pop_back();
        stack.back() =
            push({node.operation == Operation::sum ? Step::plus : Step::times, stack.back(), last});
      }
    }
  }
}

Index SmoothKernel::push(Step step) {
  steps_.push_back(step);
  return std::ssize(steps_) - 1;
}

Index SmoothKernel::push_constant(double value) {
  return push({Step::constant, 0, 0, {Operation::constant, 0, {value}}});
}

Index SmoothKernel::push_sum(Term term, const std::vector<Coordinate>& coordinates) {
  sums_.push_back({term, coordinates});
  return push({Step::read, std::ssize(sums_) - 1});
}

Index SmoothKernel::push_metric(MetricKind kind, const std::vector<Coordinate>& coordinates) {
  const auto divided = [&](Index above, Index below, double degree) {
    const Node power{Operation::polynomial, 0, {1, degree}};
    return push({Step::times, above, push({Step::inverse_power, below, 0, power})});
  };
  switch (kind) {
    case MetricKind::cosine: {
      const Index dot = push_sum(Term::dot, coordinates);
      const Index half = divided(dot, push_sum(Term::left_square, coordinates), 0.5);
      return divided(half, push_sum(Term::right_square, coordinates), 0.5);
    }
    case MetricKind::tanimoto: {  // 1 - gap/(gap + dot), which is 1 for two rows of zeros
      const Index gap = push_sum(Term::gap, coordinates), dot = push_sum(Term::dot, coordinates);
      const Index share = divided(gap, push({Step::plus, gap, dot}), 1);
      const Index less = push({Step::times, share, push_constant(-1)});
      return push({Step::plus, less, push_constant(1)});
    }
    case MetricKind::squared_distance:
      return push_sum(Term::gap, coordinates);
    case MetricKind::manhattan:
      return push_sum(Term::manhattan, coordinates);
    case MetricKind::mismatch:
      return push_sum(Term::mismatch, coordinates);
    case MetricKind::periodic:
      return push_sum(Term::periodic, coordinates);
    case MetricKind::chi2:
      return push_sum(Term::chi2, coordinates);
    default:
      return push_sum(Term::dot, coordinates);
  }
}

double SmoothKernel::flops_per_pair() const {
  double total = 100 * double(steps_.size());
  for (const Sum& sum : sums_) total += 16 * double(sum.coordinates.size());
  return total;
}

SmoothKernel::Scratch::Scratch(const SmoothKernel& kernel)
    : sums(kernel.sums_.size()),
      sum_pulls(sums.size()),
      steps(kernel.steps_.size()),
      slopes(steps.size()),
      pulls(steps.size()) {}

// Calls visit(coordinate, t, ∂t/∂x, ∂t/∂z, ∂²t/∂x∂z) for each term t. They are lazy expressions, so
// those that a visitor leaves out cost nothing.
template <class Visit>
KERNRIDGE_INLINE void SmoothKernel::for_each_term(const Sum& sum, const double* x, const Lanes* z,
                                                  const Visit& visit) {
  const auto each = [&](const auto& term) KERNRIDGE_INLINE_LAMBDA {
    for (const Coordinate& own : sum.coordinates) term(own, x[own.left], z[own.right]);
  };
#define KERNRIDGE_TERM [&](const Coordinate& c, double a, const Lanes& b) KERNRIDGE_INLINE_LAMBDA
  switch (sum.term) {
    case Term::gap:
      return each(KERNRIDGE_TERM {
        const Lanes gap = (a - b) * c.scale;
        visit(c, gap * gap, 2 * c.scale * gap, -2 * c.scale * gap, -2 * c.scale * c.scale);
      });
    case Term::dot:
      return each(KERNRIDGE_TERM { visit(c, a * b, b, a, 1.0); });
    case Term::left_square:
      return each(
          [&](const Coordinate& c, double a, const Lanes&) { visit(c, a * a, 2 * a, 0.0, 0.0); });
    case Term::right_square:
      return each(
          [&](const Coordinate& c, double, const Lanes& b) { visit(c, b * b, 0.0, 2 * b, 0.0); });
    case Term::manhattan:
      return each(KERNRIDGE_TERM {
        const Lanes side = c.scale * (a - b).sign();
        visit(c, side * (a - b), side, -side, 0.0);
      });
    case Term::mismatch:
      return each(KERNRIDGE_TERM { visit(c, c.scale * (a - b).sign().abs(), 0.0, 0.0, 0.0); });
    case Term::periodic:
      return each(KERNRIDGE_TERM {
        const double size = c.scale * c.scale, rate = kTurn / 2 * c.frequency;
        const Lanes turns = (a - b) * c.frequency, square = sine_of_turns(turns / 2).square();
        const Lanes slope = size * rate * sine_of_turns(turns);
        visit(c, size * square, slope, -slope, 2 * size * rate * rate * (2 * square - 1));
      });
    case Term::chi2:
      return each(KERNRIDGE_TERM {
        const Lanes over = inverse_or_zero(a + b), share = (a - b) * over;
        visit(c, (a - b) * share, share * (2 - share), -share * (2 + share),
              -8 * a * b * over.cube());
      });
  }
#undef KERNRIDGE_TERM
}

void SmoothKernel::ascend(Scratch& scratch) const {
  for (std::size_t s = 0; s < steps_.size(); ++s) {
    const Step& step = steps_[s];
    Dual& result = scratch.steps[s];
    if (step.kind == Step::read) {
      result = scratch.sums[step.first];
    } else if (step.kind == Step::constant) {
      result = {Lanes::Constant(step.node.parameters.gamma), Lanes::Zero()};
    } else if (step.kind == Step::plus) {
      result = scratch.steps[step.first];
      add_to(result, scratch.steps[step.second]);
    } else if (step.kind == Step::times) {
      result = product(scratch.steps[step.first], scratch.steps[step.second]);
    } else {
      const Dual& m = scratch.steps[step.first];
      Dual& slope = scratch.slopes[s];
      if (step.kind == Step::profile) {
        profile_loops(step.node.operation)
            .linearise(step.node.parameters, m.value.data(), result.value.data(),
                       slope.value.data(), kPanelRows);
        slope.change = curvature(step.node, m.value, result.value, slope.value) * m.change;
      } else {
        const double degree = step.node.parameters.degree;
        const Lanes over = inverse_or_zero(m.value);
        result.value = degree == 1 ? over : Lanes(over.sqrt());
        slope.value = -degree * result.value * over;
        slope.change = -(degree + 1) * slope.value * over * m.change;
      }
      result.change = slope.value * m.change;
    }
  }
}

// A step's pull is the derivative of h in that step's change, and then in its value.
void SmoothKernel::descend(const Lanes& of_value, Scratch& scratch) const {
  for (Dual& pull : scratch.pulls) pull = {Lanes::Zero(), Lanes::Zero()};
  scratch.pulls.back() = {Lanes::Ones(), of_value};
  for (Index s = std::ssize(steps_) - 1; s >= 0; --s) {
    const Step& step = steps_[s];
    const Dual& pull = scratch.pulls[s];
    if (step.kind == Step::read) {
      scratch.sum_pulls[step.first] = pull;
    } else if (step.kind == Step::plus) {
      add_to(scratch.pulls[step.first], pull);
      add_to(scratch.pulls[step.second], pull);
    } else if (step.kind == Step::times) {
      add_to(scratch.pulls[step.first], product(pull, scratch.steps[step.second]));
      add_to(scratch.pulls[step.second], product(pull, scratch.steps[step.first]));
    } else if (step.kind != Step::constant) {
      add_to(scratch.pulls[step.first], product(pull, scratch.slopes[s]));
    }
  }
}

#if defined(__GNUC__)
__attribute__((flatten))
#endif
void SmoothKernel::add(const double* x, const Lanes* z, const Lanes* w, bool with_gradient,
                       Scratch& scratch, Lanes* found) const {
  for (std::size_t s = 0; s < sums_.size(); ++s) {
    Lanes value = Lanes::Zero(), change = Lanes::Zero();
    for_each_term(sums_[s], x, z,
                  [&](const Coordinate& c, const auto& t, const auto&, const auto& by_z,
                      const auto&) KERNRIDGE_INLINE_LAMBDA {
                    value += t;
                    change += by_z * w[1 + c.right];
                  });
    scratch.sums[s] = {value, change};
  }
  ascend(scratch);
  found[0] += w[0] * scratch.steps.back().value + scratch.steps.back().change;
  if (!with_gradient) return;
  descend(w[0], scratch);
  for (std::size_t s = 0; s < sums_.size(); ++s) {
    const Lanes of_change = scratch.sum_pulls[s].value, of_value = scratch.sum_pulls[s].change;
    for_each_term(sums_[s], x, z,
                  [&](const Coordinate& c, const auto&, const auto& by_x, const auto&,
                      const auto& by_both) KERNRIDGE_INLINE_LAMBDA {
                    found[1 + c.left] += of_value * by_x + of_change * (by_both * w[1 + c.right]);
                  });
  }
}

}  // namespace kernridge::slopes
