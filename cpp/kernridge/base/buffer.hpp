#pragma once

#include <cstddef>
#include <memory>

#include "kernridge/base/types.hpp"

namespace kernridge {

struct ReleaseMemory {
  std::size_t skipped = 0;  // for alignment
  void operator()(void* memory) const;
};
using RawMemory = std::unique_ptr<void, ReleaseMemory>;

// Aligned to a cache line, and on huge pages when large. Pages are left untouched, so that the
// threads that fill them share the cost of the first touch.
RawMemory allocate(std::size_t bytes);

// The allocator keeps freed blocks warm, where they still count against the process. Call this
// between two large pieces of work that are each allowed all of the memory.
void return_freed_memory();

// Uninitialised storage that only grows. Growing discards the contents.
template <class T>
class Buffer {
 public:
  T* reserve(Index count) {
    if (count > capacity_) {
      memory_.reset();
      memory_ = allocate(sizeof(T) * static_cast<std::size_t>(count));
      capacity_ = count;
    }
    return data();
  }
  T* data() const { return static_cast<T*>(memory_.get()); }

 private:
  RawMemory memory_;
  Index capacity_ = 0;
};

}  // namespace kernridge
