#pragma once

#include <stdexcept>

namespace kernridge {

// Rounding would decide the answer.
struct ConditioningError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An iteration stopped short, and nothing else can take over.
struct ConvergenceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Thrown before allocating.
struct MemoryLimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace kernridge
