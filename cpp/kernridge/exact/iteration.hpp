// What the iterative solvers share once they have a preconditioner.
#pragma once

#include "kernridge/exact/solver.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"

namespace kernridge {

struct IterationLimits {
  double steps;          // it gives up once it sees that it needs more
  double product_bytes;  // for a quicker product; with none, the product is the plain one
  double likely_steps = kTypicalSteps;
};

// Conjugate gradients, with the answer of a fast product checked against the plain one.
std::optional<ExactSolution> iterate(ExactProblem& problem, std::string_view name,
                                     const std::optional<LinearMap>& precondition,
                                     IterationLimits limits);

// The same with a product that needs no check.
std::optional<ExactSolution> iterate_with(const SystemProduct& product, ExactProblem& problem,
                                          std::string_view name,
                                          const std::optional<LinearMap>& precondition,
                                          double most_steps);

}  // namespace kernridge
