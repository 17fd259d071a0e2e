// How many threads the core may use, and how they are started.
#pragma once

#include <functional>

namespace kernridge {

// What OpenMP allows, within the limits below. It is 1 in a child forked after the core was loaded.
int allowed_threads();
bool has_openmp();

// The processors that the process can keep busy, such as a container's quota. It replaces OpenMP's
// default of one thread for each processor, but no number that the user chose.
void set_processor_quota(int processors);

// Replaces OpenMP's number for the calling thread, unless zero. Returns the previous such limit.
int limit_threads(int threads);

// While one lives, allowed_threads() keeps its value on this thread. On Windows another thread can
// change OpenMP's at any moment.
class FixedThreadCount {
 public:
  FixedThreadCount();
  ~FixedThreadCount();
  FixedThreadCount(const FixedThreadCount&) = delete;

 private:
  int outer_;
};

// The address space that one more thread takes, which counts against `ulimit -v`.
double thread_address_bytes();

// Runs work(0) on this thread and work(1), work(2), ... beside it, on `threads` in all, or fewer if
// the system has no room for them. `work` must not throw.
void run_on_threads(int threads, const std::function<void(int)>& work);

}  // namespace kernridge
