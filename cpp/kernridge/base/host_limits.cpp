#include "kernridge/base/host_limits.hpp"

#include <algorithm>
#include <fstream>
#include <optional>
#include <vector>

#include "kernridge/base/parallel.hpp"

#ifdef _WIN32
#define NOMINMAX 1  // as MinGW has defined it already
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace kernridge {
namespace {

// A limit on memory, the file of its usage, and the prefix of its statistics.
struct MemoryFiles {
  const char *limit, *usage, *prefix;
};

// Above memory.high a process is not killed, but it is slowed almost to a halt.
constexpr MemoryFiles kMemoryFiles[] = {
    {"memory.max", "memory.current", ""},
    {"memory.high", "memory.current", ""},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
};

// The first version of control groups writes no limit as about 2⁶³. Its statistics are slow to
// read.
constexpr double kNoLimit = 0x1p62;

// A group may be hidden from the container, lack a file, or have the limit "max". All give none.
std::vector<double> numbers_in(const std::string& path) {
  std::ifstream file(path);
  std::vector<double> numbers;
  for (long long number = 0; file >> number;) numbers.push_back(double(number));
  return numbers;
}

// From a file in which each line starts with a name and a number.
std::optional<double> statistic(const std::string& path, const std::string& name) {
  std::ifstream file(path);
  for (std::string word, rest; file >> word; std::getline(file, rest)) {
    if (long long number = 0; word == name && file >> number) return double(number);
  }
  return {};
}

// The folder of each group that holds this process, from its own up to the outermost.
std::vector<std::string> groups_of(const std::string& controller, const std::string& root) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::vector<std::string> folders;
  for (std::string id, names, group;
       std::getline(std::getline(std::getline(file, id, ':'), names, ':'), group);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == names.npos) continue;
    const std::string mount = root + "/sys/fs/cgroup/" + (names.empty() ? "" : controller);
    for (group += '/'; group.find('/') != group.npos;) {
      group.resize(group.rfind('/'));
      folders.push_back(mount + group + '/');
    }
  }
  return folders;
}

// Where the system does not say what is free, this is all that the machine has.
double machine_headroom() {
#ifdef _WIN32
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  return GlobalMemoryStatusEx(&status) ? double(status.ullAvailPhys) : kInfinity;
#else
  if (const auto kibibytes = statistic("/proc/meminfo", "MemAvailable:")) return 1024 * *kibibytes;
  return double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
#endif
}

}  // namespace

double control_group_headroom(const std::string& root) {
  double least = kInfinity;
  for (const std::string& group : groups_of("memory", root)) {
    for (const auto& [limit_file, usage_file, prefix] : kMemoryFiles) {
      const std::vector<double> limit = numbers_in(group + limit_file);
      if (limit.empty() || limit[0] > kNoLimit) continue;
      const std::vector<double> usage = numbers_in(group + usage_file);
      if (usage.empty()) continue;
      double free = limit[0] - usage[0];
      // Cached files count as used, but are dropped when the memory is needed.
      for (const std::string cache : {"active_file", "inactive_file"}) {
        free += statistic(group + "memory.stat", prefix + cache).value_or(0);
      }
      least = std::min(least, free);
    }
  }
  return least;
}

double control_group_processors(const std::string& root) {
  double least = kInfinity;
  for (const std::string& group : groups_of("cpu", root)) {
    // The time allowed, and then the period in which it is.
    std::vector<double> quota;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const double number : numbers_in(group + name)) quota.push_back(number);
    }
    if (quota.size() >= 2 && quota[0] > 0) least = std::min(least, quota[0] / quota[1]);
  }
  return least;
}

double address_space_headroom() {
#ifdef __linux__
  rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kInfinity;
  const double all = double(limit.rlim_cur);
  const double free = all - 1024 * statistic("/proc/self/status", "VmSize:").value_or(0);
  // Fewer threads are started where they would take more than these shares.
  return free - std::min({(max_threads() - 1) * thread_address_bytes(), all / 4, free / 2});
#else
  return kInfinity;
#endif
}

double working_memory(double memory_limit) {
  const double free =
      std::min({machine_headroom(), control_group_headroom(), address_space_headroom()});
  return std::min(memory_limit, kSafeMemoryShare * std::max(free, 0.0));
}

}  // namespace kernridge
