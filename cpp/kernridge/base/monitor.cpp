#include "kernridge/base/monitor.hpp"

#include <utility>

namespace kernridge {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kPollInterval{100};

thread_local Monitor* current_monitor = nullptr;
thread_local const Stage* current_stage = nullptr;

}  // namespace

Stage::Stage(const char* label, double total) : label_(label), total_(total) {
  if (!current_stage) current_stage = this;
}

Stage::~Stage() {
  if (current_stage == this) current_stage = nullptr;
}

void Stage::advance(double amount) {
  double seen = done_;
  while (!done_.compare_exchange_weak(seen, seen + amount)) {
  }
}

Monitor::Monitor(Listener listener)
    : listener_(listener),
      outer_(std::exchange(current_monitor, this)),
      due_(Clock::now() + kPollInterval) {}

Monitor::~Monitor() { current_monitor = outer_; }

void Monitor::poll() {
  Monitor* monitor = current_monitor;
  if (!monitor || Clock::now() < monitor->due_) return;
  monitor->listener_(current_stage);
  monitor->due_ = Clock::now() + kPollInterval;
}

}  // namespace kernridge
