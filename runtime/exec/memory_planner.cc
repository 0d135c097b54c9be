#include "runtime/exec/memory_planner.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <vector>

namespace stator {
namespace {

struct Placed {
  size_t begin;
  size_t end;
  int32_t first_step;
  int32_t last_step;
};

// `placed` is ordered by offset.
size_t BestFit(const std::vector<Placed>& placed, const Storage& storage, size_t size) {
  constexpr size_t kNone = std::numeric_limits<size_t>::max();
  size_t best = kNone;
  size_t best_gap = kNone;
  size_t free_from = 0;
  for (const Placed& other : placed) {
    if (other.last_step < storage.first_step || other.first_step > storage.last_step) continue;
    if (other.begin >= free_from + size && other.begin - free_from < best_gap) {
      best = free_from;
      best_gap = other.begin - free_from;
    }
    free_from = std::max(free_from, other.end);
  }
  return best != kNone ? best : free_from;
}

}  // namespace

size_t PlanOffsets(std::span<const Storage> storages, std::span<const size_t> sizes,
                   std::span<size_t> offsets) {
  std::vector<size_t> order;
  for (size_t i = 0; i < sizes.size(); ++i) {
    offsets[i] = 0;
    if (sizes[i] != 0) order.push_back(i);
  }
  std::ranges::sort(
      order, [&](size_t a, size_t b) { return std::tie(sizes[b], a) < std::tie(sizes[a], b); });

  // No machine has this much, and stopping here keeps the sums from overflowing.
  constexpr size_t kHopeless = size_t{1} << 60;
  std::vector<Placed> placed;
  size_t total = 0;
  for (const size_t i : order) {
    const size_t begin = offsets[i] = BestFit(placed, storages[i], sizes[i]);
    placed.insert(std::ranges::upper_bound(placed, begin, {}, &Placed::begin),
                  {begin, begin + sizes[i], storages[i].first_step, storages[i].last_step});
    total = std::max(total, begin + sizes[i]);
    if (total > kHopeless) break;
  }
  return total;
}

}  // namespace stator
