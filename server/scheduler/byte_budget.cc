#include "server/scheduler/byte_budget.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

namespace stator {
namespace {

// What the budget sees of an account that holds this much.
size_t Charged(size_t held) { return held - std::min(held, ByteBudget::kFreeBytes); }

}  // namespace

size_t ByteBudget::Account::Add(size_t bytes) {
  const size_t before = held_.fetch_add(bytes, std::memory_order_relaxed);
  if (const size_t more = Charged(before + bytes) - Charged(before)) {
    budget_.used_ += more;
    if (budget_.memory_ != nullptr) budget_.memory_->Add(MemoryPart::kBuffers, more);
  }
  return before;
}

void ByteBudget::Account::Remove(size_t bytes) {
  const size_t before = held_.fetch_sub(bytes, std::memory_order_relaxed);
  if (const size_t less = Charged(before) - Charged(before - bytes)) {
    budget_.used_ -= less;
    if (budget_.memory_ != nullptr) budget_.memory_->Release(MemoryPart::kBuffers, less);
  }
}

absl::Status ByteBudget::Account::TryAdd(size_t bytes, size_t held_by_share, bool may_overdraw) {
  if (budget_.memory_ != nullptr && held_ + bytes > kFreeBytes) {
    // Only to make room, or be refused; Add() counts them.
    STATOR_RETURN_IF_ERROR(budget_.memory_->Reserve(MemoryPart::kBuffers, bytes));
    budget_.memory_->Release(MemoryPart::kBuffers, bytes);
  }
  const size_t before = Add(bytes);
  if (before + bytes <= kFreeBytes) return absl::OkStatus();
  const size_t used = budget_.used_;
  const size_t other_messages = Charged(before - held_by_share);
  if (used + other_messages <= budget_.room()) return absl::OkStatus();
  if (may_overdraw && used <= held_by_share + bytes) return absl::OkStatus();
  Remove(bytes);
  return absl::UnavailableError(
      Cat(used <= budget_.limit_ ? "this connection has its share of the server's buffers"
                                 : "the server's buffers are full",
          ": they hold ", budget_.used(), " of ", budget_.limit_, " bytes (--max-buffered-bytes)"));
}

absl::Status ByteBudget::Share::Grow(size_t more, bool may_overdraw) {
  if (account_ != nullptr) STATOR_RETURN_IF_ERROR(account_->TryAdd(more, bytes_, may_overdraw));
  bytes_ += more;
  return absl::OkStatus();
}

void ByteBudget::Share::Set(size_t bytes) {
  if (account_ != nullptr && bytes > bytes_) account_->Add(bytes - bytes_);
  if (account_ != nullptr && bytes < bytes_) account_->Remove(bytes_ - bytes);
  bytes_ = bytes;
}

void ReserveMessage(std::string& bytes, size_t size) {
  // From here on jemalloc keeps blocks apart from small ones, which huge pages would bloat.
  constexpr size_t kLargeBytes = size_t{8} << 20;
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  bytes.reserve(size);
  if (size < kLargeBytes) return;
  // Faulting in small pages takes several times as long as the copy that fills them.
  void* start = bytes.data();
  std::align(kHugePageBytes, kHugePageBytes, start, size);
  madvise(start, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

absl::Status BudgetedBytes::Append(std::string_view part, size_t announced) {
  const size_t size = bytes.size() + part.size();
  STATOR_RETURN_IF_ERROR(share.GrowTo(size));
  // Doubling all the way would copy the whole message again, and hold it twice meanwhile.
  if (size > bytes.capacity() && size >= announced / 16) {
    ReserveMessage(bytes, std::max(size, announced));
  }
  bytes += part;
  return absl::OkStatus();
}

}  // namespace stator
