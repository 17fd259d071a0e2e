#include "kernridge/kernels/kernel.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels/packing.hpp"

namespace kernridge {
namespace {

using enum MetricKind;
using enum Operation;

// In the order of their enumerations.
constexpr std::string_view kMetricNames[] = {
    "dot",      "cosine",   "tanimoto", "squared_distance", "manhattan",
    "mismatch", "periodic", "chi2",     "precomputed"};
constexpr std::string_view kOperationNames[] = {
    "identity",    "negation",           "exponential", "matern12", "matern32",
    "matern52",    "rational_quadratic", "polynomial",  "sigmoid",  "wave",
    "square_root", "constant",           "sum",         "product"};

struct NamedKernel {
  std::string_view name;
  Operation profile;
  MetricKind metric;
};

constexpr NamedKernel kNamedKernels[] = {
    {"linear", identity, dot},
    {"poly", polynomial, dot},
    {"sigmoid", sigmoid, dot},
    {"cosine", identity, cosine},
    {"chi2", exponential, chi2},
    {"additive_chi2", negation, chi2},
    {"rbf", exponential, squared_distance},
    {"laplacian", exponential, manhattan},
    {"matern12", matern12, squared_distance},
    {"matern32", matern32, squared_distance},
    {"matern52", matern52, squared_distance},
    {"rational_quadratic", rational_quadratic, squared_distance},
    {"precomputed", identity, precomputed},
};

template <class Table, class Name = std::identity>
Index position_of(std::string_view name, const Table& table, const char* what, Name name_of = {}) {
  const auto found = std::ranges::find(table, name, name_of);
  if (found != std::end(table)) return found - std::begin(table);
  throw std::invalid_argument("unknown " + std::string(what) + " '" + std::string(name) + "'");
}

const NamedKernel& kernel_named(std::string_view name) {
  return kNamedKernels[position_of(name, kNamedKernels, "kernel", &NamedKernel::name)];
}

// Every distance here is a squared distance in some Hilbert space, so any completely monotone
// profile of it is definite (Schoenberg, 1938). Sums and products keep definiteness.
bool is_definite_leaf(const Node& node, const Metric& metric) {
  const KernelParameters& p = node.parameters;
  switch (node.operation) {
    case identity:
      return metric.is_inner_product();
    case polynomial:
      return metric.is_inner_product() && p.coef0 >= 0 && p.degree == std::floor(p.degree);
    case exponential:
    case matern12:
    case matern32:
    case matern52:
    case rational_quadratic:
      return metric.is_distance();
    default:
      return false;
  }
}

void check_columns(const Metric& metric, const Points& points) {
  const Index width = metric.width(points.dimension);
  require(metric.first >= 0 && width >= 0 && width <= points.dimension - metric.first,
          "the kernel reads columns that the points do not have");
  require(metric.scales.empty() || std::ssize(metric.scales) == width,
          "there must be one scale for each feature");
  require(std::ssize(metric.periods) == (metric.kind == periodic ? width : 0),
          "a periodic metric, and no other, has one period for each feature");
  require(!points.is_sparse() ||
              (width == points.dimension && metric.kind != mismatch && metric.kind != periodic),
          "a kernel on chosen columns, on categories or with a period needs dense points");
}

}  // namespace

MetricKind metric_kind_named(std::string_view name) {
  return MetricKind(position_of(name, kMetricNames, "metric"));
}

Operation operation_named(std::string_view name) {
  return Operation(position_of(name, kOperationNames, "operation"));
}

Kernel::Kernel(std::vector<Metric> metrics, std::vector<Node> nodes)
    : metrics_(std::move(metrics)),
      nodes_(std::move(nodes)),
      folded_(nodes_),
      program_(std::ssize(metrics_), nodes_, folded_),
      grouped_(GroupedKernel::of(metrics_, nodes_, folded_)) {
  for (const Metric& metric : metrics_) {
    require((metric.kind == precomputed) == is_precomputed(),
            "a precomputed kernel cannot be combined with one on features");
    require(metric.scales.empty() || (metric.is_distance() && metric.kind != chi2),
            "this kernel takes no feature scales");
  }
}

Kernel::Kernel(std::string_view name, KernelParameters parameters, std::vector<double> scales)
    : Kernel({Metric{kernel_named(name).metric, 0, Metric::kAllColumns, std::move(scales)}},
             {Node{kernel_named(name).profile, 0, parameters}}) {}

bool Kernel::is_definite() const {
  return std::ranges::all_of(nodes_, [&](const Node& node) {
    if (node.is_profile()) return is_definite_leaf(node, metrics_[node.argument]);
    return node.operation != constant || node.parameters.gamma >= 0;
  });
}

double Kernel::flops_per_entry(const Points& points) const {
  constexpr double kProfile = 30;
  const Index profiles = std::ranges::count_if(nodes_, &Node::is_profile);
  double flops = kProfile * double(std::max<Index>(profiles, 1));
  for (const Metric& metric : metrics_) flops += metric_flops(metric, points);
  return flops;
}

void Kernel::check(const Points& rows, const Points& cols) const {
  require(rows.is_sparse() == cols.is_sparse(), "points must be both sparse or both dense");
  if (is_precomputed()) {
    require(!rows.is_sparse() && rows.dimension == cols.count,
            "a precomputed kernel must be dense, with one column for each training point");
    return;
  }
  require(rows.dimension == cols.dimension, "points must have the same number of features");
  for (const Metric& metric : metrics_) check_columns(metric, rows);
}

}  // namespace kernridge
