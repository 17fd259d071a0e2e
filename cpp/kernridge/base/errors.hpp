#pragma once

#include <stdexcept>

// Lets a program catch these from the shared library.
#if defined(__GNUC__)
#define KERNRIDGE_VISIBLE __attribute__((visibility("default")))
#else
#define KERNRIDGE_VISIBLE
#endif

namespace kernridge {

// Rounding would decide the answer.
struct KERNRIDGE_VISIBLE ConditioningError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An iteration stopped short, and nothing else can take over.
struct KERNRIDGE_VISIBLE ConvergenceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Thrown before allocating.
struct KERNRIDGE_VISIBLE MemoryLimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::overflow_error kernel_overflow() {
  return std::overflow_error(
      "The kernel is not finite on X: its values overflow, or a fractional degree meets a "
      "negative number. Standardise X, or lower gamma or degree.");
}

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace kernridge
