// All of the core's threading. Work is cut into tasks by its size alone and sums are taken in a
// fixed order, so results do not depend on the number of threads.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "kernridge/base/threads.hpp"
#include "kernridge/base/types.hpp"

namespace kernridge {

// allowed_threads(), or 1 inside a task.
int max_threads();

// Runs task(0) ... task(count - 1). Tasks start in order, so one may wait for an earlier one.
// `flops` is the rough total, and small work stays on the calling thread. The first exception stops
// the other tasks and is rethrown here.
void parallel_for(Index count, double flops, const std::function<void(Index)>& task);

// Throws if the work has been cancelled. A long task calls it every few milliseconds.
void checkpoint();

// How far an earlier task has come.
using Milestone = std::atomic<Index>;
void wait_until(const Milestone& milestone, Index value);

// The position of this thread in the running parallel_for.
int worker_index();

// One T for each thread of a parallel_for, made on first use. It must be a local variable.
template <class T>
class PerWorker {
 public:
  template <class... Arguments>
  T& get(const Arguments&... arguments) {
    auto& slot = slots_[slots_.size() == 1 ? 0 : worker_index()];
    if (!slot) slot = std::make_unique<T>(arguments...);
    return *slot;
  }

 private:
  FixedThreadCount fixed_;  // so that no later parallel_for has more threads than there are slots
  std::vector<std::unique_ptr<T>> slots_ = std::vector<std::unique_ptr<T>>(max_threads());
};

}  // namespace kernridge
