#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/device/chunk_pool.h"
#include "runtime/exec/profile.h"
#include "runtime/exec/program.h"
#include "runtime/op/subgraph.h"

namespace stator {

// One request's view of a program: shapes, the operators' states, and host addresses. This is the
// part of a run that is the same on every device. Not thread-safe.
class Binding {
 public:
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;

  // Before the first run: gives the program's last input, which is the runtime's and no request's.
  // Its data must outlive this.
  void SetOwnInput(const ValueView& input) {
    values_[program_.inputs.back()] = input;
    addresses_[program_.storage_of[program_.inputs.back()]] = const_cast<void*>(input.data);
  }

  // With the shapes of the last run.
  OperandSpan InputsOf(const ProgramNode& node) const;

  // Where the last run that failed did so.
  struct Failure {
    int64_t progress = -1;  // Higher for one that got further.
    int32_t node = -1;
  };
  const Failure& last_failure() const { return last_failure_; }

 protected:
  // `program` and the memory in `resources` must outlive it.
  Binding(const Program& program, const Resources& resources);
  ~Binding() = default;

  // Returns whether the last bind still holds.
  bool AcceptInputs(std::span<const ValueView> inputs) {
    const InputPlace* place = input_places_.data();
    for (const ValueView& input : inputs) {
      *place->address = const_cast<void*>(input.data);
      ValueView& value = *place->value;
      if (value.bytes != input.bytes || !value.shape.Equals(input.shape)) {
        value.shape = input.shape;
        value.bytes = input.bytes;
        NoteChange(place->index);
      }
      ++place;
    }
    return bound_;
  }

  void NoteChange(int32_t value) {
    changes_[value].any = true;
    bound_ = false;
  }

  // Binds the early nodes, and evaluates those of bind time, as far as changes reach: a ragged
  // input that is pooled at once costs one node. Calls `place` as BindNode() does, and then
  // `set_step(node, has_work)` for a step. The error is explained.
  template <class Place, class SetStep>
  absl::Status BindChanges(const Resources& resources, const ExecutionMode& mode, Place place,
                           SetStep set_step) {
    for (const Wiring& wiring : wirings_) {
      const ProgramNode& node = *wiring.node;
      if (node.timing == ProgramNode::Timing::kLate || !IsAffected(wiring)) continue;
      if (node.timing == ProgramNode::Timing::kAtBind) {
        absl::Status status = Evaluate(IndexOf(wiring), mode);
        if (!status.ok()) return Unbind(std::move(status));
        for (const int32_t output : wiring.outputs) changes_[output].any = true;
        continue;
      }
      const absl::StatusOr<bool> has_work = BindNode(wiring, resources, mode, place);
      if (!has_work.ok()) return Unbind(Explain(has_work.status(), IndexOf(wiring)));
      if (node.step >= 0) set_step(node, *has_work);
      for (const int32_t output : wiring.outputs) {
        if (bound_sizes_[output].Update(values_[output])) changes_[output].any = true;
      }
    }
    bound_ = true;
    std::memset(changes_.data(), 0, changes_.size() * sizeof(Change));
    return absl::OkStatus();
  }

  // Gives the node's outputs their shapes, and calls `place(storage, bytes)`, which returns a
  // status, for each and for its scratch. Returns whether there is anything to compute.
  template <class Place>
  absl::StatusOr<bool> BindNode(int32_t index, const Resources& resources,
                                const ExecutionMode& mode, Place place) {
    return BindNode(wirings_[index], resources, mode, place);
  }

  // Binds the node and computes it on this thread, outside the arena. The error is explained.
  absl::Status Evaluate(int32_t index, const ExecutionMode& mode);

  void Deliver(OutputSink sink) {
    const int32_t* index = program_.outputs.data();
    for (ValueView& output : outputs_) {
      output = values_[*index];
      output.data = AddressOf(*index++);
    }
    sink(outputs_);
  }

  // Names the node, and the inputs that it depends on: those are what a caller can change.
  absl::Status Explain(const absl::Status& error, int32_t index);

  const Program& program_;
  Resources resources_;
  std::vector<ValueView> values_;
  std::vector<void*> addresses_;                  // By storage.
  std::vector<std::unique_ptr<OpState>> states_;  // By node.
  bool bound_ = false;

 private:
  // What binding a node needs of the program, looked up once.
  struct Wiring {
    const ProgramNode* node;
    OpState* state;
    std::span<const int32_t> inputs;
    std::span<const int32_t> outputs;
    const int32_t* storages;
  };
  struct InputPlace {
    ValueView* value;
    void** address;
    int32_t index;
  };
  // Not a byte type, a store to which would make the compiler read all else again.
  struct Change {
    bool any;
  };
  struct BoundSize {
    bool Update(const ValueView& value) {
      if (bytes == value.bytes && shape.Equals(value.shape)) return false;
      shape = value.shape;
      bytes = value.bytes;
      return true;
    }

    Shape shape = Shape::UnknownRank();
    size_t bytes = 0;
  };

  template <class Place>
  [[gnu::always_inline]] absl::StatusOr<bool> BindNode(const Wiring& wiring,
                                                       const Resources& resources,
                                                       const ExecutionMode& mode, Place place) {
    const Op& op = *wiring.node->op;
    if (!op.traits().bind_reads.empty()) {
      for (const int32_t input : wiring.inputs) values_[input].data = AddressOf(input);
    }
    // A shape that the rule fails to set must not pass for the one from the last run.
    for (const int32_t output : wiring.outputs) values_[output].shape.ForgetRank();

    BindContext context(ShapeContext(values_.data(), wiring.inputs, wiring.outputs), resources,
                        mode);
    STATOR_RETURN_IF_ERROR(op.Bind(context, *wiring.state));
    if (op.traits().is_view) return false;
    const int32_t* storage = wiring.storages;
    STATOR_RETURN_IF_ERROR(place(*storage, context.scratch_bytes()));
    for (const int32_t output : wiring.outputs) {
      STATOR_RETURN_IF_ERROR(place(*++storage, values_[output].bytes));
    }
    return !context.outputs_are_empty();
  }

  // After a failure, the next bind starts from nothing.
  [[gnu::cold]] absl::Status Unbind(absl::Status error);

  int32_t IndexOf(const Wiring& wiring) const {
    return static_cast<int32_t>(&wiring - wirings_.data());
  }
  void* AddressOf(int32_t value) const { return addresses_[program_.storage_of[value]]; }

  bool IsAffected(const Wiring& wiring) const {
    for (const int32_t input : wiring.inputs) {
      if (changes_[input].any) return true;
    }
    return changes_[kAbsent].any;  // Set when all must be bound.
  }

  std::vector<Wiring> wirings_;  // By node.
  std::vector<InputPlace> input_places_;
  std::vector<Change> changes_;         // By value, since the last bind.
  std::vector<BoundSize> bound_sizes_;  // By value, as of the last bind.
  ChunkPool evaluated_;
  std::vector<size_t> evaluated_capacities_;  // By storage.
  std::vector<ValueView> outputs_;
  Failure last_failure_;
};

// Binds and runs one program, and holds all that changes between runs.
class Runner : public Binding {
 public:
  virtual ~Runner() = default;

  // `inputs` have the program's types, valid shapes and matching sizes, and are only read. After
  // an error that IsOutOfMemory() the runner must be discarded; any other leaves it usable.
  virtual absl::Status Run(std::span<const ValueView> inputs, const ExecutionMode& mode,
                           OutputSink sink) = 0;

  // See Arena::LiveBytes().
  virtual size_t LiveBytes() const = 0;

 protected:
  Runner(const Program& program, const Resources& resources) : Binding(program, resources) {}
};

}  // namespace stator
