#include "kernels/cpu/forest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace stator::kernels {
namespace {

template <class T>
using Walks = std::array<const ForestNode<T>*, kForestWalks>;

// Takes all walks to their leaves: each for its own row if `kRowStep` is 1, all for one if it is 0.
template <int kRowStep, class T>
[[gnu::always_inline]] inline void Descend(const ForestNode<T>* nodes, const OrderKey<T>* keys,
                                           Walks<T>& walks) {
  OrderKey<T> common_span = 0;
  while (common_span != ForestNode<T>::kLeafSpan) {
    common_span = ForestNode<T>::kLeafSpan;
#pragma GCC unroll 8
    for (int i = 0; i < kForestWalks; ++i) {
      const ForestNode<T>& node = *walks[i];
      const OrderKey<T> key = (keys + i * kRowStep)[node.key_offset];
      walks[i] = nodes + (node.children + (node.span < key - node.low ? 1 : 0));
      common_span &= walks[i]->span;
    }
  }
}

template <class T>
[[gnu::always_inline]] inline void AddLeaf(const Forest<T>& forest, ForestTree tree,
                                           const ForestNode<T>& leaf, T* scores) {
  if (tree.target != ForestTree::kManyTargets) {
    scores[tree.target] += std::bit_cast<T>(leaf.low);
    return;
  }
  for (const LeafWeight<T>* weight = forest.weights + leaf.low; weight->target >= 0; ++weight) {
    T& score = scores[weight->target];
    if (forest.aggregate == Aggregate::kSum) {
      score += weight->value;
    } else {
      score = forest.aggregate == Aggregate::kMin ? std::fmin(score, weight->value)
                                                  : std::fmax(score, weight->value);
    }
  }
}

// Many rows through one tree at a time.
template <class T>
void EvaluateGroups(const Forest<T>& forest, const OrderKey<T>* keys, int64_t groups, T* scores) {
  const int64_t group_keys = std::ssize(forest.features) * kForestWalks;
  for (const ForestTree tree : forest.trees) {
    for (int64_t group = 0; group < groups; ++group) {
      Walks<T> walks;
      walks.fill(forest.nodes + tree.root);
      Descend<1>(forest.nodes, keys + group * group_keys, walks);
#pragma GCC unroll 8
      for (int i = 0; i < kForestWalks; ++i) {
        AddLeaf(forest, tree, *walks[i], scores + (group * kForestWalks + i) * forest.targets);
      }
    }
  }
}

// One row through many trees at a time.
template <class T>
void EvaluateRow(const Forest<T>& forest, const OrderKey<T>* keys, T* scores) {
  const int64_t trees = std::ssize(forest.trees);
  for (int64_t first = 0; first < trees; first += kForestWalks) {
    Walks<T> walks;
#pragma GCC unroll 8
    for (int i = 0; i < kForestWalks; ++i) {
      walks[i] = forest.nodes + forest.trees[std::min(first + i, trees - 1)].root;
    }
    Descend<0>(forest.nodes, keys, walks);
#pragma GCC unroll 8
    for (int i = 0; i < kForestWalks; ++i) {
      if (first + i < trees) AddLeaf(forest, forest.trees[first + i], *walks[i], scores);
    }
  }
}

}  // namespace

template <class T>
void EvaluateForest(const Forest<T>& forest, const T* rows, int64_t count, int64_t columns,
                    OrderKey<T>* keys, T* scores) {
  // As [groups, features, kForestWalks], so that a walk's row is a fixed displacement.
  const auto keys_of = [&](int64_t row) {
    const int64_t place = row % kForestWalks;
    return keys + (row - place) * std::ssize(forest.features) + place;
  };
  for (int64_t row = 0; row < count; ++row) {
    OrderKey<T>* row_keys = keys_of(row);
    for (size_t i = 0; i < forest.features.size(); ++i) {
      row_keys[i * kForestWalks] = KeyOf(rows[row * columns + forest.features[i]]);
    }
  }

  // For an extreme, NaN stands for a target that no leaf has reached, and ends up as 0.
  const bool sums = forest.aggregate == Aggregate::kSum;
  const std::span<T> results(scores, count * forest.targets);
  std::ranges::fill(results, sums ? 0 : std::numeric_limits<T>::quiet_NaN());
  const int64_t groups = count / kForestWalks;
  if (groups > 0) EvaluateGroups(forest, keys, groups, scores);
  for (int64_t row = groups * kForestWalks; row < count; ++row) {
    EvaluateRow(forest, keys_of(row), scores + row * forest.targets);
  }
  if (!sums) std::ranges::replace_if(results, [](T score) { return std::isnan(score); }, T{0});
}

template void EvaluateForest(const Forest<float>&, const float*, int64_t, int64_t, uint32_t*,
                             float*);
template void EvaluateForest(const Forest<double>&, const double*, int64_t, int64_t, uint64_t*,
                             double*);

}  // namespace stator::kernels
