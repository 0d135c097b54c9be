#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <utility>

namespace stator {

// What the server answers to a readiness probe. It says nothing about whether requests are served:
// they are, until the scheduler is closed. Thread-safe.
class Readiness {
 public:
  bool ready() const { return models_ready_ && !stopping_ && live(); }
  // False, for good, once only a restart can make the server whole again.
  bool live() const { return !broken_; }
  // Once true, for good. No model reports ready then either.
  bool stopping() const { return stopping_; }

  void SetModelsReady(bool ready) { Set(models_ready_, ready); }
  void SetStopping() { Set(stopping_, true); }
  void SetBroken() { Set(broken_, true); }

  // `watcher` is called after each change, on the thread that made it, and must not make another.
  // There is one at most: null removes it, and waits for a call in progress.
  void Watch(std::function<void()> watcher) {
    const std::lock_guard lock(mutex_);
    watcher_ = std::move(watcher);
  }

 private:
  void Set(std::atomic<bool>& flag, bool value) {
    const std::lock_guard lock(mutex_);
    if (flag.exchange(value) != value && watcher_) watcher_();
  }

  std::atomic<bool> models_ready_ = true;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> broken_ = false;
  std::mutex mutex_;
  std::function<void()> watcher_;
};

}  // namespace stator
