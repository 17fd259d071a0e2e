// Products with a state-space kernel, and draws from it, in time linear in the rows.
#pragma once

#include "kernridge/series/state_space.hpp"
#include "kernridge/series/timeline.hpp"

namespace kernridge::series {

// out = k(the last rows of the timeline, its first rows)·v.
void multiply(const StateSpace& model, const Timeline& line, ConstView v, View out);

double product_flops(const StateSpace& model, Index rows, Index columns);

// out = k(rows, cols)·v, if the kernel has a state-space form and that costs less than `rival`.
bool multiply_if_cheaper(const Kernel& kernel, const Points& rows, const Points& cols, ConstView v,
                         View out, double rival);

// The function at each row, drawn from the prior once for each column of standard normal numbers.
// These have a row for each state at each row of the timeline.
Matrix prior_draws(const StateSpace& model, const Timeline& line, ConstView normals);

}  // namespace kernridge::series
