#include "runtime/exec/timing.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace stator {
namespace {

// What bind can know of a value, before any step has run. Each level includes those before it.
enum class Known : uint8_t { kNothing, kShape, kElements };

class Knowledge {
 public:
  explicit Knowledge(const Graph& graph) {
    for (const Port& input : graph.inputs()) known_[input.value] = Known::kShape;
    for (const Node& node : graph.nodes()) {
      const Known result = OfResult(node);
      for (const Value* output : node.outputs) known_[output] = result;
    }
  }

  Known Of(const Value* value) const {
    return value == nullptr || value->constant ? Known::kElements : known_.at(value);
  }

 private:
  Known OfResult(const Node& node) const {
    const OpTraits& traits = node.op->traits();
    if (traits.runs_subgraphs) return Known::kNothing;
    Known least = Known::kElements;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Known input = Of(node.inputs[i]);
      if (input < (traits.bind_reads.Has(i) ? Known::kElements : Known::kShape)) {
        return Known::kNothing;
      }
      least = std::min(least, input);
    }
    return traits.reads_shapes_only ? Known::kElements : least;
  }

  std::unordered_map<const Value*, Known> known_;
};

// Anything larger, such as a causal mask, is better off as a step whose memory can be reused.
bool IsSmall(const Value* value) {
  constexpr int64_t kMaxSmallElements = 64;
  return value->type.is_plain() && value->shape.IsValid() &&
         value->shape.elements() <= kMaxSmallElements;
}

}  // namespace

std::vector<ProgramNode::Timing> ChooseTimings(const Graph& graph) {
  using Timing = ProgramNode::Timing;
  const Knowledge knowledge(graph);
  std::unordered_map<const Value*, bool> needed_at_bind;
  std::vector<Timing> timings;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const OpTraits& traits = node.op->traits();
    const Known known = knowledge.Of(node.output());
    const bool wanted =
        traits.reads_shapes_only || std::ranges::all_of(node.outputs, IsSmall) ||
        std::ranges::any_of(node.outputs, [&](const Value* out) { return needed_at_bind[out]; });
    Timing timing = known == Known::kNothing ? Timing::kLate : Timing::kEarly;
    if (known == Known::kElements && wanted) timing = Timing::kAtBind;
    timings.push_back(timing);
    if (timing == Timing::kLate || traits.reads_shapes_only) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      needed_at_bind[node.inputs[i]] |= timing == Timing::kAtBind || traits.bind_reads.Has(i);
    }
  }
  std::ranges::reverse(timings);
  return timings;
}

}  // namespace stator
