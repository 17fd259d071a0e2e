#include "kernridge/base/buffer.hpp"

#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace kernridge {
namespace {

constexpr std::align_val_t kCacheLine{64};

#ifdef __linux__
constexpr std::size_t kHugePage = std::size_t{2} << 20;

// Mapped directly, because malloc keeps freed blocks of this size and the next solver needs them.
bool is_mapped(std::size_t bytes) { return bytes >= kHugePage; }
#endif

}  // namespace

RawMemory allocate(std::size_t bytes) {
#ifdef __linux__
  if (is_mapped(bytes)) {
    bytes = (bytes + kHugePage - 1) / kHugePage * kHugePage;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    madvise(memory, bytes, MADV_HUGEPAGE);
    return {memory, {bytes}};
  }
#endif
  return {::operator new(bytes, kCacheLine), {bytes}};
}

void ReleaseMemory::operator()(void* memory) const {
#ifdef __linux__
  if (is_mapped(bytes)) {
    munmap(memory, bytes);
    return;
  }
#endif
  ::operator delete(memory, kCacheLine);
}

}  // namespace kernridge
