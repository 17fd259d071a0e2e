// Recovers the digits that a solve in float64 loses.
//
// Iterative refinement (Wilkinson; see Higham, Accuracy and Stability of Numerical Algorithms,
// chapter 12) finds the residual in higher precision and solves for a correction with the same
// inexact solver. Each step leaves the error of that last solve alone, which is in proportion to
// the correction. Where float64 has no digit right, a factor in extended precision takes over.
#pragma once

#include "kernridge/accuracy/accuracy.hpp"
#include "kernridge/extended/factor.hpp"

namespace kernridge {

// Of c and b, with a digit or more right.
struct Correction {
  extended::WideMatrix change;
  Vector shift;
  double leftover = 0;  // the error that an iteration's stopping rule allows it
};

using Corrector = std::function<Correction(const extended::WideMatrix& residual)>;

// Runs `work`, which a solver may cut short by failing.
void unless_it_fails(const std::function<void()>& work);

class Refinement {
 public:
  // All of these must outlive it.
  Refinement(const RidgeSystem& system, ConstView y, const ExactOptions& options,
             const Rounding& rounding, const ExactSolution& start, double error);

  bool done() const { return best_.error <= promise_; }

  // Takes a sharper estimate of the start's error, unless the start has been left behind.
  void reassess_start(double error);
  // With a solver in float64.
  void run(const Corrector& correct);
  void run_in_extended_precision();

  // In two parts only where predicting in float64 would break the promise.
  AccurateSolution solution() const;

 private:
  struct Iterate {
    extended::WideMatrix c, intercept;
    double error;
    Index steps;
    // The last step's corrections, and the residual before them. The start has none.
    Matrix change = {}, residual = {};
    Vector shift = {};
  };

  // The residual's own error may move a prediction by `slack`. With none, it has all 32 digits.
  Iterate step(const Iterate& now, const Corrector& correct, double slack) const;
  Iterate converged(Iterate now, const Corrector& correct, double slack) const;
  Iterate judged_on_rows_left_out(const Iterate& now, const Corrector& correct) const;
  double relative_residual() const;

  const RidgeSystem& system_;
  const ConstView y_;
  const Rounding& rounding_;
  const ExactSolution& start_;
  const bool fit_intercept_;
  const double promise_;
  std::string_view solver_;
  Iterate best_;
};

}  // namespace kernridge
