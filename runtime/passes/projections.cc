#include "kernels/cuda/attention.h"
#include "runtime/op/op.h"
#include "runtime/ops/linear/epilogue.h"
#include "runtime/passes/pattern.h"
#include "runtime/passes/rules.h"

namespace stator::rules {
namespace {

// The one node that reads the elements of `value`, or null.
const Node* SoleReader(const Value& value) {
  const Node* reader = nullptr;
  for (const Node* user : value.users) {
    if (user != nullptr && user->op->traits().reads_shapes_only) continue;
    if (user == nullptr || reader != nullptr) return nullptr;
    reader = user;
  }
  return reader;
}

// The product with constant weights, and at most a bias, whose columns `heads` cuts into heads.
const Node* ProjectionOf(const Value* heads) {
  const Node* reshape = Producer(heads, "Reshape");
  const Node* product = reshape != nullptr ? Producer(reshape->input(0), "stator.MatMul") : nullptr;
  if (product == nullptr || SoleReader(*heads) == nullptr ||
      SoleReader(*product->output()) == nullptr) {
    return nullptr;
  }
  const Value& weights = *product->input(ops::kWeightsInput);
  const Value* bias = product->input(ops::kBiasInput);
  const int rank = product->output()->shape.rank();
  const bool suits = weights.constant && weights.has_one_use() && weights.shape.rank() == 2 &&
                     (bias == nullptr || bias->constant) &&
                     product->input(ops::kResidualInput) == nullptr &&
                     !product->attributes.contains(ops::kClampLow) &&
                     !product->attributes.contains(ops::kActivation) && rank >= 1 &&
                     heads->shape.rank() == rank + 1 && weights.shape.elements() > 0;
  return suits ? product : nullptr;
}

// Of two reshapes. Each -1 has a symbol of its own, so their results' shapes may not tell.
bool CutAlike(const Value& a, const Value& b) {
  const auto sizes_of = [](const Value& heads) {
    const Value& sizes = *heads.producer->input(1);
    const SharedTensor& known = sizes.constant ? sizes.constant : sizes.contents;
    return known ? known->as<int64_t>() : std::span<const int64_t>();
  };
  return a.shape.Is(b.shape) || a.producer->input(1) == b.producer->input(1) ||
         (!sizes_of(a).empty() &&
          std::ranges::equal(sizes_of(a), sizes_of(b), [](Dim x, Dim y) { return x.Is(y); }));
}

// Whether the heads of a row have `columns` in all. Exporters often leave their number as -1. It
// then follows from the product that takes them, side by side again.
bool HeadsSpan(const Node& attention, int64_t columns) {
  const Shape& cut = attention.input(0)->shape;
  if (cut.dim(-2).is_number()) return (cut.dim(-2) * cut.dim(-1)).Is(columns);
  const Node* merge = SoleReader(*attention.output());
  if (merge == nullptr || merge->type != "Reshape") return false;
  const Shape& merged = merge->output()->shape;
  const Node* next = SoleReader(*merge->output());
  if (next == nullptr || next->type != "stator.MatMul" || merged.rank() != cut.rank() - 1) {
    return false;
  }
  const Value& weights = *next->input(ops::kWeightsInput);
  return weights.constant && weights.shape.Is({columns, columns}) &&
         merged.Slice(0, merged.rank() - 1).Is(cut.Slice(0, cut.rank() - 2));
}

// What `part` is slice number `index` of, along a first axis of three. Null if it is none.
Value* StackOf(const Value* part, int index) {
  Value* stack = nullptr;
  const Node* cut = Producer(part, "Gather");
  if (cut != nullptr) {
    if (cut->input(1)->KnownInteger().Is(index)) stack = cut->input(0);
  } else if (const Node* squeeze = Producer(part, "Squeeze");
             squeeze != nullptr && squeeze->input(1) != nullptr &&
             squeeze->input(1)->KnownInteger().Is(0)) {
    cut = Producer(squeeze->input(0), "Split");
    if (cut != nullptr && cut->outputs.size() == 3 && cut->outputs[index] == squeeze->input(0) &&
        std::ranges::all_of(cut->outputs, [](const Value* x) {
          return x->shape.rank() > 0 && x->shape.dim(0).Is(1);
        })) {
      stack = cut->input(0);
    }
  }
  const bool suits = stack != nullptr && cut->Get<int64_t>("axis", 0) == 0 &&
                     stack->shape.rank() == part->shape.rank() + 1 && stack->shape.dim(0).Is(3);
  return suits ? stack : nullptr;
}

Value* WithJoinedOperands(const Node& attention, Value* joined, Attributes attributes,
                          Builder& builder) {
  std::vector<Value*> inputs = attention.inputs;
  std::fill_n(inputs.begin(), 3, joined);
  attributes["joined"] = int64_t{1};
  return builder.Reissue(attention, std::move(inputs), std::move(attributes));
}

}  // namespace

bool HasShallowHeads(const Node& attention) {
  return std::ranges::all_of(std::array{attention.input(0), attention.output()},
                             [](const Value* x) {
                               return x->shape.rank() > 0 && x->shape.dim(-1).is_number() &&
                                      x->shape[-1] <= kernels::gpu::kMaxAttentionDepth;
                             });
}

// The three products of self-attention read the same rows, so they become one of thrice the width.
Value* JoinProjections(Node& node, Builder& builder) {
  if (node.type != "stator.Attention" || !HasShallowHeads(node)) return nullptr;
  const Node* first = ProjectionOf(node.input(0));
  if (first == nullptr) return nullptr;
  const Dim depth = node.input(0)->shape.dim(-1);
  const int64_t columns = first->output()->shape[-1];
  const Dim heads = Dim(columns).DividedBy(depth);
  if (!heads.is_number() || !HeadsSpan(node, columns)) return nullptr;
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  for (const int i : {0, 1, 2}) {
    const Node* product = ProjectionOf(node.input(i));
    if (product == nullptr || product->input(0) != first->input(0) ||
        product->attributes != first->attributes || !product->output()->shape.dim(-1).Is(columns) ||
        !CutAlike(*node.input(i), *node.input(0))) {
      return nullptr;
    }
    weights.push_back(product->input(ops::kWeightsInput));
    biases.push_back(product->input(ops::kBiasInput));
  }

  const int64_t column_axis = first->Get<int64_t>("transpose_b", 0) != 0 ? 0 : 1;
  std::vector<Value*> operands = {first->input(0),
                                  builder.Emit("Concat", weights, {{"axis", column_axis}})};
  if (std::ranges::count(biases, nullptr) < std::ssize(biases)) {
    for (Value*& bias : biases) {
      bias = bias != nullptr ? builder.Of(bias).Reshape({columns})
                             : builder.Scalar(0).Expand({columns});
    }
    operands.push_back(builder.Emit("Concat", biases, {{"axis", int64_t{0}}}));
  }
  const Term product = builder.Reissue(*first, std::move(operands), first->attributes);
  const Node& cut = *node.input(0)->producer;
  const Term rows = builder.Of(cut.input(1)).Slice(0, 0, -2);
  Value* joined = builder.Reissue(
      cut, {product, builder.List({rows, 3 * heads.bits(), depth.bits()})}, cut.attributes);
  return WithJoinedOperands(node, joined, node.attributes, builder);
}

// A model with one such product cuts it into [..., 3, heads, depth], moves the 3 to the front and
// takes the three apart. Attention reads them where they lie.
Value* ReadProjectionsInPlace(Node& node, Builder& builder) {
  if (node.type != "stator.Attention" || !HasShallowHeads(node)) return nullptr;
  Value* stack = StackOf(node.input(0), 0);
  if (stack == nullptr || StackOf(node.input(1), 1) != stack ||
      StackOf(node.input(2), 2) != stack) {
    return nullptr;
  }
  const Ints moved = PermutationOf(stack);
  const int64_t last = std::ssize(moved) - 1;
  if (moved.empty() || moved.front() != last - 2 || moved.back() != last) return nullptr;
  const Term cut = builder.Of(stack->producer->input(0));
  if (!cut->shape.dim(-2).is_number()) return nullptr;
  Ints order;  // From the axes of the joined tensor to those of a part.
  for (const int64_t axis : std::span(moved).subspan(1)) {
    order.push_back(axis > moved.front() ? axis - 1 : axis);
  }
  Attributes attributes = node.attributes;
  for (const char* name : {"query_perm", "key_perm", "value_perm"}) {
    attributes[name] = Compose(order, node.Get(name, Ints()));
  }
  Value* joined = cut.Reshape({cut.Sizes(0, -3), 3 * cut->shape[-2], cut->shape[-1]});
  return WithJoinedOperands(node, joined, std::move(attributes), builder);
}

}  // namespace stator::rules
