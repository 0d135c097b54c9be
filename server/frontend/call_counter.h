#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace stator {

// Counts calls of some kind, so that a shutdown can wait until there are none. Thread-safe.
class CallCounter {
 public:
  // One call, for as long as the ticket lives.
  class Ticket {
   public:
    explicit Ticket(CallCounter& counter) : counter_(counter) { counter_.Add(1); }
    ~Ticket() { counter_.Add(-1); }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

   private:
    CallCounter& counter_;
  };

  void WaitForNone() {
    std::unique_lock lock(mutex_);
    none_.wait(lock, [this] { return count_ == 0; });
  }

  // Returns false if the time ran out first.
  bool WaitForNone(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    return none_.wait_for(lock, timeout, [this] { return count_ == 0; });
  }

 private:
  void Add(int amount) {
    const std::lock_guard lock(mutex_);
    count_ += amount;
    if (count_ == 0) none_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable none_;
  int count_ = 0;
};

}  // namespace stator
