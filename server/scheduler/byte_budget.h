// The bytes of requests and replies on their way: a budget for the server, an account for each
// connection, and a share for each message.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/core/status.h"
#include "server/scheduler/memory_budget.h"

namespace stator {

// Thread-safe, and takes no lock.
class ByteBudget {
 public:
  class Account;
  class Share;

  // What each connection may hold whatever the others do, so that small calls always pass.
  static constexpr size_t kFreeBytes = size_t{64} << 10;

  // What it uses also counts in `memory`, which is optional and must outlive it.
  explicit ByteBudget(size_t limit, MemoryBudget* memory = nullptr)
      : limit_(limit), memory_(memory) {}

  size_t limit() const { return limit_; }
  size_t used() const { return used_; }
  // From here on, a client that lets its bytes lie does harm.
  bool is_scarce() const { return used_ >= room() / 4; }

 private:
  size_t room() const { return memory_ != nullptr ? std::min(limit_, memory_->limit()) : limit_; }

  const size_t limit_;
  MemoryBudget* const memory_;
  std::atomic<size_t> used_ = 0;
};

// Beside its newest message, a connection may hold only as much as it leaves free. So one takes at
// most half of the budget, two at most two thirds, and so on. Thread-safe.
class ByteBudget::Account {
 public:
  // `budget` must outlive the account, and that its shares.
  explicit Account(ByteBudget& budget) : budget_(budget) {}

  const ByteBudget& budget() const { return budget_; }

 private:
  friend class Share;

  // Returns what the account held before.
  size_t Add(size_t bytes);
  void Remove(size_t bytes);
  absl::Status TryAdd(size_t bytes, size_t held_by_share, bool may_overdraw);

  ByteBudget& budget_;
  std::atomic<size_t> held_ = 0;
};

// One message's bytes, until it is released or destroyed. Not thread-safe.
class ByteBudget::Share {
 public:
  Share() = default;  // Of no budget, so it grows freely.
  explicit Share(Account& account) : account_(&account) {}
  Share(Share&& other) noexcept { *this = std::move(other); }
  Share& operator=(Share&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Share() { Release(); }

  // UNAVAILABLE, and no change, if there is no room.
  absl::Status GrowTo(size_t bytes) {
    return bytes <= bytes_ ? absl::OkStatus() : Grow(bytes - bytes_, /*may_overdraw=*/false);
  }
  // For what a message is decoded into. That is granted if nothing else holds any of the budget, or
  // a message within the size limit could be refused for ever.
  absl::Status AddDecoded(size_t bytes) { return Grow(bytes, /*may_overdraw=*/true); }
  // For bytes that exist already, and whose number is bounded some other way.
  void Set(size_t bytes);
  void Release() {
    if (bytes_ != 0) Set(0);
  }

 private:
  absl::Status Grow(size_t more, bool may_overdraw);

  Account* account_ = nullptr;
  size_t bytes_ = 0;
};

// Empties `bytes`, and keeps its memory for the next message if that is little.
inline void Recycle(std::string& bytes) {
  constexpr size_t kWorthKeeping = size_t{16} << 10;
  if (bytes.capacity() > kWorthKeeping) std::string().swap(bytes);
  bytes.clear();
}

// Like reserve(), for a message that is about to be written whole.
void ReserveMessage(std::string& bytes, size_t size);

// A message with its share.
struct BudgetedBytes {
  // `announced` is the size that the sender has promised, if any. Only what has come is charged, so
  // merely to announce a message costs others nothing.
  absl::Status Append(std::string_view part, size_t announced = 0);
  void Clear() {
    Recycle(bytes);
    share.Release();
  }

  std::string bytes;
  ByteBudget::Share share;
};

}  // namespace stator
