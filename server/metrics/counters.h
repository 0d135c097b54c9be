// Numbers that one thread writes and any thread reads. With a single writer, an update is a plain
// load and store: no lock, no allocation and no locked instruction.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace stator {

class Counter {
 public:
  void Add(int64_t amount) { Set(value() + amount); }
  void Set(int64_t value) { value_.store(value, std::memory_order_relaxed); }
  int64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_ = 0;
};

// `kBounds` is an ascending array of inclusive upper bounds. One more bucket takes the rest.
template <const auto& kBounds>
class Histogram {
 public:
  static constexpr size_t kBuckets = kBounds.size() + 1;

  static constexpr const auto& bounds() { return kBounds; }

  void Observe(int64_t value) {
    // A scan from the bottom is shortest for the fastest requests, where its cost could show.
    size_t bucket = 0;
    while (bucket < kBounds.size() && value > kBounds[bucket]) ++bucket;
    counts_[bucket].Add(1);
    sum_.Add(value);
  }

  int64_t count(size_t bucket) const { return counts_[bucket].value(); }
  int64_t count() const {
    int64_t all = 0;
    for (const Counter& bucket : counts_) all += bucket.value();
    return all;
  }
  int64_t sum() const { return sum_.value(); }

 private:
  std::array<Counter, kBuckets> counts_;
  Counter sum_;
};

}  // namespace stator
