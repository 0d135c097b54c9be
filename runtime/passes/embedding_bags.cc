// The loops that PyTorch's two exporters write for an EmbeddingBag. The fused step follows PyTorch
// where they stray from it: an empty bag gives zeros, and offsets out of order are an error.
#include <algorithm>
#include <limits>

#include "runtime/passes/pattern.h"
#include "runtime/passes/rules.h"

namespace stator::rules {
namespace {

// A subgraph, and the node that runs it.
class Scope {
 public:
  Scope(const Node& node, std::string_view attribute)
      : node_(node), graph_(**node.Find<std::shared_ptr<Graph>>(attribute)) {}

  Value* parameter(size_t i) const { return graph_.inputs()[i].value; }
  Value* result(size_t i) const { return graph_.outputs()[i].value; }

  // A constant, or a value from outside, that matches there.
  Pattern Outer(Pattern pattern) const {
    return [this, pattern = std::move(pattern)](Value* value) {
      if (value == nullptr || value->constant) return value != nullptr && pattern(value);
      const auto port = std::ranges::find(graph_.inputs(), value, &Port::value);
      const int64_t i = port - graph_.inputs().begin();
      return port != graph_.inputs().end() && i >= node_.Get<int64_t>(kVaryingInputs, 0) &&
             pattern(node_.inputs[i]);
    };
  }

 private:
  const Node& node_;
  const Graph& graph_;
};

Pattern Is(const Value* expected) {
  return [expected](Value* value) { return value == expected; };
}

Pattern Integer(Dim expected) {
  return
      [expected](Value* value) { return value != nullptr && value->KnownInteger().Is(expected); };
}

template <class T>
Pattern AllEqual(DType dtype, T expected) {
  return [=](Value* value) {
    return value != nullptr && value->constant && value->type.dtype == dtype &&
           std::ranges::count(value->constant->as<T>(), expected) == value->shape.elements();
  };
}

Pattern True() { return AllEqual<uint8_t>(DType::kBool, 1); }

Pattern AlongRows(std::string_view type, std::vector<Pattern> inputs) {
  return [matches = From(type, std::move(inputs))](Value* value) {
    return matches(value) && value->producer->Get<int64_t>("axis", 0) == 0;
  };
}

Pattern RowsOf(Pattern table, Pattern indices) {
  return AlongRows("Gather", {std::move(table), std::move(indices)});
}

Pattern RowRange(Pattern tensor, Pattern start, Pattern end) {
  return [matches = From("Slice", {std::move(tensor), std::move(start), std::move(end),
                                   Integer(0)})](Value* value) {
    return matches(value) && (!value->producer->input(4) || Integer(1)(value->producer->input(4)));
  };
}

struct Bags {
  // Pools over the first axis, and notes how.
  Pattern Pooled(Pattern rows, bool keeps_dims) {
    return [this, keeps_dims, rows = std::move(rows)](Value* value) {
      for (const auto& [type, name] :
           {std::pair("ReduceSum", "sum"), std::pair("ReduceMean", "mean"),
            std::pair("ReduceMax", "max")}) {
        if (!From(type, {rows, Integer(0)})(value)) continue;
        attributes["mode"] = name;
        return value->producer->Get<int64_t>("keepdims", 1) == keeps_dims;
      }
      return false;
    };
  }

  Value* Emit(Builder& builder) const {
    if (table->type.dtype != DType::kF32 || table->shape.rank() != 2 || ids->shape.rank() != 1 ||
        bounds->shape.rank() != 1) {
      return nullptr;
    }
    // A constant may belong to a subgraph.
    const auto own = [&](Value* value) {
      return value != nullptr && value->constant ? builder.Constant(value->constant)
                                                 : builder.Of(value);
    };
    Value* starts = nullptr;
    Value* ends = nullptr;
    if (!AlongRows("Concat", {Any(starts), Integer(ids->shape.dim(0))})(bounds) ||
        bounds->producer->inputs.size() != 2 || !IsCountOf(*starts)) {
      const Term size = own(count).Reshape({1});
      starts = own(bounds).Slice(0, 0, size);
      ends = own(bounds).Slice(0, 1, size + 1);
    }
    return builder.Emit("stator.EmbeddingBag", {own(table), own(ids), starts, ends, own(weights)},
                        attributes);
  }

  bool IsCountOf(const Value& starts) const {
    return counts_all || count->KnownInteger().Is(starts.shape.dim(0));
  }

  Value* table = nullptr;
  Value* ids = nullptr;
  Value* bounds = nullptr;  // Bag i spans bounds[i] to bounds[i + 1].
  Value* count = nullptr;
  bool counts_all = false;  // There is one bag less than there are bounds.
  Value* weights = nullptr;
  Attributes attributes;
};

// Matches a Loop that carries two values: `counter`, which runs up from `first` to below `limit`,
// and the one that gives `result`.
class CountingLoop : public Scope {
 public:
  static std::optional<CountingLoop> Match(const Value* result, const Pattern& first,
                                           Value*& limit) {
    const Node* loop = Producer(result, "Loop");
    if (loop == nullptr || loop->outputs.size() != 2 ||
        loop->Get<int64_t>(kVaryingInputs, 0) != 4) {
      return std::nullopt;
    }
    const CountingLoop match(*loop, result == loop->outputs[0] ? 0 : 1);
    Value* next = match.result(2 - match.carried_);
    Value* start = loop->inputs[3 - match.carried_];
    const bool counts = Integer(std::numeric_limits<int64_t>::max())(loop->inputs[0]) &&
                        first(start) && From("Add", {Is(match.counter()), Integer(1)})(next) &&
                        From("Less", {Is(next), match.Outer(Any(limit))})(match.result(0)) &&
                        Either({True(), From("Less", {first, Same(limit)})})(loop->inputs[1]);
    return counts ? std::optional(match) : std::nullopt;
  }

  Value* counter() const { return parameter(3 - carried_); }
  Value* initial() const { return initial_; }
  Value* current() const { return parameter(2 + carried_); }
  Value* next() const { return result(1 + carried_); }

 private:
  CountingLoop(const Node& loop, size_t carried)
      : Scope(loop, "body"), carried_(carried), initial_(loop.inputs[2 + carried]) {}

  size_t carried_;
  Value* initial_;
};

// The inner loop, which lists the positions of a bag's ids, padding aside.
bool ListsPositions(Value* positions, const CountingLoop& outer, Bags& bags) {
  Value* end = nullptr;
  const auto loop = CountingLoop::Match(
      positions, RowsOf(outer.Outer(Any(bags.bounds)), Is(outer.counter())), end);
  const Node* choice = loop ? Producer(loop->next(), "If") : nullptr;
  if (choice == nullptr || choice->outputs.size() != 1 || !loop->initial()->shape.Count().Is(0)) {
    return false;
  }
  const Scope keep(*choice, "then_branch");
  const Scope skip(*choice, "else_branch");
  Value* padding = nullptr;
  const Pattern id = RowsOf(loop->Outer(outer.Outer(Any(bags.ids))), Is(loop->counter()));
  const Pattern position = From("Reshape", {keep.Outer(Is(loop->counter())), Integer(-1)});
  if (!RowsOf(outer.Outer(Same(bags.bounds)),
              From("Add", {Is(outer.counter()), Integer(1)}))(end) ||
      !From("Not", {From("Equal", {id, Any(padding)})})(choice->input(0)) || !padding->constant ||
      !AlongRows("Concat", {keep.Outer(Is(loop->current())), position})(keep.result(0)) ||
      keep.result(0)->producer->inputs.size() != 2 ||
      !skip.Outer(Is(loop->current()))(skip.result(0))) {
    return false;
  }
  const Dim padding_id = padding->KnownInteger();
  bags.attributes["padding_id"] = padding_id.bits();
  return padding_id.is_number();
}

// All rows are looked up and weighted before the loops, by ones if there are no weights.
Pattern WeightedRows(Bags& bags) {
  return [&bags](Value* value) {
    const Pattern rows = RowsOf(Any(bags.table), Same(bags.ids));
    const Pattern ones = AllEqual(DType::kF32, 1.0F);
    const Pattern no_weights = Either({ones, From("Unsqueeze", {From("Expand", {ones})})});
    if (Either({rows, From("Mul", {rows, no_weights})})(value)) return true;
    return From("Mul", {rows, Any(bags.weights)})(value) && bags.weights->shape.rank() == 2 &&
           bags.weights->shape.dim(1).Is(1);
  };
}

}  // namespace

// One Loop, which slices out each bag's ids and stacks the results.
Value* FuseSlicedBags(Node& node, Builder& builder) {
  if (node.type != "Loop" || node.outputs.size() != 1 ||
      node.Get<int64_t>(kVaryingInputs, 0) != 2) {
    return nullptr;
  }
  const Scope body(node, "body");
  Bags bags = {.count = node.input(0), .counts_all = true};
  Value* start = nullptr;
  Value* end = nullptr;
  Value* ends = nullptr;
  const auto entry_of = [&](Value*& list) {
    return From("Unsqueeze", {RowsOf(body.Outer(Any(list)), Is(body.parameter(0)))});
  };
  const Pattern rows = RowsOf(body.Outer(Any(bags.table)),
                              RowRange(body.Outer(Any(bags.ids)), As(start, entry_of(bags.bounds)),
                                       As(end, entry_of(ends))));
  const Pattern weights = From(
      "Unsqueeze", {RowRange(body.Outer(Any(bags.weights)), Same(start), Same(end)), Integer(1)});
  if (!True()(node.input(1)) || !Either({True(), Is(body.parameter(1))})(body.result(0)) ||
      !bags.Pooled(Either({rows, From("Mul", {rows, weights})}), false)(body.result(1)) ||
      ends->shape.rank() != 1 || !bags.count->KnownInteger().Is(ends->shape.dim(0))) {
    return nullptr;
  }
  const Pattern to_the_end = Integer(std::numeric_limits<int64_t>::max());
  const auto follows_bounds = [&] {
    if (!ends->constant) return RowRange(Same(bags.bounds), Integer(1), to_the_end)(ends);
    return bags.bounds->constant && ends->type == bags.bounds->type &&
           ends->shape[0] < bags.bounds->shape.elements() &&
           std::ranges::equal(ends->constant->as<char>(), bags.bounds->constant->as<char>().subspan(
                                                              ElementSize(ends->type.dtype)));
  };
  return follows_bounds() ? bags.Emit(builder) : nullptr;
}

// A Loop over the bags, with another over each bag's ids, that fills a sequence.
Value* FuseListedBags(Node& node, Builder& builder) {
  if (!AlongRows("ConcatFromSequence", {})(node.output()) ||
      node.Get<int64_t>("new_axis", 0) != 0) {
    return nullptr;
  }
  Bags bags;
  Value* row = nullptr;
  const auto loop = CountingLoop::Match(node.input(0), Integer(0), bags.count);
  if (!loop || !Producer(loop->initial(), "SequenceEmpty") ||
      !From("SequenceInsert", {Is(loop->current()), As(row, From("If"))})(loop->next()) ||
      loop->next()->producer->input(2) != nullptr || row->producer->outputs.size() != 1) {
    return nullptr;
  }
  const Scope empty(*row->producer, "then_branch");
  const Scope filled(*row->producer, "else_branch");
  Value* positions = nullptr;
  const Pattern size = From("ReduceProd", {From("Shape", {Any(positions)})});
  if (!From("Equal", {size, Integer(0)})(row->producer->input(0)) ||
      !ListsPositions(positions, *loop, bags) || !AllEqual(DType::kF32, 0.0F)(empty.result(0)) ||
      !bags.Pooled(
          RowsOf(filled.Outer(loop->Outer(WeightedRows(bags))), filled.Outer(Is(positions))),
          true)(filled.result(0))) {
    return nullptr;
  }
  return bags.Emit(builder);
}

}  // namespace stator::rules
