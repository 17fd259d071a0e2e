#include "kernridge/series/product.hpp"

#include <utility>

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/series/bundle.hpp"
#include "kernridge/series/smoother.hpp"

namespace kernridge::series {
namespace {

// Measured: starting up; for each row, its steps, each state of each column, merging two timelines,
// and each state of a draw.
constexpr double kStartFlops = 5e5, kStepFlops = 150, kSweepFlops = 50, kMergeFlops = 400,
                 kDrawFlops = 500;

// x ← A·x + added, as in Step::move. What rounding takes from each sum is kept in `lost`, and given
// back at the next (Kahan), since the errors of a long run would outgrow those of a plain product.
template <int Order, class L>
KERNRIDGE_INLINE void move_and_add(const Step<L>& step, const L* added, L* x, L* lost,
                                   Index stride) {
  KERNRIDGE_UNROLL
  for (int a = Order; a >= 0; --a) {
    L inflow = 0.0;
    if (a == 1) inflow = step.u * x[0];
    if (a == 2) inflow = step.u * (x[stride] + 0.5 * step.u * x[0]);
    L &sum = x[a * stride], &low = lost[a * stride];
    const L change = (added[a * stride] + low) + (inflow - step.loss * (sum + inflow));
    const L next = sum + change;
    low = change - (next - sum);
    sum = next;
  }
}

// Between a later row i and an earlier row j the kernel is hᵢᵀ·A(i, j)·S·hⱼ, for the stationary
// covariance S. So one sweep each way sums it. Each segment is swept from nothing, a scan carries
// the sums across the joints, and then each is swept again from its true start.
template <int Order>
class Sweeps {
 public:
  Sweeps(const StateSpace& model, const Timeline& line, ConstView v, View out)
      : model_(model),
        line_(line),
        v_(v),
        out_(out),
        cut_(model, line.size()),
        width_(model.states * v.cols()),
        earlier_(cut_.bundles * width_, L(0.0)),
        later_(earlier_) {}

  void run() {
    Stage stage("multiplying", double(2 * cut_.bundles));
    for (const bool is_last : {false, true}) {
      parallel_for(cut_.bundles, product_flops(model_, line_.size(), v_.cols()) / 2, [&](Index b) {
        sweep(b, is_last);
        stage.advance(1);
      });
      if (is_last) return;
      parallel_for(2, 0, [&](Index back) { scan(back ? later_ : earlier_, back); });
    }
  }

 private:
  using L = LanesFor<Order>;

  struct Worker {
    Worker(const StateSpace& model, const Timeline& line) : bundle(model, line) {
      values.reserve(bundle.length());
      sums.reserve(bundle.length());
    }
    Bundle<Order> bundle;
    Buffer<L> values, sums;
  };

  void sweep(Index b, bool is_last) {
    Worker& worker = workers_.get(model_, line_);
    Bundle<Order>& bundle = worker.bundle;
    L *values = worker.values.data(), *sums = worker.sums.data();
    const Index d = bundle.states(), count = bundle.length();
    auto x = bundle.template zeros<1>(), lost = x, cross = x, added = x;
    const auto set_cross = [&](Index i) KERNRIDGE_INLINE_LAMBDA {
      bundle.each_component([&]<int Own>(Index k, Index first) KERNRIDGE_INLINE_LAMBDA {
        const L size = bundle.component(k).variance * bundle.loading(i, k);
        for (int a = 0; a <= Own; ++a) cross[first + a] = stationary_covariance(Own, a, Own) * size;
      });
    };
    bundle.load(b);
    for (Index t = 0; t < v_.cols(); ++t) {
      L *earlier = &earlier_[b * width_ + t * d], *later = &later_[b * width_ + t * d];
      bundle.gather(v_, t, 0, values);
      std::copy_n(earlier, d, x.data());
      std::ranges::fill(lost, 0.0);
      for (Index i = 0; i < count; ++i) {
        set_cross(i);
        for (Index j = 0; j < d; ++j) added[j] = cross[j] * values[i];
        bundle.each_component([&]<int Own>(Index k, Index first) KERNRIDGE_INLINE_LAMBDA {
          move_and_add<Own>(bundle.step(i, k), &added[first], &x[first], &lost[first], 1);
        });
        sums[i] = bundle.read(i, x.data());
      }
      std::copy_n(x.data(), d, earlier);
      std::copy_n(later, d, x.data());
      std::ranges::fill(lost, 0.0);
      for (Index i = count - 1; i >= 0; --i) {
        set_cross(i);
        sums[i] += bundle.dot(cross.data(), x.data());
        std::ranges::fill(added, 0.0);
        bundle.add(i, values[i], added.data());
        bundle.retreat(i, added.data());
        bundle.each_component([&]<int Own>(Index k, Index first) KERNRIDGE_INLINE_LAMBDA {
          const Index last = first + Own;
          move_and_add<Own>(bundle.step(i, k), &added[last], &x[last], &lost[last], -1);
        });
      }
      std::copy_n(x.data(), d, later);
      if (is_last) bundle.scatter(sums, out_, t, line_.size() - out_.rows());
      checkpoint();
    }
  }

  // It turns what leaves each segment into what enters it.
  void scan(std::vector<L>& sums, bool back) const {
    std::vector<Lanes<1>> carried(width_, 0.0), lost = carried;
    for (Index at = 0; at < cut_.segments; ++at) {
      const Index s = back ? cut_.segments - 1 - at : at;
      const double span = line_.time(std::min(line_.size(), (s + 1) * cut_.length) - 1) -
                          line_.time(std::max<Index>(s * cut_.length - 1, 0));
      L* own = &sums[s / L::kCount * width_];
      for (const Component& each : model_.components) {
        Bundle<Order>::with_order(each.decay.order, [&]<int Own>() {
          Step<Lanes<1>> step;
          step.template set<Own>(each.decay.rate > 0 ? span * each.decay.rate : 0);
          for (Index first = each.first_state; first < width_; first += model_.states) {
            Lanes<1> leaving[Own + 1];
            for (int a = 0; a <= Own; ++a)
              leaving[a] = std::exchange(own[first + a][s % L::kCount], carried[first + a][0]);
            const Index top = back ? Own : 0;
            move_and_add<Own>(step, &leaving[top], &carried[first + top], &lost[first + top],
                              back ? -1 : 1);
          }
        });
      }
    }
  }

  const StateSpace& model_;
  const Timeline& line_;
  const ConstView v_;
  const View out_;
  const Cut cut_;
  const Index width_;
  std::vector<L> earlier_, later_;
  PerWorker<Worker> workers_;
};

double loading_at(const Loading& loading, double time) {
  if (loading.period == 0) return loading.kind == Loading::Kind::one ? 1 : time;
  const double turns = loading.harmonic * std::remainder(time, loading.period) / loading.period;
  return std::cos(2 * std::numbers::pi *
                  (turns - (loading.kind == Loading::Kind::sine ? 0.25 : 0)));
}

// Each lane is one draw.
template <int Order>
void add_draws(const Component& component, const Timeline& line, ConstView normals, View out) {
  using Square = Eigen::Matrix<double, Order + 1, Order + 1>;
  Lanes<1> x[Order + 1];
  std::ranges::fill(x, 0.0);
  for (Index i = 0; i < line.size(); ++i) {
    const double rate = component.decay.rate;
    if (i == 0 || rate > 0) {
      Step<Lanes<1>> step;
      step.template set<Order>(i == 0 ? kInfinity : rate * (line.time(i) - line.time(i - 1)));
      step.template move<Order>(x, 1);
      Square noise;
      for (int a = 0; a <= Order; ++a) {
        for (int b = 0; b <= Order; ++b)
          noise(a, b) = stationary_covariance(Order, a, b) * step.gained[a + b][0];
      }
      const Square root = semidefinite_root(noise);
      for (int b = 0; b <= Order; ++b) {
        Lanes<1> z = 0.0;
        for (Index lane = 0; lane < out.cols(); ++lane)
          z[lane] = normals((component.first_state + b) * line.size() + i, lane);
        for (int a = b; a <= Order; ++a) x[a] += root(a, b) * z;
      }
    }
    const double size = std::sqrt(component.variance) * loading_at(component.loading, line.time(i));
    for (Index lane = 0; lane < out.cols(); ++lane) out(line.row(i), lane) += size * x[Order][lane];
    if (i % Cut::kLeastLength == 0) checkpoint();
  }
}

}  // namespace

void multiply(const StateSpace& model, const Timeline& line, ConstView v, View out) {
  for_model(model, [&]<int Order>() { Sweeps<Order>(model, line, v, out).run(); });
}

double product_flops(const StateSpace& model, Index rows, Index columns) {
  const double each_state = kStepFlops + kSweepFlops * double(columns);
  return kStartFlops + double(rows) * double(model.states) * each_state;
}

bool multiply_if_cheaper(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                         View out, double rival) {
  if (rival <= kStartFlops || rows.is_sparse() || rows.values.are_bytes()) return false;
  kernel.check(rows, cols);
  require(v.rows() == cols.count && out.rows() == rows.count && out.cols() == v.cols(),
          "the coefficients do not match the points");
  const std::optional<StateSpace> model = StateSpace::of(kernel, cols);
  if (!model) return false;
  const Index count = rows.count + cols.count;
  double flops = product_flops(*model, count, v.cols()) + kMergeFlops * double(count);
  for (const Points& points : {rows, cols}) {
    if (flops < rival && !Timeline::is_sorted(points, model->column))
      flops += Timeline::sorting_flops(points.count);
  }
  if (flops >= rival) return false;
  const Timeline known(cols, model->column);
  if (rows.values == cols.values && rows.count == cols.count) {
    multiply(*model, known, v, out);
  } else {
    multiply(*model, Timeline(known, Timeline(rows, model->column)), v, out);
  }
  return true;
}

Matrix prior_draws(const StateSpace& model, const Timeline& line, ConstView normals) {
  require(normals.rows() == model.states * line.size(), "each state needs a normal at each row");
  const Index count = normals.cols(), tasks = ceil_div(count, simd::kLanes);
  Matrix draws = Matrix::Zero(line.size(), count);
  Stage stage("drawing", double(tasks * std::ssize(model.components)));
  parallel_for(tasks, kDrawFlops * double(draws.size() * model.states), [&](Index task) {
    const Index first = task * simd::kLanes, lanes = std::min<Index>(simd::kLanes, count - first);
    for (const Component& component : model.components) {
      Bundle<kAnyModel>::with_order(component.decay.order, [&]<int Order>() {
        add_draws<Order>(component, line, view(normals.middleCols(first, lanes)),
                         writable(draws.middleCols(first, lanes)));
      });
      stage.advance(1);
    }
  });
  return draws;
}

}  // namespace kernridge::series
