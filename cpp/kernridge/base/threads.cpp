#include "kernridge/base/threads.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#include <sys/resource.h>
#endif

#ifdef _MSC_VER
#pragma warning(disable : 4996)  // getenv is read once, as the library loads
#endif

namespace kernridge {
namespace {

const char* const chosen_threads = std::getenv("OMP_NUM_THREADS");
int processor_quota = 0;
thread_local int thread_limit = 0, fixed_count = 0;

// Such a child is usually one of a pool's workers, which would crowd each other.
bool forked_since_loading = false;
#ifndef _WIN32
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { forked_since_loading = true; });
#endif

// OpenMP's threads do not survive a fork. If the parent had used the runtime, as PyTorch does,
// GCC's would wait for them for ever. Linux marks a process that was forked and has run no new
// program.
[[maybe_unused]] bool is_forked() {
  unsigned flags = 0;
#ifdef __linux__
  if (std::FILE* file = std::fopen("/proc/self/stat", "r")) {
    char line[512] = {};
    const char* name_end = std::fread(line, 1, sizeof line - 1, file) ? std::strrchr(line, ')') : 0;
    if (name_end) std::sscanf(name_end + 1, " %*c %*d %*d %*d %*d %*d %u", &flags);
    std::fclose(file);
  }
#endif
  constexpr unsigned kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC; see proc_pid_stat(5)
  return flags & kForkedWithoutExec;
}

int requested_threads() {
#ifdef _OPENMP
  static const int processors = omp_get_num_procs();
  const int threads = omp_get_max_threads();
#else
  static const int processors = int(std::thread::hardware_concurrency());
  const int threads = std::max(1, chosen_threads ? std::atoi(chosen_threads) : processors);
#endif
  const bool is_default = threads == processors && !chosen_threads;
  return is_default && processor_quota > 0 ? std::min(threads, processor_quota) : threads;
}

// OpenMP ends the process if it cannot start a thread. So under `ulimit -v` threads get at most a
// quarter of the address space, and new ones at most half of what is left.
int affordable_threads(int threads, [[maybe_unused]] int running) {
#ifdef __linux__
  rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return threads;
  const double each = thread_address_bytes();
  threads = int(std::min(double(threads), 1 + double(limit.rlim_cur) / 4 / each));
  for (; threads > running; --threads) {
    const auto bytes = std::size_t(2 * each * (threads - running));
    void* trial = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial != MAP_FAILED && munmap(trial, bytes) == 0) break;
  }
#endif
  return threads;
}

void run_on_new_threads(int threads, const std::function<void(int)>& work) {
  std::vector<std::thread> others;
  others.reserve(threads);
  try {
    for (int worker = 1; worker < threads; ++worker) others.emplace_back(std::cref(work), worker);
  } catch (const std::system_error&) {  // those that did start take all the tasks
  }
  work(0);
  for (std::thread& other : others) other.join();
}

}  // namespace

int allowed_threads() {
  if (forked_since_loading) return 1;
  if (fixed_count) return fixed_count;
  return thread_limit ? thread_limit : requested_threads();
}

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

void set_processor_quota(int processors) { processor_quota = processors; }

int limit_threads(int threads) { return std::exchange(thread_limit, threads); }

FixedThreadCount::FixedThreadCount() : outer_(std::exchange(fixed_count, allowed_threads())) {}

FixedThreadCount::~FixedThreadCount() { fixed_count = outer_; }

double thread_address_bytes() {
  std::size_t stack = 0;
#ifdef __linux__
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack);
  pthread_attr_destroy(&defaults);
#endif
  constexpr double kMallocArenaBytes = 64 << 20;  // glibc reserves one for each thread
  return double(stack) + kMallocArenaBytes;
}

void run_on_threads(int threads, const std::function<void(int)>& work) {
#ifdef _OPENMP
  static const bool may_have_lost_threads = is_forked();
  if (!may_have_lost_threads) {
    thread_local int running = 1;  // OpenMP keeps the last team's threads
    if (threads > running) threads = affordable_threads(threads, running);
    if (threads == 1) return work(0);
    running = threads;
#pragma omp parallel num_threads(threads)
    work(omp_get_thread_num());
    return;
  }
#endif
  run_on_new_threads(affordable_threads(threads, 1), work);
}

}  // namespace kernridge
