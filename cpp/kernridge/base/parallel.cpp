#include "kernridge/base/parallel.hpp"

#include <algorithm>
#include <exception>
#include <thread>

#include "kernridge/base/monitor.hpp"

namespace kernridge {
namespace {

// Less than this is done before a sleeping thread has woken.
constexpr double kFlopsPerThread = 2e6;

struct Team {
  std::atomic<Index> next_task{0};
  std::atomic<int> busy{0};
  std::atomic<bool> stopped{false};
  std::exception_ptr failure;
};

// Unwinds a task after another one has failed.
struct Abandoned {};

thread_local Team* current_team = nullptr;
thread_local int current_worker = 0;

// The far tail of a narrow kernel is subnormal, which x86 handles a hundred times more slowly.
class FlushSubnormals {
#ifdef EIGEN_VECTORIZE_SSE2
 public:
  FlushSubnormals() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _MM_SET_FLUSH_ZERO_MODE(saved_); }

 private:
  unsigned saved_ = _MM_GET_FLUSH_ZERO_MODE();
#endif
};

void work(Team& team, int worker, Index count, const std::function<void(Index)>& task) {
  [[maybe_unused]] FlushSubnormals flush;
  current_team = &team;
  current_worker = worker;
  try {
    ++team.busy;
    for (Index index = team.next_task++; index < count; index = team.next_task++) {
      checkpoint();
      task(index);
    }
    --team.busy;
    // Only the calling thread can notice Ctrl-C, so it stays awake until the others finish.
    while (worker == 0 && team.busy > 0) {
      checkpoint();
      std::this_thread::yield();
    }
  } catch (...) {
    if (!team.stopped.exchange(true)) team.failure = std::current_exception();
  }
  current_team = nullptr;
  current_worker = 0;
}

}  // namespace

int max_threads() { return current_team ? 1 : allowed_threads(); }

int worker_index() { return current_worker; }

void parallel_for(Index count, double flops, const std::function<void(Index)>& task) {
  if (current_team) {
    for (Index index = 0; index < count; ++index) task(index);
    return;
  }
  Team team;
  const int threads =
      int(std::min({double(max_threads()), double(count), flops / kFlopsPerThread}));
  if (threads <= 1) {
    work(team, 0, count, task);
  } else {
    run_on_threads(threads, [&](int worker) { work(team, worker, count, task); });
  }
  if (team.failure) std::rethrow_exception(team.failure);
}

void checkpoint() {
  if (current_team && current_team->stopped) throw Abandoned{};
  Monitor::poll();
}

void wait_until(const Milestone& milestone, Index value) {
  while (milestone < value) {
    checkpoint();
    std::this_thread::yield();
  }
}

}  // namespace kernridge
