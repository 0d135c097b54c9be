#include "runtime/ops/ml/forest_builder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <unordered_map>

namespace stator::ops::ml {
namespace {

using Branch = TreeDescription::Branch;
using Link = TreeDescription::Link;
using Mode = TreeDescription::Mode;
using kernels::ForestTree;
using kernels::KeyOf;

// Keeps every position, and every offset of a key, within 32 bits.
constexpr int64_t kMaxEntries = int64_t{1} << 28;

absl::Status CheckIndex(std::string_view what, int64_t index, int64_t count) {
  if (index >= 0 && index < count) return absl::OkStatus();
  return Invalid(what, " ", index, " is not from 0 to ", count - 1);
}

absl::Status CheckPositions(const TreeDescription& description) {
  const auto check_link = [&](Link link) {
    return link.is_leaf ? CheckIndex("leaf", link.index, std::ssize(description.leaves))
                        : CheckIndex("branch", link.index, std::ssize(description.branches));
  };
  if (description.targets < 1 || description.targets > kMaxEntries) {
    return Invalid("there cannot be ", description.targets, " targets");
  }
  if (description.roots.empty()) return Invalid("there are no trees");
  for (const Link root : description.roots) STATOR_RETURN_IF_ERROR(check_link(root));
  for (const Branch& branch : description.branches) {
    STATOR_RETURN_IF_ERROR(CheckIndex("feature", branch.feature, kMaxEntries));
    STATOR_RETURN_IF_ERROR(check_link(branch.if_true));
    STATOR_RETURN_IF_ERROR(check_link(branch.if_false));
  }
  for (const auto& leaf : description.leaves) {
    for (const TreeDescription::Weight& weight : leaf) {
      STATOR_RETURN_IF_ERROR(CheckIndex("target", weight.target, description.targets));
    }
  }
  return absl::OkStatus();
}

template <class Element>
Tensor BytesOf(const std::vector<Element>& elements) {
  return Tensor::Of(DType::kU8, {std::ssize(elements) * int64_t{sizeof(Element)}}, elements);
}

// Restates each branch as intervals of keys, then lays each tree out, depth first.
template <class T>
class ForestBuilder {
 public:
  explicit ForestBuilder(const TreeDescription& description)
      : description_(description), list_of_leaf_(description.leaves.size()) {}

  absl::StatusOr<ForestTables> Build() && {
    // A branch keeps its index, and a set's further tests come after them all.
    tests_.resize(description_.branches.size());
    for (size_t i = 0; i < description_.branches.size(); ++i) {
      const Test test = TestOf(description_.branches[i]);
      tests_[i] = test;
    }
    if (std::max(std::ssize(tests_), std::ssize(description_.roots)) > kMaxEntries) {
      return Invalid("the trees have too many branches");
    }
    for (const Link root : description_.roots) STATOR_RETURN_IF_ERROR(AddTree(root));
    const int64_t columns = features_.empty() ? 0 : std::ranges::max(features_) + 1;
    return ForestTables{BytesOf(trees_), BytesOf(features_), BytesOf(nodes_), BytesOf(weights_),
                        columns};
  }

 private:
  using Key = kernels::OrderKey<T>;
  using Node = kernels::ForestNode<T>;

  static constexpr Key kMissing = 0;
  static constexpr Key kNoNumber = 1;

  struct Test {
    int64_t feature;
    Key low;
    Key high;
    std::array<Link, 2> next;  // For keys inside and outside.
    uint32_t children = 0;     // Where `next` is laid out; 0 until then.
    bool is_open = false;      // On the path that is being laid out.
  };

  Test TestOf(const Branch& branch) {
    const double threshold = branch.threshold;
    if (branch.mode == Mode::kMember) return TestOfSet(branch, branch.members);
    if (branch.mode >= Mode::kEqual || std::isnan(threshold)) {
      return TestOfSet(branch, {&threshold, 1});
    }
    // The keys up to `high` go one way. Rounding the threshold to T must move no number across.
    const bool low_is_true = branch.mode <= Mode::kBelow;
    const bool holds_threshold = branch.mode == Mode::kAtMost || branch.mode == Mode::kAbove;
    const auto rounded = static_cast<T>(threshold);
    const bool holds_rounded = rounded < threshold || (rounded == threshold && holds_threshold);
    return {branch.feature, branch.missing_is_true == low_is_true ? kMissing : kNoNumber,
            KeyOf(rounded) - (holds_rounded ? 0 : 1), Next(branch, low_is_true)};
  }

  // NaN is unequal to everything, whatever the branch says of missing values.
  Test TestOfSet(const Branch& branch, std::span<const double> members) {
    const bool member_is_true = branch.mode != Mode::kUnequal;
    std::vector<Key> keys;
    if (member_is_true && branch.missing_is_true) keys.push_back(kMissing);
    for (const double member : members) {
      if (static_cast<T>(member) == member) keys.push_back(KeyOf(static_cast<T>(member)));
    }
    if (keys.empty()) keys.push_back(kNoNumber);
    std::ranges::sort(keys);
    return Search(branch.feature, keys, Next(branch, member_is_true));
  }

  Test Search(int64_t feature, std::span<const Key> keys, const std::array<Link, 2>& next) {
    if (keys.size() == 1) return {feature, keys.front(), keys.front(), next};
    const auto add = [&](std::span<const Key> part) {
      const Test test = Search(feature, part, next);
      tests_.push_back(test);
      return Link{false, std::ssize(tests_) - 1};
    };
    const std::span<const Key> lower = keys.first(keys.size() / 2);
    return {feature, lower.front(), lower.back(), {add(lower), add(keys.subspan(lower.size()))}};
  }

  static std::array<Link, 2> Next(const Branch& branch, bool inside_is_true) {
    return inside_is_true ? std::array{branch.if_true, branch.if_false}
                          : std::array{branch.if_false, branch.if_true};
  }

  // A test that is reached twice gets two nodes, which share one pair of children.
  absl::Status AddTree(Link root) {
    struct Task {
      Link link;
      uint32_t place;
      bool closes = false;
    };
    const auto first = static_cast<uint32_t>(nodes_.size());
    nodes_.emplace_back();
    std::vector<Task> leaves;
    for (std::vector<Task> tasks = {{root, first}}; !tasks.empty();) {
      const Task task = tasks.back();
      tasks.pop_back();
      if (task.link.is_leaf) {
        leaves.push_back(task);
        continue;
      }
      Test& test = tests_[task.link.index];
      if (task.closes) {
        test.is_open = false;
        continue;
      }
      if (test.is_open) return Invalid("tree ", trees_.size(), " has a cycle");
      if (test.children == 0) {
        test.children = static_cast<uint32_t>(nodes_.size());
        test.is_open = true;
        nodes_.resize(nodes_.size() + 2);
        tasks.push_back({task.link, task.place, true});
        tasks.push_back({test.next[1], test.children + 1});
        tasks.push_back({test.next[0], test.children});
      }
      if (test.children < first) return Invalid("tree ", trees_.size(), " runs into another");
      nodes_[task.place] = {test.low, test.high - test.low, KeyOffset(test.feature), test.children};
    }

    int32_t target = SoleTarget(leaves.front().link);
    for (const Task& leaf : leaves) {
      if (SoleTarget(leaf.link) != target) target = ForestTree::kManyTargets;
    }
    for (const Task& leaf : leaves) {
      const Key result = target == ForestTree::kManyTargets
                             ? ListOf(leaf.link)
                             : std::bit_cast<Key>(static_cast<T>(WeightsOf(leaf.link)[0].value));
      nodes_[leaf.place] = {result, Node::kLeafSpan, 0, leaf.place};
    }
    trees_.push_back({first, target});
    return absl::OkStatus();
  }

  uint32_t KeyOffset(int64_t feature) {
    const auto [entry, is_new] = position_of_feature_.try_emplace(feature, features_.size());
    if (is_new) features_.push_back(feature);
    return static_cast<uint32_t>(entry->second * kernels::kForestWalks);
  }

  const auto& WeightsOf(Link leaf) const { return description_.leaves[leaf.index]; }
  bool sums() const { return description_.aggregate == kernels::Aggregate::kSum; }

  int32_t SoleTarget(Link leaf) const {
    if (!sums() || WeightsOf(leaf).size() != 1) return ForestTree::kManyTargets;
    return static_cast<int32_t>(WeightsOf(leaf)[0].target);
  }

  // Most of a forest's leaves are of one class, and its other weights are 0.
  Key ListOf(Link leaf) {
    std::optional<Key>& list = list_of_leaf_[leaf.index];
    if (list) return *list;
    list = weights_.size();
    for (const auto [target, value] : WeightsOf(leaf)) {
      if (sums() && value == 0) continue;
      weights_.push_back({static_cast<T>(value), static_cast<int32_t>(target)});
    }
    weights_.push_back({0, -1});
    return *list;
  }

  const TreeDescription& description_;
  std::vector<Test> tests_;
  std::vector<std::optional<Key>> list_of_leaf_;
  std::unordered_map<int64_t, size_t> position_of_feature_;
  std::vector<ForestTree> trees_;
  std::vector<int64_t> features_;
  std::vector<Node> nodes_;
  std::vector<kernels::LeafWeight<T>> weights_;
};

}  // namespace

absl::StatusOr<ForestTables> BuildForest(const TreeDescription& description, DType dtype) {
  STATOR_RETURN_IF_ERROR(CheckPositions(description));
  return dtype == DType::kF64 ? ForestBuilder<double>(description).Build()
                              : ForestBuilder<float>(description).Build();
}

}  // namespace stator::ops::ml
