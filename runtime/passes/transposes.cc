#include <numeric>

#include "runtime/passes/pattern.h"
#include "runtime/passes/rules.h"

namespace stator::rules {
namespace {

Ints SwapLastTwo(int rank) {
  Ints permutation = IdentityPermutation(rank);
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

bool SwapsLastTwo(const Value* value) {
  return value->shape.rank() >= 2 && PermutationOf(value) == SwapLastTwo(value->shape.rank());
}

}  // namespace

Ints IdentityPermutation(int rank) {
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

Ints Compose(const Ints& first, const Ints& second) {
  Ints permutation;
  for (const int64_t axis : second) permutation.push_back(first[axis]);
  return permutation;
}

Ints PermutationOf(const Value* value) {
  const Node* transpose = Producer(value, "Transpose");
  if (transpose == nullptr || !value->shape.has_rank() ||
      transpose->input(0)->shape.rank() != value->shape.rank()) {
    return {};
  }
  Ints permutation = transpose->Get("perm", Ints());
  if (permutation.empty()) {
    permutation = IdentityPermutation(value->shape.rank());
    std::ranges::reverse(permutation);
  }
  return permutation;
}

Value* MergeTransposes(Node& node, Builder& builder) {
  Ints permutation = PermutationOf(node.output());
  if (permutation.empty()) return nullptr;
  Value* input = node.input(0);
  if (const Ints earlier = PermutationOf(input); !earlier.empty()) {
    permutation = Compose(earlier, permutation);
    input = input->producer->input(0);
  }
  if (std::ranges::is_sorted(permutation)) return input;
  if (input == node.input(0)) return nullptr;
  return builder.Transpose(input, permutation);
}

// Merging the batch axes, swapping the last two and parting the batch axes again is one transpose.
Value* FindTransposeInReshapes(Node& node, Builder& builder) {
  if (node.type != "Reshape") return nullptr;
  Value* x = nullptr;
  Value* merged = nullptr;
  if (!From("Transpose", {As(merged, From("Reshape", {Any(x)}))})(node.input(0)) ||
      !SwapsLastTwo(node.input(0)) || x->shape.rank() < 2) {
    return nullptr;
  }
  Shape swapped = x->shape;
  swapped.Set(-2, x->shape.dim(-1));
  swapped.Set(-1, x->shape.dim(-2));
  if (!merged->shape.dim(-1).Is(x->shape.dim(-1)) || !merged->shape.dim(-2).Is(x->shape.dim(-2)) ||
      !node.output()->shape.Is(swapped)) {
    return nullptr;
  }
  return builder.Transpose(x, SwapLastTwo(swapped.rank()));
}

// Asking for a shape must not be what keeps a transpose alive.
Value* ReadShapeBeforeTranspose(Node& node, Builder& builder) {
  if (node.type != "Shape") return nullptr;
  const Ints permutation = PermutationOf(node.input(0));
  if (permutation.empty()) return nullptr;
  Value* axes = builder.Emit(
      "Slice", {builder.IntList(permutation), builder.IntList({node.Get<int64_t>("start", 0)}),
                builder.IntList({node.Get<int64_t>("end", kMaxRank)})});
  return builder.Emit("Gather", {builder.Emit("Shape", {node.input(0)->producer->input(0)}), axes});
}

// Packing reads the right-hand side in either order.
Value* FuseTransposeIntoMatMul(Node& node, Builder& builder) {
  if (node.type != "stator.MatMul" || !SwapsLastTwo(node.input(1))) return nullptr;
  std::vector<Value*> inputs = node.inputs;
  inputs[1] = inputs[1]->producer->input(0);
  Attributes attributes = node.attributes;
  attributes["transpose_b"] = int64_t{node.Get<int64_t>("transpose_b", 0) == 0};
  return builder.Reissue(node, std::move(inputs), std::move(attributes));
}

// Moving only axes of size 1 moves no element.
Value* TransposeAsView(Node& node, Builder& builder) {
  const Ints permutation = PermutationOf(node.output());
  Ints others;
  Ints ones_before;
  Ints ones_after;
  for (int axis = 0; axis < std::ssize(permutation); ++axis) {
    if (node.input(0)->shape.dim(static_cast<int>(permutation[axis])).Is(1)) {
      ones_before.push_back(permutation[axis]);
      ones_after.push_back(axis);
    } else {
      others.push_back(permutation[axis]);
    }
  }
  if (ones_before.empty() || !std::ranges::is_sorted(others)) return nullptr;
  Value* squeezed = builder.Emit("Squeeze", {node.input(0), builder.IntList(ones_before)});
  return builder.Emit("Unsqueeze", {squeezed, builder.IntList(ones_after)});
}

}  // namespace stator::rules
