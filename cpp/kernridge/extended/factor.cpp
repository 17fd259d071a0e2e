#include "kernridge/extended/factor.hpp"

#include <algorithm>
#include <cmath>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"

namespace kernridge::extended {
namespace {

constexpr Index kLength = Run::kLength;
// So many columns of two runs of rows stay in the first cache level.
constexpr Index kDepth = 48;
// What one multiplication and addition in double-double costs.
constexpr double kFlopsPerTerm = 24;

struct BadPivot {};

Index columns_before(Index runs) { return kLength * runs * (runs + 1) / 2; }

// target - Σ x[k]·signs[k]·(one lane of rows[k]), for k from `begin` to `end`.
Wide less_terms(const Wide& target, const Wide* x, const double* signs, const Wide* rows,
                Index lane, Index begin, Index end) {
  Wide total = target;
  for (Index k = begin; k < end; ++k) {
    const auto [high, low] = rows[k][lane];
    accumulate(total, loose_product(x[k], Number{-signs[k] * high, -signs[k] * low}));
  }
  return normalised(total);
}

}  // namespace

Factor::Factor(Index size) : size_(size), signs_(size), inverse_diagonal_(size) {
  storage_.reserve(columns_before(ceil_div(size, kLength)));
}

double Factor::bytes(Index size) {
  return double(columns_before(ceil_div(size, kLength))) * sizeof(Wide);
}

bool Factor::is_definite() const { return std::count(signs_.begin(), signs_.end(), 1) == size_; }

Wide* Factor::run_of_rows(Index first) const {
  return storage_.data() + columns_before(first / kLength);
}

void Factor::subtract_earlier_runs(Wide* x, Index first) const {
  const Wide* rows = run_of_rows(first);
  for (Index k = 0; k < first; k += kDepth) {
    for (Index row = first; row < run_end(first); ++row) {
      x[row] =
          less_terms(x[row], x, signs_.data(), rows, row - first, k, std::min(first, k + kDepth));
    }
  }
  checkpoint();
}

Wide Factor::less_own_run(const Wide* x, Index first, Index row) const {
  return less_terms(x[row], x, signs_.data(), run_of_rows(first), row - first, first, row);
}

void Factor::forward(Wide* x, Index first) const {
  subtract_earlier_runs(x, first);
  for (Index row = first; row < run_end(first); ++row) {
    x[row] = less_own_run(x, first, row) * inverse_diagonal_[row];
  }
}

void Factor::backward(Wide* x, Index first) const {
  const Wide* rows = run_of_rows(first);
  const Index end = run_end(first);
  for (Index k = end - 1; k >= 0; --k) {
    Wide total = x[k];
    for (Index row = std::max(first, k + 1); row < end; ++row) {
      const auto [high, low] = rows[k][row - first];
      accumulate(total, loose_product(x[row], Number{-high, -low}));
    }
    x[k] = normalised(total);
    if (k >= first) x[k] = x[k] * inverse_diagonal_[k] * signs_[k];
  }
  checkpoint();
}

void Factor::finish_run(Index first) {
  Wide* x = run_of_rows(first);
  subtract_earlier_runs(x, first);
  for (Index row = first; row < run_end(first); ++row) {
    const Wide column = less_own_run(x, first, row);
    const Number pivot = column[row - first];
    if (!std::isnormal(pivot.high)) throw BadPivot{};
    signs_[row] = std::copysign(1.0, pivot.high);
    inverse_diagonal_[row] = (1 / sqrt(abs(pivot)))[0];
    x[row] = column * inverse_diagonal_[row];
  }
}

// Row by row: each new row of the factor is a forward substitution with those above it.
std::optional<Factor> Factor::of(const RidgeSystem& system) {
  system.kernel.check(system.points, system.points);
  const WidePoints points{system.points};
  Factor factor(system.size());
  const Index runs = ceil_div(factor.size_, kLength);
  const double terms = std::pow(double(factor.size_), 3) / 6;
  Stage stage("factoring in extended precision", terms);
  PerWorker<Evaluator> evaluators;
  Milestone finished{0};
  const auto add_run = [&](Index run) {
    const Index first = run * kLength, end = factor.run_end(first);
    Wide* x = factor.run_of_rows(first);
    Evaluator& evaluator = evaluators.get(system.kernel, points, points);
    evaluator.load_rows(first);
    for (Index col = 0; col < end; ++col) x[col] = evaluator.values(col);
    for (Index row = first; row < end; ++row) {
      x[row].set(row - first, (x[row] + system.ridge[row])[row - first]);
    }
    for (Index earlier = 0; earlier < run; ++earlier) {
      wait_until(finished, earlier + 1);
      factor.forward(x, earlier * kLength);
    }
    factor.finish_run(first);
    finished = run + 1;
    stage.advance(double((end - first) * first * end) / 2);
  };
  try {
    parallel_for(runs, kFlopsPerTerm * terms, add_run);
  } catch (const BadPivot&) {
    return std::nullopt;
  }
  return factor;
}

void Factor::sweep(TwoParts<View> b, bool both_ways) const {
  const Index columns = b.high.cols();
  const double flops = kFlopsPerTerm * double(size_) * double(b.high.size());
  parallel_for(ceil_div(columns, kLength), flops, [&](Index task) {
    const Index start = task * kLength, lanes = std::min(kLength, columns - start);
    std::vector<Wide> x(size_, Wide(0));
    for (Index row = 0; row < size_; ++row) {
      for (Index lane = 0; lane < lanes; ++lane) x[row].set(lane, b(row, start + lane));
    }
    Index first = 0;
    for (; first < size_; first += kLength) forward(x.data(), first);
    while (both_ways && first > 0) backward(x.data(), first -= kLength);
    for (Index row = 0; row < size_; ++row) {
      for (Index lane = 0; lane < lanes; ++lane) b.set(row, start + lane, x[row][lane]);
    }
  });
}

}  // namespace kernridge::extended
