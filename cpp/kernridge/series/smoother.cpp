// Segments are filtered side by side, in three passes, and joined by a scan between them (after
// Särkkä and García-Fernández, "Temporal parallelization of Bayesian smoothers", 2021).
//
// 1. Each is filtered as if its first state were known. That shows what it says of that state, and
//    where it takes it, from which a scan finds P and m at every joint.
// 2. Each is filtered from there, which gives the likelihood. A scan back finds λ and N at the
//    joints.
// 3. Each is filtered once more, and then walked back while it is in the cache.
#include "kernridge/series/smoother.hpp"

#include "kernridge/base/huge_pages.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/series/filter.hpp"

namespace kernridge::series {
namespace {

// The scan may miss the covariance at which a segment really ends by this share. Rounding alone
// leaves far less, unless the ridge is within a few digits of being lost in the kernel.
constexpr double kLargestMismatch = 1e-9;
// Measured for each row: moving it into lanes, each entry of P, and each state of each column.
// Narrower vectors slow a flop as they slow the filter, so these hold on every processor.
constexpr double kRowFlops = 300, kCovarianceFlops = 80, kMeanFlops = 60;

template <int Order>
class Smoother {
 public:
  Smoother(const StateSpace& model, const Timeline& line, const Vector& ridge, ConstView y,
           Wanted wanted)
      : model_(model),
        line_(line),
        ridge_(view(ridge)),
        y_(y),
        wanted_(wanted),
        cut_(model, line.size()),
        d_(model.states),
        components_(std::ssize(model.components)),
        columns_(y.cols()) {}

  Smoothed run() {
    const bool goes_back = wanted_.solution || wanted_.diagonal || wanted_.slopes;
    Stage stage("filtering the series", double((2 + goes_back) * cut_.bundles));
    const auto each_bundle = [&](auto work) {
      parallel_for(cut_.bundles, smoothing_flops(model_, line_.size(), columns_) / 3, [&](Index b) {
        (this->*work)(b);
        stage.advance(1);
      });
    };
    each_bundle(&Smoother::summarise);
    parallel_for(1, 0, [&](Index) { scan_forward(); });
    is_likelihood_due_ = wanted_.likelihood;
    each_bundle(&Smoother::summarise);
    if (!joints_meet()) join_one_by_one();
    if (wanted_.likelihood) sum_likelihood();
    if (!goes_back) return std::move(found_);
    parallel_for(1, 0, [&](Index) { scan_back(); });
    if (wanted_.solution) found_.solution = on_huge_pages(y_.rows(), columns_);
    if (wanted_.diagonal) found_.diagonal.resize(line_.size());
    each_bundle(&Smoother::walk_back);
    if (wanted_.slopes) sum_slopes();
    return std::move(found_);
  }

 private:
  using L = LanesFor<Order>;
  static constexpr int kStates = Order == kAnyModel ? Eigen::Dynamic : Order + 1;
  using Square = Eigen::Matrix<double, kStates, kStates>;
  using State = Eigen::Matrix<double, kStates, 1>;

  // Some numbers for each segment.
  struct Table {
    Table(const Cut& cut, Index width) : width(width), values(cut.bundles * width, L(0.0)) {}
    L* of(Index bundle) { return values.data() + bundle * width; }
    double& at(Index segment, Index entry) {
      return of(segment / L::kCount)[entry][segment % L::kCount];
    }
    double sum(Index entry) const {
      double total = 0;
      for (Index at = entry; at < std::ssize(values); at += width) total += values[at].sum();
      return total;
    }
    Index width;
    std::vector<L> values;
  };

  template <class Dense>
  Dense get(Table& table, Index segment, Index column = 0) const {
    Dense dense;
    dense.resize(d_, std::is_same_v<Dense, State> ? 1 : d_);
    for (Index j = 0; j < dense.size(); ++j) dense.data()[j] = table.at(segment, column * d_ + j);
    return dense;
  }

  template <class Dense>
  void put(const Dense& dense, Table& table, Index segment, Index column = 0) const {
    for (Index j = 0; j < dense.size(); ++j) table.at(segment, column * d_ + j) = dense.data()[j];
  }

  struct Worker {
    Worker(const StateSpace& model, const Timeline& line, Index columns, bool for_slopes)
        : filter(model, line, for_slopes) {
      runs.reserve(columns * filter.length());
    }
    L* run(Index column) const { return runs.data() + column * filter.length(); }
    Filter<Order> filter;
    Buffer<L> runs;
  };

  Worker& filtered(Index b) {
    Worker& worker =
        workers_.get(model_, line_, d_ + (wanted_.likelihood ? columns_ + 1 : 1), wanted_.slopes);
    worker.filter.load(b, ridge_);
    worker.filter.run_covariance(start_covariance_.of(b), end_covariance_.of(b));
    return worker;
  }

  void filter_column(Filter<Order>& filter, Index b, Index t, L* run) {
    filter.gather(y_, t, 0, run);
    filter.run_mean(start_mean_.of(b) + t * d_, run, end_mean_.of(b) + t * d_);
  }

  // The filter is linear in its first mean, so each state's effect is one more column, with y = 0.
  void summarise(Index b) {
    Worker& worker = filtered(b);
    Filter<Order>& filter = worker.filter;
    for (Index j = 0; j < d_; ++j) {
      auto unit = filter.template zeros<1>();
      unit[j] = 1.0;
      std::fill_n(worker.run(j), filter.length(), L(0.0));
      filter.run_mean(unit.data(), worker.run(j), transfer_.of(b) + j * d_);
      L* information = information_.of(b);
      for (Index k = 0; k <= j; ++k)
        information[j * d_ + k] = information[k * d_ + j] =
            filter.inner(worker.run(j), worker.run(k));
    }
    for (Index t = 0; t < columns_; ++t) {
      L* run = worker.run(d_ + (is_likelihood_due_ ? t : 0));
      filter_column(filter, b, t, run);
      for (Index j = 0; j < d_; ++j)
        pull_.of(b)[t * d_ + j] = 0.0 - filter.inner(worker.run(j), run);
      for (Index k = 0; is_likelihood_due_ && k <= t; ++k)
        likelihood_.of(b)[1 + t * columns_ + k] = filter.inner(run, worker.run(d_ + k));
      checkpoint();
    }
    if (is_likelihood_due_) likelihood_.of(b)[0] = filter.log_determinant();
  }

  Square stationary() const {
    Square covariance = Square::Zero(d_, d_);
    for (const Component& own : model_.components) {
      for (int a = 0; a <= own.decay.order; ++a) {
        for (int b = 0; b <= own.decay.order; ++b) {
          covariance(own.first_state + a, own.first_state + b) =
              own.variance * stationary_covariance(own.decay.order, a, b);
        }
      }
    }
    return covariance;
  }

  void scan_forward() {
    Square covariance = stationary();
    for (Index s = 0;; ++s) {
      put(covariance, start_covariance_, s);
      if (s + 1 == cut_.segments) return;
      // Given the segment, its first state has the covariance (P⁻¹ + J)⁻¹ = root·rootᵀ.
      const Square information = get<Square>(information_, s), transfer = get<Square>(transfer_, s);
      Square root = semidefinite_root(covariance);
      const Square inner = semidefinite_root<Square>(Square::Identity(d_, d_) +
                                                     root.transpose() * (information * root));
      for (Index j = 0; j < root.cols(); ++j) {
        for (Index k = 0; k < j; ++k) root.col(j) -= inner(j, k) * root.col(k);
        root.col(j) /= inner(j, j);
      }
      const Square moved = transfer * root;
      covariance = get<Square>(end_covariance_, s) + moved * moved.transpose();
      for (Index t = 0; t < columns_; ++t) {
        const State mean = get<State>(start_mean_, s, t);
        const State along = root.transpose() * (get<State>(pull_, s, t) - information * mean);
        put<State>(get<State>(end_mean_, s, t) + transfer * (mean + root * along), start_mean_,
                   s + 1, t);
      }
      if (s % L::kCount == 0) checkpoint();
    }
  }

  bool joints_meet() {
    for (Index s = 1; s < cut_.segments; ++s) {
      const Square end = get<Square>(end_covariance_, s - 1);
      const State sizes = end.diagonal().cwiseSqrt();
      const Square miss = (get<Square>(start_covariance_, s) - end).cwiseAbs();
      if (!(miss.array() <= (kLargestMismatch * sizes * sizes.transpose()).array()).all())
        return false;
    }
    return true;
  }

  // The plain filter, which uses one lane at a time.
  void join_one_by_one() {
    parallel_for(1, 0, [&](Index) {
      for (Index s = 1; s < cut_.segments; ++s) {
        put(get<Square>(end_covariance_, s - 1), start_covariance_, s);
        for (Index t = 0; t < columns_; ++t)
          put(get<State>(end_mean_, s - 1, t), start_mean_, s, t);
        summarise(s / L::kCount);
        checkpoint();
      }
    });
  }

  void sum_likelihood() {
    found_.log_determinant = likelihood_.sum(0);
    found_.gram.resize(columns_, columns_);
    for (Index t = 0; t < columns_; ++t) {
      for (Index k = 0; k <= t; ++k)
        found_.gram(k, t) = found_.gram(t, k) = likelihood_.sum(1 + t * columns_ + k);
    }
  }

  // It turns each segment's own J and pull into N and λ after its last row.
  void scan_back() {
    const bool inverts = wanted_.diagonal || wanted_.slopes;
    Square curvature = Square::Zero(d_, d_);
    std::vector<State> adjoints(columns_, State::Zero(d_));
    for (Index s = cut_.segments - 1; s >= 0; --s) {
      const Square transfer = get<Square>(transfer_, s);
      if (inverts) {
        const Square own = get<Square>(information_, s);
        put(curvature, information_, s);
        curvature = own + transfer.transpose() * Square(curvature * transfer);
      }
      for (Index t = 0; t < columns_; ++t) {
        const State own = get<State>(pull_, s, t);
        put(adjoints[t], pull_, s, t);
        adjoints[t] = own + State(transfer.transpose() * adjoints[t]);
      }
      if (s % L::kCount == 0) checkpoint();
    }
    for (const State& adjoint : adjoints) curvature -= adjoint * adjoint.transpose();
    by_first_covariance_ = curvature.cwiseProduct(stationary()).rowwise().sum();
  }

  void walk_back(Index b) {
    Worker& worker = filtered(b);
    Filter<Order>& filter = worker.filter;
    L *run = worker.run(0), *sums = slopes_.of(b);
    typename Filter<Order>::LaneSlopes own{};
    if (wanted_.slopes)
      own = {sums, sums + components_, sums + 2 * components_, sums + 3 * components_};
    const auto* slopes = wanted_.slopes ? &own : nullptr;
    for (Index t = 0; t < columns_ && (wanted_.solution || slopes); ++t) {
      filter_column(filter, b, t, run);
      filter.solve_back(pull_.of(b) + t * d_, run, slopes);
      if (wanted_.solution) filter.scatter(run, writable(found_.solution), t);
      checkpoint();
    }
    if (wanted_.diagonal || slopes) filter.invert_back(information_.of(b), run, slopes);
    if (wanted_.diagonal) filter.scatter(run, writable(found_.diagonal), 0);
  }

  void sum_slopes() {
    Vector sums(slopes_.width);
    for (Index k = 0; k < sums.size(); ++k) sums[k] = slopes_.sum(k);
    for (Index k = 0; const Component& own : model_.components) {
      for (int a = 0; a <= own.decay.order; ++a)
        sums[k] += by_first_covariance_[own.first_state + a];
      ++k;
    }
    found_.slopes = {sums.head(components_), sums.segment(components_, components_),
                     sums.segment(2 * components_, components_), sums[3 * components_]};
  }

  const StateSpace& model_;
  const Timeline& line_;
  const ConstView ridge_, y_;
  const Wanted wanted_;
  const Cut cut_;
  const Index d_, components_, columns_;
  bool is_likelihood_due_ = false;
  PerWorker<Worker> workers_;

  Table start_covariance_{cut_, d_ * d_}, end_covariance_{cut_, d_ * d_};
  Table start_mean_{cut_, d_ * columns_}, end_mean_{cut_, d_ * columns_};
  // How the last mean follows the first, and the curvature J and the pull of the segment's own
  // log likelihood in the first.
  Table transfer_{cut_, d_ * d_}, information_{cut_, d_ * d_}, pull_{cut_, d_ * columns_};
  Table likelihood_{cut_, wanted_.likelihood ? 1 + columns_ * columns_ : 0};
  Table slopes_{cut_, wanted_.slopes ? 3 * components_ + 1 : 0};
  State by_first_covariance_;
  Smoothed found_;
};

}  // namespace

Smoothed smooth(const StateSpace& model, const Timeline& line, const Vector& ridge, ConstView y,
                Wanted wanted) {
  return for_model(
      model, [&]<int Order>() { return Smoother<Order>(model, line, ridge, y, wanted).run(); });
}

double smoothing_flops(const StateSpace& model, Index rows, Index columns) {
  const double d = double(model.states);
  return double(rows) * (kRowFlops + d * (kCovarianceFlops * d + kMeanFlops * double(columns)));
}

double smoothing_bytes(const StateSpace& model, Index rows, Index columns, Wanted wanted) {
  const Cut cut(model, rows);
  const double d = double(model.states), t = double(columns);
  const double joint = d * (4 * d + 3 * t) + (wanted.likelihood ? t * t : 0);
  const double row = 4 * d + 16 + (wanted.likelihood ? t : 0) + (wanted.slopes ? d * (d + 1) : 0);
  // Only for slopes is a thread's share more than a buffer, which no limit counts.
  const double workers = wanted.slopes ? double(std::min<Index>(max_threads(), cut.bundles)) : 1;
  return 8 * double(cut.lanes) * (double(cut.bundles) * joint + workers * double(cut.length) * row);
}

}  // namespace kernridge::series
