#include "kernridge/base/buffer.hpp"

#include <cstdint>
#include <new>

#include "kernridge/base/huge_pages.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace kernridge {
namespace {

constexpr std::size_t kCacheLine = 64;

}  // namespace

void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::uintptr_t kPage = 4096, kHugePage = 2 << 20;
  if (bytes < kHugePage) return;
  const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(memory) % kPage;
  madvise(static_cast<char*>(memory) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

// Aligned by hand, so that malloc can hand the same warm block to the next fit of this size.
RawMemory allocate(std::size_t bytes) {
  char* block = static_cast<char*>(::operator new(bytes + kCacheLine));
  ask_for_huge_pages(block, bytes);
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(block) % kCacheLine;
  return {block + skipped, {skipped}};
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void ReleaseMemory::operator()(void* memory) const {
  ::operator delete(static_cast<char*>(memory) - skipped);
}

}  // namespace kernridge
