#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/device/chunk_pool.h"
#include "runtime/exec/profile.h"
#include "runtime/exec/program.h"

namespace stator {

// Receives the outputs of a run, which are only valid during the call.
using OutputSink = absl::FunctionRef<void(std::span<const ValueView>)>;

// Binds and runs one program, and holds all that changes between runs. This is the part that is the
// same on every device: shapes, the operators' states, and host addresses. Not thread-safe.
class Runner {
 public:
  virtual ~Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // `inputs` have the program's types, valid shapes and matching sizes, and are only read. After
  // RESOURCE_EXHAUSTED the runner must be discarded; any other error leaves it usable.
  virtual absl::Status Run(std::span<const ValueView> inputs, const ExecutionMode& mode,
                           OutputSink sink) = 0;

  // See Arena::LiveBytes().
  virtual size_t LiveBytes() const = 0;

  // With the shapes of the last run.
  OperandSpan InputsOf(const ProgramNode& node) const;

 protected:
  // `program` and the memory in `resources` must outlive the runner.
  Runner(const Program& program, const Resources& resources);

  // Returns whether the last bind still holds.
  bool AcceptInputs(std::span<const ValueView> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int32_t index = program_.inputs[i];
      addresses_[program_.storage_of[index]] = const_cast<void*>(inputs[i].data);
      ValueView& value = values_[index];
      if (value.bytes == inputs[i].bytes && value.shape.Equals(inputs[i].shape)) continue;
      value.shape = inputs[i].shape;
      value.bytes = inputs[i].bytes;
      bound_ = false;
    }
    return bound_;
  }

  // Gives the node's outputs their shapes, and calls `place(storage, bytes)`, which returns a
  // status, for each and for its scratch. Returns whether there is anything to compute.
  template <class Place>
  absl::StatusOr<bool> BindNode(int32_t index, const Resources& resources,
                                const ExecutionMode& mode, Place place) {
    const ProgramNode& node = program_.nodes[index];
    const std::span<const int32_t> inputs = program_.InputsOf(node);
    const std::span<const int32_t> outputs = program_.OutputsOf(node);
    const int32_t* storages = program_.StoragesOf(node);
    const OpTraits& traits = node.op->traits();
    if (!traits.bind_reads.empty()) {
      for (const int32_t input : inputs) values_[input].data = AddressOf(input);
    }
    // A shape that the rule fails to set must not pass for the one from the last run.
    for (const int32_t output : outputs) values_[output].shape = Shape::UnknownRank();

    BindContext context(ShapeContext(values_.data(), inputs, outputs), resources, mode);
    STATOR_RETURN_IF_ERROR(node.op->Bind(context, *states_[index]));
    if (traits.is_view) return false;
    STATOR_RETURN_IF_ERROR(place(storages[0], context.scratch_bytes()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      STATOR_RETURN_IF_ERROR(place(storages[1 + i], values_[outputs[i]].bytes));
    }
    return !context.outputs_are_empty();
  }

  // Binds the node and computes it on this thread, into `pool`. The error is explained.
  absl::Status Evaluate(int32_t index, ChunkPool& pool, const ExecutionMode& mode);

  void Deliver(OutputSink sink) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i] = values_[program_.outputs[i]];
      outputs_[i].data = AddressOf(program_.outputs[i]);
    }
    sink(outputs_);
  }

  // Names the node, and the inputs that it depends on: those are what a caller can change.
  absl::Status Explain(const absl::Status& error, int32_t index) const;

  const Program& program_;
  Resources resources_;
  std::vector<ValueView> values_;
  std::vector<void*> addresses_;                  // By storage.
  std::vector<std::unique_ptr<OpState>> states_;  // By node.
  ChunkPool bind_time_values_;
  bool bound_ = false;

 private:
  void* AddressOf(int32_t value) const { return addresses_[program_.storage_of[value]]; }

  std::vector<ValueView> outputs_;
};

}  // namespace stator
