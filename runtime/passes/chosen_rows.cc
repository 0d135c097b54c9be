#include "runtime/passes/chosen_rows.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "runtime/graph/builder.h"
#include "runtime/ops/linear/epilogue.h"
#include "runtime/passes/pattern.h"

namespace stator {
namespace {

using rules::Any;
using rules::From;

// One row of each sequence in `source`. Rows lie along the last axis.
struct Choice {
  const Node& gather;
  Value* source;
  int axis;      // Of the tokens.
  bool is_flat;  // The Gather counts through all sequences, laid end to end.
};

std::optional<Choice> FindChoice(const Node& node) {
  if (node.type != "Gather") return std::nullopt;
  Value* data = node.input(0);
  Value* index = node.input(1);
  const int rank = data->shape.rank();
  const auto axis =
      static_cast<int>(ResolveAxis(node.Get<int64_t>("axis", 0), rank).value_or(rank));
  if (axis >= rank - 1 || !index->shape.has_rank() || index->shape.rank() > 1) return std::nullopt;
  if (index->shape.Count().Is(1)) return Choice{node, data, axis, false};

  // How x[arange(batch), position] is exported.
  const Node* view = data->producer;
  if (rank != 2 || view == nullptr || (view->type != "Flatten" && view->type != "Reshape")) {
    return std::nullopt;
  }
  const Shape& shape = view->input(0)->shape;
  if (shape.rank() != 3 || !shape.dim(2).Is(data->shape.dim(1))) return std::nullopt;
  const auto is_length = [&](const Value* x) { return x->KnownInteger().Is(shape.dim(1)); };
  Value* position = nullptr;
  if (!data->has_one_use() ||
      !From("Add", {From("Mul", {From("Range"), is_length}), Any(position)})(index)) {
    return std::nullopt;
  }
  return Choice{node, view->input(0), 1, true};
}

bool IsProduct(const Node* node) {
  return node->type == "stator.MatMul" || node->type == "stator.BlockMatMul";
}

// The inputs that have rows, if each row of the result follows from the same row of those.
std::vector<int> RowInputs(const Node& node) {
  const int rank = node.output()->shape.rank();
  const auto is_weights = [&](const Value* x) { return x == nullptr || x->constant != nullptr; };
  std::vector<int> places;
  if (IsProduct(&node)) {
    if (node.type == "stator.MatMul" && node.input(ops::kWeightsInput)->shape.rank() != 2)
      return {};
    places = {0};
    if (node.input(ops::kResidualInput) != nullptr) places.push_back(ops::kResidualInput);
  } else if (node.type == "stator.LayerNorm") {
    if (ResolveAxis(node.Get<int64_t>("axis", -1), rank).value_or(rank) != rank - 1) return {};
    places = {0};
  } else if (node.op->traits().is_elementwise) {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Value* input = node.inputs[i];
      if (input != nullptr && input->shape.rank() > 1) places.push_back(i);
    }
  }
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const bool has_rows = std::ranges::count(places, i) > 0;
    if (has_rows ? node.inputs[i]->shape.rank() != rank : !is_weights(node.inputs[i])) return {};
  }
  return places;
}

class RowChooser {
 public:
  RowChooser(Graph& graph, Analyzer& analyzer, const Choice& choice)
      : graph_(graph), analyzer_(analyzer), choice_(choice) {}

  void Rewrite(Graph::Position gather) {
    FindNodes(gather);
    if (std::ranges::none_of(nodes_, IsProduct) || !std::ranges::all_of(nodes_, [&](Node* node) {
          return !IsMeasured(*node->output()) || EarlierOfSameShape(node->output()) != nullptr;
        })) {
      return;
    }
    const auto analyze = [&](Graph::Position added) { analyzer_.AnalyzeNode(graph_, added); };
    Builder builder(graph_, gather, analyze);
    for (Node* node : std::views::reverse(nodes_)) Copy(*node, builder);
    Term result = builder.Of(chosen_.at(choice_.source));
    if (gather->input(1)->shape.rank() == 0) result = result.Squeeze({choice_.axis});
    Replace(gather->output(), result);

    for (auto node = graph_.nodes().begin(); node != graph_.nodes().end(); ++node) {
      if (node->erased || node->type != "Shape" || !Has(node->input(0)->producer)) continue;
      Builder here(graph_, node, analyze);
      Replace(node->output(),
              here.Emit("Shape", {EarlierOfSameShape(node->input(0))}, node->attributes));
    }
  }

 private:
  bool Has(const Node* node) const { return members_.contains(node); }

  static bool IsMeasured(const Value& value) {
    return std::ranges::any_of(value.users, [](const Node* user) { return user->type == "Shape"; });
  }

  // Whether the index means the same row in both. The first and the last do even if `operand` is
  // broadcast.
  bool HasRowsOf(const Shape& result, const Shape& operand) const {
    if (choice_.is_flat) return operand.Slice(0, 2).Is(result.Slice(0, 2));
    const Dim index = choice_.gather.input(1)->KnownInteger();
    return index.Is(0) || index.Is(-1) || operand.dim(choice_.axis).Is(result.dim(choice_.axis));
  }

  // Those of whose results nothing but the chosen rows is read, last first.
  void FindNodes(Graph::Position gather) {
    const Node* reader = choice_.is_flat ? gather->input(0)->producer : &*gather;
    const auto reads_chosen_rows = [&](const Node* user) {
      return user == reader || Has(user) || (user != nullptr && user->type == "Shape");
    };
    std::set<const Node*> candidates = {choice_.source->producer};
    candidates.erase(nullptr);
    for (auto node = gather; node != graph_.nodes().begin() && !candidates.empty();) {
      if (candidates.erase(&*--node) == 0 || node->outputs.size() != 1) continue;
      const std::vector<int> places = RowInputs(*node);
      const auto suits = [&](int i) {
        return HasRowsOf(node->output()->shape, node->input(i)->shape);
      };
      if (places.empty() || !std::ranges::all_of(places, suits) ||
          !std::ranges::all_of(node->output()->users, reads_chosen_rows)) {
        continue;
      }
      nodes_.push_back(&*node);
      members_.insert(&*node);
      for (const int i : places) candidates.insert(node->input(i)->producer);
      candidates.erase(nullptr);
    }
  }

  // One that is still computed whole, or null.
  Value* EarlierOfSameShape(Value* value) const {
    const Shape& shape = value->shape;
    while (value != nullptr && Has(value->producer)) {
      const std::vector<Value*>& inputs = value->producer->inputs;
      const auto same = std::ranges::find_if(
          inputs, [&](const Value* input) { return input != nullptr && input->shape.Is(shape); });
      value = same != inputs.end() ? *same : nullptr;
    }
    return value;
  }

  // A single row keeps its axis until the end, so that ranks stay as the nodes know them.
  Value* Chosen(Value* value, Builder& builder) {
    Value*& chosen = chosen_[value];
    if (chosen != nullptr) return chosen;
    Term index = builder.Of(choice_.gather.input(1));
    if (index.rank() == 0) index = index.Unsqueeze({0});
    if (choice_.is_flat) value = builder.Emit("Flatten", {value}, {{"axis", int64_t{2}}});
    Attributes attributes = choice_.gather.attributes;
    attributes["axis"] = int64_t{choice_.is_flat ? 0 : choice_.axis};
    return chosen = builder.Reissue(choice_.gather, {value, index}, std::move(attributes));
  }

  void Copy(const Node& node, Builder& builder) {
    std::vector<Value*> inputs = node.inputs;
    for (const int i : RowInputs(node)) inputs[i] = Chosen(inputs[i], builder);
    Attributes attributes = node.attributes;
    if (node.type == "stator.LayerNorm") attributes["axis"] = int64_t{-1};
    chosen_[node.output()] = builder.Reissue(node, std::move(inputs), std::move(attributes));
  }

  void Replace(Value* original, Value* replacement) {
    // Later nodes know the dimensions by the original's symbols.
    if (replacement->producer != nullptr) replacement->shape = original->shape;
    graph_.Replace(original, replacement);
    Graph::EraseIfUnused(original);
  }

  Graph& graph_;
  Analyzer& analyzer_;
  const Choice& choice_;
  std::vector<Node*> nodes_;
  std::set<const Node*> members_;
  std::map<const Value*, Value*> chosen_;
};

}  // namespace

void ChooseRowsEarly(Graph& graph, Analyzer& analyzer) {
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    if (node->erased) continue;
    if (const auto choice = FindChoice(*node)) RowChooser(graph, analyzer, *choice).Rewrite(node);
  }
  graph.Sweep();
}

}  // namespace stator
