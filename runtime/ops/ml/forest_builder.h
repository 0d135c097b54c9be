// From trees as a file describes them to the tables that kernels/cpu/forest.h walks.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/forest.h"
#include "runtime/core/tensor.h"

namespace stator::ops::ml {

// Nothing in it has been checked.
struct TreeDescription {
  // In the order of their numbers in TreeEnsemble.
  enum class Mode : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };

  struct Link {
    bool is_leaf;
    int64_t index;  // Into `leaves` or `branches`.
  };
  struct Branch {
    Mode mode;
    int64_t feature;
    double threshold;
    std::span<const double> members;
    bool missing_is_true;
    Link if_true;
    Link if_false;
  };
  struct Weight {
    int64_t target;
    double value;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Weight>> leaves;
  int64_t targets = 0;
  kernels::Aggregate aggregate = kernels::Aggregate::kSum;
};

// The bytes of a kernels::Forest's arrays. As constants they are stored and counted like weights.
struct ForestTables {
  Tensor trees;
  Tensor features;
  Tensor nodes;
  Tensor weights;
  int64_t columns;  // The fewest that a row may have.
};

// For rows of `dtype`, FP32 or FP64. Branches of one tree may share a child. Fails on a cycle, a
// branch in two trees, and any position out of range.
absl::StatusOr<ForestTables> BuildForest(const TreeDescription& description, DType dtype);

}  // namespace stator::ops::ml
