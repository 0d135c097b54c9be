#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace stator::load {

// Durations, in buckets that widen geometrically, so that a long run takes no more memory than a
// short one. Not thread-safe.
class Latencies {
 public:
  void Add(int64_t nanos) {
    const double place = std::log(std::max<double>(static_cast<double>(nanos), 1)) / kLogWidth;
    ++buckets_[std::min(static_cast<size_t>(place), kBuckets - 1)];
    ++count_;
    sum_ += static_cast<double>(nanos);
    max_ = std::max(max_, nanos);
  }

  void Merge(const Latencies& other) {
    for (size_t i = 0; i < kBuckets; ++i) buckets_[i] += other.buckets_[i];
    count_ += other.count_;
    sum_ += other.sum_;
    max_ = std::max(max_, other.max_);
  }

  int64_t count() const { return count_; }

  // These three need at least one duration.
  double MeanMicros() const { return sum_ / static_cast<double>(count_) / 1e3; }
  double MaxMicros() const { return static_cast<double>(max_) / 1e3; }
  // By nearest rank. Never too low, and at most one bucket's width too high.
  double Micros(int per_mille) const {
    int64_t rank = (count_ * per_mille + 999) / 1000;
    size_t bucket = 0;
    while ((rank -= buckets_[bucket]) > 0) ++bucket;
    return std::min(std::exp(static_cast<double>(bucket + 1) * kLogWidth) / 1e3, MaxMicros());
  }

 private:
  static constexpr double kLogWidth = 0.002;
  static constexpr size_t kBuckets = 16'384;  // Up to two days.

  std::vector<int64_t> buckets_ = std::vector<int64_t>(kBuckets);
  int64_t count_ = 0;
  double sum_ = 0;
  int64_t max_ = 0;
};

}  // namespace stator::load
