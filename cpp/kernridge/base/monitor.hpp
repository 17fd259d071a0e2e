// Progress reports and cancellation. Both belong to the thread that called into the core.
#pragma once

#include <atomic>
#include <chrono>

namespace kernridge {

// One labelled piece of long work. Where stages nest, the outermost is reported.
class Stage {
 public:
  Stage(const char* label, double total);
  ~Stage();
  Stage(const Stage&) = delete;

  // Both may be called from any thread.
  void advance(double amount);
  void reach(double done) { done_ = done; }

  const char* label() const { return label_; }
  double fraction() const { return total_ > 0 ? done_ / total_ : 0; }

 private:
  const char* label_;
  double total_;
  std::atomic<double> done_{0};
};

// While it lives, `listener` is called on this thread about ten times a second with the current
// stage, or null. It cancels the work by throwing.
class Monitor {
 public:
  using Listener = void (*)(const Stage*);
  explicit Monitor(Listener listener);
  ~Monitor();
  Monitor(const Monitor&) = delete;

  // Calls this thread's listener, if there is one and it is due.
  static void poll();

 private:
  Listener listener_;
  Monitor* outer_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace kernridge
