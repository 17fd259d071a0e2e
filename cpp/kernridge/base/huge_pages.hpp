#pragma once

#include <cstddef>

#include "kernridge/base/types.hpp"

namespace kernridge {

// For memory that is large, and has not been touched yet.
void ask_for_huge_pages(void* memory, std::size_t bytes);

// Uninitialised. On small pages, touching it would take longer than a pass of a linear-time solver.
template <class Dense = Matrix>
Dense on_huge_pages(Index rows, Index cols = 1) {
  Dense dense;
  dense.resize(rows, cols);
  ask_for_huge_pages(dense.data(), sizeof(double) * std::size_t(dense.size()));
  return dense;
}

}  // namespace kernridge
