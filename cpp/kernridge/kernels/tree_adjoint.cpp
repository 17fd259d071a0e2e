#include "kernridge/kernels/tree_adjoint.hpp"

namespace kernridge {
namespace {

using namespace simd;

// All that is kept of a run should stay in the first cache level, but a run must be long enough to
// repay starting its loops.
constexpr Index kKeptValues = 3072, kShortestRun = 6 * kPanelRows;

struct Affine {
  explicit Affine(const Branch& branch)
      : offset(splat(branch.offset)), factor(splat(branch.factor)) {}
  Packet of(const double* inner) const { return pmadd(load(inner), factor, offset); }
  Packet offset, factor;
};

// sums[row] += scale·Σ entry(i), over the packets of a run of one panel's columns.
template <class Entry>
KERNRIDGE_INLINE void add_by_row(double* sums, double scale, Index count, const Entry& entry) {
  Packet totals[kTilePackets];
  for (Packet& total : totals) total = splat(0.0);
  for (Index i = 0; i < count; i += kPanelRows) {
    KERNRIDGE_UNROLL
    for (int k = 0; k < kTilePackets; ++k) totals[k] = padd(totals[k], entry(i + k * kLanes));
  }
  for (int k = 0; k < kTilePackets; ++k) {
    pstoreu(sums + k * kLanes, pmadd(totals[k], splat(scale), load(sums + k * kLanes)));
  }
}

}  // namespace

TreeAdjoint::TreeAdjoint(const Kernel& kernel) : kernel_(kernel) {
  const std::vector<Branch>& branches = kernel.folded().branches();
  const Index count = std::ssize(branches);
  run_length_ = round_up(ceil_div(kKeptValues, kKept * std::max<Index>(count, 1)), kShortestRun);
  storage_.reserve(count * kKept * run_length_);
  adjoints_.resize(count), adjoint_scales_.resize(count), is_last_reader_.resize(count);
  std::vector<bool> is_read(kernel.metrics().size());
  for (Index b = count - 1; b >= 0; --b) {
    const Node& node = kernel.nodes()[branches[b].node];
    if (!node.is_profile()) continue;
    is_last_reader_[b] = !is_read[node.argument];
    is_read[node.argument] = true;
  }
}

double* TreeAdjoint::kept(Index branch, Kept which) const {
  return storage_.data() + (branch * kKept + which) * run_length_;
}

Index TreeAdjoint::sum_count(const Kernel& kernel) {
  return kBranchSums * std::max<Index>(std::ssize(kernel.folded().branches()), 1);
}

void TreeAdjoint::add(Panels<double> weights, std::span<double* const> metrics,
                      std::span<double* const> by_metric, Panels<double> sums) {
  for (Index p = 0; p < weights.count(); ++p) {
    if (adjoints_.empty()) {
      add_by_row(sums.at(p, kByOffset), 1, weights.stride,
                 [&](Index i) { return load(weights.at(p) + i); });
      continue;
    }
    const Index end = (p + 1) * weights.stride;
    for (Index first = p * weights.stride; first < end; first += run_length_) {
      const Index length = std::min(run_length_, end - first);
      forward(first, length, metrics);
      backward(first, length, weights.data, metrics, by_metric, sums.at(p));
    }
  }
}

void TreeAdjoint::forward(Index first, Index count, std::span<double* const> metrics) {
  const std::vector<Branch>& branches = kernel_.folded().branches();
  for (Index b = 0; b < std::ssize(branches); ++b) {
    const Node& node = kernel_.nodes()[branches[b].node];
    double* inner = kept(b, kInner);
    if (node.is_profile()) {
      profile_loops(node.operation)
          .linearise(node.parameters, metrics[node.argument] + first, inner, kept(b, kSlope),
                     count);
      continue;
    }
    const bool is_sum = node.operation == Operation::sum;
    std::fill_n(inner, count, is_sum ? 0.0 : 1.0);
    for (const Index operand : branches[b].operands) {
      const Affine value(branches[operand]);
      const double* from = kept(operand, kInner);
      // A factor's adjoint starts as the product of the factors before it. Dividing the whole
      // product by the factor would fail where that is zero.
      double* earlier = kept(operand, kAdjoint);
      for (Index i = 0; i < count; i += kLanes) {
        const Packet so_far = load(inner + i), next = value.of(from + i);
        if (!is_sum) pstoreu(earlier + i, so_far);
        pstoreu(inner + i, is_sum ? padd(so_far, next) : pmul(so_far, next));
      }
    }
  }
}

void TreeAdjoint::backward(Index first, Index count, const double* weights,
                           std::span<double* const> metrics, std::span<double* const> by_metric,
                           double* sums) {
  const std::vector<Branch>& branches = kernel_.folded().branches();
  adjoints_.back() = weights + first, adjoint_scales_.back() = 1;
  for (Index b = std::ssize(branches) - 1; b >= 0; --b) {
    const Branch& branch = branches[b];
    const Node& node = kernel_.nodes()[branch.node];
    const double *adjoint = adjoints_[b], *inner = kept(b, kInner);
    const double scale = adjoint_scales_[b], inner_scale = scale * branch.factor;
    const auto add_to = [&](BranchSum which, double factor, const auto& entry) {
      add_by_row(sums + (b * kBranchSums + which) * kPanelRows, factor, count, entry);
    };
    add_to(kByOffset, scale, [=](Index i) { return load(adjoint + i); });
    add_to(kByFactor, scale, [=](Index i) { return pmul(load(adjoint + i), load(inner + i)); });
    if (node.is_profile()) {
      const ProfileLoops& loops = profile_loops(node.operation);
      const double* metric = metrics[node.argument] + first;
      double* slope = kept(b, kSlope);
      double* out = by_metric[node.argument] ? by_metric[node.argument] + first : nullptr;
      const bool is_first_write = is_last_reader_[b];
      add_to(kByLogGamma, loops.gamma_power * inner_scale, [=](Index i) {
        const Packet pull = pmul(load(adjoint + i), load(slope + i));
        if (out) {
          pstoreu(out + i,
                  pmadd(pull, splat(inner_scale), is_first_write ? splat(0.0) : load(out + i)));
        }
        return loops.gamma_power ? pmul(pull, load(metric + i)) : splat(0.0);
      });
      if (loops.extra_slope) {
        loops.extra_slope(node.parameters, metric, slope, count);
        add_to(kByExtra, inner_scale,
               [=](Index i) { return pmul(load(adjoint + i), load(slope + i)); });
      }
    } else if (node.operation == Operation::sum) {
      for (const Index operand : branch.operands) {
        adjoints_[operand] = adjoint, adjoint_scales_[operand] = inner_scale;
      }
    } else {
      // The adjoint times the factors after the present one.
      double* later = kept(b, kSlope);
      std::copy_n(adjoint, count, later);
      for (auto operand = branch.operands.rbegin(); operand != branch.operands.rend(); ++operand) {
        const Affine value(branches[*operand]);
        const double* from = kept(*operand, kInner);
        double* own = kept(*operand, kAdjoint);
        for (Index i = 0; i < count; i += kLanes) {
          const Packet after = load(later + i);
          pstoreu(own + i, pmul(load(own + i), after));
          pstoreu(later + i, pmul(after, value.of(from + i)));
        }
        adjoints_[*operand] = own, adjoint_scales_[*operand] = inner_scale;
      }
    }
  }
}

Matrix node_derivatives(const Kernel& kernel, const Vector& all_sums) {
  enum Column { kLogGamma, kDegree, kCoef0, kLogShape, kColumns };
  const std::vector<Node>& nodes = kernel.nodes();
  const auto sums =
      all_sums.reshaped(Index(kBranchSums), all_sums.size() / kBranchSums).transpose();
  const Vector by_offset = sums.col(kByOffset), by_factor = sums.col(kByFactor);
  const auto all = [](const Vector& values) { return std::span(values.data(), values.size()); };
  const std::vector<double> by_constant =
      kernel.folded().constant_derivatives(nodes, all(by_offset), all(by_factor));
  Matrix by_node = Matrix::Zero(std::ssize(nodes), kColumns);
  for (Index i = 0; i < std::ssize(nodes); ++i) {
    if (nodes[i].operation != Operation::constant) continue;
    by_node(i, kLogGamma) = by_constant[i] * nodes[i].parameters.gamma;
  }
  for (Index b = 0; const Branch& branch : kernel.folded().branches()) {
    const Operation operation = nodes[branch.node].operation;
    // A wave's gamma is its amplitude.
    by_node(branch.node, kLogGamma) =
        operation == Operation::wave ? branch.factor * sums(b, kByFactor) : sums(b, kByLogGamma);
    by_node(branch.node, operation == Operation::rational_quadratic ? kLogShape : kCoef0) =
        sums(b, kByExtra);
    ++b;
  }
  return by_node;
}

}  // namespace kernridge
