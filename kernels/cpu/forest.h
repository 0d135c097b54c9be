// Tree ensembles. Every branch is the same test, an interval of order-preserving integer keys, so a
// walk has no jump that depends on the data, and several walks overlap in the processor.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <type_traits>

namespace stator::kernels {

template <class T>
using OrderKey = std::conditional_t<std::is_same_v<T, float>, uint32_t, uint64_t>;

// Keys compare as their numbers do. Every NaN has the key 0, and no number has the key 1.
template <class T>
constexpr OrderKey<T> KeyOf(T number) {
  using Key = OrderKey<T>;
  constexpr Key kSign = ~(~Key{0} >> 1);
  const auto bits = std::bit_cast<Key>(number + T{0});  // Makes -0 into 0.
  const Key key = bits ^ ((bits & kSign) != 0 ? ~Key{0} : kSign);
  return number == number ? key : 0;  // NOLINT(misc-redundant-expression)
}

// A walk goes on to `children` if the key lies in [low, low + span], and else to the node after it.
// A leaf spans all keys and is its own child, which leaves `low` free for its result.
template <class T>
struct ForestNode {
  static constexpr OrderKey<T> kLeafSpan = ~OrderKey<T>{0};

  OrderKey<T> low;
  OrderKey<T> span;
  uint32_t key_offset;  // kForestWalks times the feature's position in Forest::features.
  uint32_t children;
};

struct ForestTree {
  static constexpr int32_t kManyTargets = -1;

  uint32_t root;
  // Leaves hold the bits of what they add to this target. With kManyTargets they hold the position
  // of a list in Forest::weights.
  int32_t target;
};

template <class T>
struct LeafWeight {
  T value;
  std::make_signed_t<OrderKey<T>> target;  // A negative one ends the list.
};

enum class Aggregate : uint8_t { kSum, kMin, kMax };

// Trusted: no cycles, and all positions in range. Only sums have trees with one target.
template <class T>
struct Forest {
  std::span<const ForestTree> trees;
  std::span<const int64_t> features;  // The columns that any branch reads.
  const ForestNode<T>* nodes;
  const LeafWeight<T>* weights;
  int64_t targets;
  Aggregate aggregate;
};

// Walks in flight: enough to hide the two dependent loads of a step, and they fit the registers.
inline constexpr int kForestWalks = 8;
// Rows that pass through one tree while it is in the L1 cache.
inline constexpr int64_t kForestBlockRows = 128;

// [count, columns] to [count, targets], for float or double. `keys` is scratch, with room for one
// key per feature, and at least one, for each of `count` rows rounded up to kForestWalks. A row's
// result does not depend on `count`.
template <class T>
void EvaluateForest(const Forest<T>& forest, const T* rows, int64_t count, int64_t columns,
                    OrderKey<T>* keys, T* scores);

}  // namespace stator::kernels
