#include "runtime/passes/row_independence.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/passes/inference.h"
#include "runtime/passes/node_operands.h"

namespace stator {
namespace {

// Infers shapes again, this time with one symbol for the first axis of all inputs, and follows
// that axis through the graph.
class RowTracker {
 public:
  absl::Status Check(Graph& graph) {
    for (const Port& input : graph.inputs()) {
      Shape& shape = input.value->shape;
      if (shape.rank() < 1 || shape.dim(0).is_number()) {
        return Invalid("input ", Quoted(input.name), " has no dynamic first axis");
      }
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (!shape.dim(axis).is_number()) shape.Set(axis, axis == 0 ? batch_ : symbols_.Next());
      }
      batch_axis_[input.value] = 0;
    }
    for (const Node& node : graph.nodes()) {
      if (!Follow(node)) return Invalid("rows may interact at ", Describe(node));
    }
    for (const Port& output : graph.outputs()) {
      const auto axis = batch_axis_.find(output.value);
      if (axis == batch_axis_.end() || axis->second != 0 ||
          !output.value->shape.dim(0).Is(batch_)) {
        return Invalid("output ", Quoted(output.name), " does not have one row for each input row");
      }
    }
    return absl::OkStatus();
  }

 private:
  bool HoldsBatch(Dim dim) const { return !dim.is_number() && !dim.DividedBy(batch_).is_unknown(); }

  bool Follow(const Node& node) {
    const OpTraits& traits = node.op->traits();
    if (traits.runs_subgraphs || !InferShapes(node, symbols_).ok()) return false;
    InferContents(node);
    const auto any_input = [&](const auto& among) {
      return std::ranges::any_of(node.inputs,
                                 [&](const Value* input) { return among.contains(input); });
    };
    const bool reads_size = any_input(from_batch_size_);
    if (traits.reads_shapes_only || (reads_size && !any_input(batch_axis_))) {
      return FollowSizes(node);
    }
    if (!any_input(batch_axis_)) return true;
    // The batch size may shape a value, but must not become part of it.
    if (reads_size && !traits.is_view && !traits.replicates) return false;
    return FollowRows(node);
  }

  bool FollowSizes(const Node& node) {
    const Value* output = node.output();
    if (node.outputs.size() > 1) return false;
    if (!output->shape.IsValid()) return node.op->traits().replicates && FollowReplicas(node);
    const auto is_free = [&](Dim element) { return !element.is_unknown() && !HoldsBatch(element); };
    if (!output->contents || !std::ranges::all_of(output->contents->as<int64_t>(), is_free)) {
      from_batch_size_.insert(output);
    }
    return true;
  }

  // A value that is the same for every request, repeated for each row.
  bool FollowReplicas(const Node& node) {
    if (from_batch_size_.contains(node.input(0))) return false;
    const std::span<const int64_t> dims = node.output()->shape.dims();
    const auto axis = std::ranges::find_if(dims, [&](Dim dim) { return HoldsBatch(dim); });
    return axis != dims.end() && Mark(node, static_cast<int>(axis - dims.begin()));
  }

  bool FollowRows(const Node& node) {
    if (!node.output()->shape.has_rank()) return false;
    NodeOperands operands(node);
    std::optional<int> result;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const auto axis = batch_axis_.find(node.inputs[i]);
      if (axis == batch_axis_.end()) continue;
      const std::optional<int> mapped = node.op->BatchAxis(operands.context(), i, axis->second);
      if (!mapped || (result && result != mapped)) return false;
      result = mapped;
    }
    return result && Mark(node, *result);
  }

  // Fails unless the batch is along `batch_axis` and surely nowhere else.
  bool Mark(const Node& node, int batch_axis) {
    // A size that analysis lost track of may be the batch's, under another symbol.
    const auto is_known = [](Dim element) { return !element.is_unknown(); };
    for (const Value* input : node.inputs) {
      if (!from_batch_size_.contains(input)) continue;
      if (!input->contents || !std::ranges::all_of(input->contents->as<int64_t>(), is_known))
        return false;
    }
    for (const Value* output : node.outputs) {
      for (int axis = 0; axis < output->shape.rank(); ++axis) {
        if (HoldsBatch(output->shape.dim(axis)) != (axis == batch_axis)) return false;
      }
      batch_axis_[output] = batch_axis;
    }
    return true;
  }

  SymbolSource symbols_;
  Dim batch_ = symbols_.Next();
  // Values that hold rows, and the axis whose outermost factor is the batch.
  std::unordered_map<const Value*, int> batch_axis_;
  // Values whose elements may depend on how many rows there are.
  std::unordered_set<const Value*> from_batch_size_;
};

}  // namespace

absl::Status CheckRowIndependence(Graph& graph) { return RowTracker().Check(graph); }

}  // namespace stator
