#include "settled_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "kernridge/kernels/point_subset.hpp"

namespace kernridge::detail {
namespace {

using Call = kernels::Kernel::Call;
using Kind = kernels::Kernel::Kind;

// exp(-this) is zero, and unlike infinity it can be multiplied by a distance of zero.
constexpr double kVanishingRate = 800;

KernelParameters checked(const KernelParameters& p) {
  require(p.gamma >= 0 && p.degree >= 0 && p.shape > 0 &&
              std::isfinite(p.gamma + p.degree + p.coef0 + p.shape),
          "gamma, degree, coef0 and shape must be finite, and only coef0 may be negative");
  return p;
}

bool is_positive(double value) { return value > 0 && value < kInfinity; }

class Translation {
 public:
  explicit Translation(Index features) : features_(features) {}

  void add(const Call& call) {
    using enum MetricKind;
    using enum Operation;
    const auto number = [&](std::size_t i) { return call.arguments.at(i).values.at(0); };
    switch (call.kind) {
      case Kind::rbf:
        return add_distance(call, squared_distance, exponential, {0.5}, 2);
      case Kind::matern: {
        const double nu = number(1);
        require(nu == 0.5 || nu == 1.5 || nu == 2.5, "nu must be 0.5, 1.5 or 2.5");
        return add_distance(call, squared_distance,
                            nu == 0.5   ? matern12
                            : nu == 1.5 ? matern32
                                        : matern52,
                            {1}, 1);
      }
      case Kind::laplacian:
        return add_distance(call, manhattan, exponential, {1}, 1);
      case Kind::rational_quadratic:
        require(is_positive(number(1)), "a rational quadratic's alpha must be positive and finite");
        return add_distance(call, squared_distance, rational_quadratic,
                            {.gamma = 0.5, .shape = number(1)}, 2);
      case Kind::periodic:
        return add_distance(call, periodic, exponential, {2}, 2);
      case Kind::categorical:
        return add_categorical(call);
      case Kind::linear:
        return add_leaf(metric_on(call, dot), identity, {});
      case Kind::polynomial:
        return add_leaf(metric_on(call, dot), polynomial,
                        checked({number(1), number(0), number(2)}));
      case Kind::tanimoto:
        return add_leaf(metric_on(call, tanimoto), identity, {});
      case Kind::constant:
        require(is_positive(number(0)), "a kernel's factor must be positive and finite");
        return nodes_.push_back({constant, 0, {number(0)}});
      case Kind::sum:
        return nodes_.push_back({sum, 2});
      case Kind::product:
        return nodes_.push_back({product, 2});
    }
  }

  SettledKernel result() const { return {Kernel(metrics_, nodes_), columns_}; }

 private:
  Metric metric_on(const Call& call, MetricKind kind) {
    const std::vector<Index> own =
        call.columns ? std::vector<Index>(call.columns->begin(), call.columns->end())
                     : every(features_);
    require(!own.empty() && std::ranges::min(own) >= 0 && std::ranges::max(own) < features_,
            "a kernel must read at least one column, and only columns that x has");
    const Index first =
        std::search(columns_.begin(), columns_.end(), own.begin(), own.end()) - columns_.begin();
    if (first == std::ssize(columns_)) columns_.insert(columns_.end(), own.begin(), own.end());
    return {kind, first, std::ssize(own)};
  }

  static std::vector<double> for_each_column(const kernels::ByColumn& given, const Metric& metric) {
    if (given.values.size() == 1) return std::vector<double>(metric.count, given.values[0]);
    require(std::ssize(given.values) == metric.count,
            "a kernel's parameter must be one number, or one for each of its columns");
    return given.values;
  }

  // One length scale divides gamma, `power` times, and so leaves a distance that terms can share.
  void add_distance(const Call& call, MetricKind kind, Operation profile,
                    KernelParameters parameters, int power) {
    Metric metric = metric_on(call, kind);
    const std::vector<double> lengths = for_each_column(call.arguments.at(0), metric);
    require(std::ranges::all_of(lengths, is_positive), "length scales must be positive and finite");
    if (call.arguments[0].values.size() == 1) {
      parameters.gamma /= std::pow(lengths[0], power);
    } else {
      for (const double length : lengths) metric.scales.push_back(1 / length);
    }
    if (kind == MetricKind::periodic) {
      metric.periods = for_each_column(call.arguments.at(1), metric);
      require(std::ranges::all_of(metric.periods, is_positive),
              "periods must be positive and finite");
    }
    add_leaf(metric, profile, parameters);
  }

  void add_categorical(const Call& call) {
    Metric metric = metric_on(call, MetricKind::mismatch);
    for (const double correlation : for_each_column(call.arguments.at(0), metric)) {
      require(correlation >= 0 && correlation <= 1, "a correlation must be from 0 to 1");
      metric.scales.push_back(std::min(-std::log(correlation), kVanishingRate));
    }
    add_leaf(metric, Operation::exponential, {1});
  }

  void add_leaf(const Metric& metric, Operation profile, const KernelParameters& parameters) {
    const auto fields = [](const Metric& m) {
      return std::tie(m.kind, m.first, m.count, m.scales, m.periods);
    };
    const Index index = std::ranges::find(metrics_, fields(metric), fields) - metrics_.begin();
    if (index == std::ssize(metrics_)) metrics_.push_back(metric);
    nodes_.push_back({profile, index, parameters});
  }

  Index features_;
  std::vector<Index> columns_;
  std::vector<Metric> metrics_;
  std::vector<Node> nodes_;
};

}  // namespace

SettledKernel settle_kernel(const Options& options, Index features) {
  if (const std::string* name = std::get_if<std::string>(&options.kernel)) {
    require(*name != "precomputed", "a precomputed kernel is only available from Python");
    const double gamma = options.gamma.value_or(1 / double(features));
    return {Kernel(*name, checked({gamma, options.degree, options.coef0, options.shape})),
            every(features)};
  }
  require(!options.gamma,
          "gamma goes with a kernel's name; give an expression a length scale instead");
  Translation translation(features);
  for (const Call& call : std::get<kernels::Kernel>(options.kernel).calls()) translation.add(call);
  return translation.result();
}

}  // namespace kernridge::detail
