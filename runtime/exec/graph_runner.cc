#include "runtime/exec/graph_runner.h"

#include <algorithm>

namespace stator {
namespace {

using Timing = ProgramNode::Timing;

void DoNothing(OpState& /*state*/, Frame& /*frame*/) {}

}  // namespace

GraphRunner::GraphRunner(const Program& program, const Resources& resources)
    : program_(program),
      resources_(resources),
      values_(program.values),
      addresses_(program.storages.size()),
      arena_(program.storages, addresses_, resources.memory),
      bind_time_values_(resources.memory),
      outputs_(program.outputs.size()) {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    addresses_[i] = const_cast<void*>(program.storages[i].address);
  }
  for (const ProgramNode& node : program.nodes) states_.push_back(node.op->NewState(resources));
  for (const int32_t index : program.steps) {
    const ProgramNode& node = program.nodes[index];
    Step& step = steps_.emplace_back(
        Step{DoNothing, states_[index].get(), program.StoragesOf(node), node.output_count});
    if (node.timing != Timing::kLate) continue;
    LateStep& late = *late_steps_.emplace_back(std::make_unique<LateStep>());
    late.runner = this;
    late.node = index;
    step.run = BindAndRun;
    step.state = &late;
  }
}

absl::Status GraphRunner::Run(std::span<const ValueView> inputs, const ExecutionMode& mode,
                              OutputSink sink) {
  if (mode.profile != nullptr) {
    mode.profile->started_ = mode.profile->marks_.front() = NowNanos();
    mode.profile->steps_run_ = 0;
  }
  if (!AcceptInputs(inputs)) STATOR_RETURN_IF_ERROR(Bind(mode));
  STATOR_RETURN_IF_ERROR(arena_.Commit());
  if (resources_.poison_arena) arena_.Poison();
  STATOR_RETURN_IF_ERROR(RunSteps(mode));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const int32_t value = program_.outputs[i];
    outputs_[i] = values_[value];
    outputs_[i].data = addresses_[program_.storage_of[value]];
  }
  sink(outputs_);
  // Merges overflow now, so that the next run does not pay for this one. If memory is short, the
  // next run tries again and reports it.
  arena_.Commit().IgnoreError();
  return absl::OkStatus();
}

// Returns whether the last bind still holds.
bool GraphRunner::AcceptInputs(std::span<const ValueView> inputs) {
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

absl::Status GraphRunner::Bind(const ExecutionMode& mode) {
  bind_time_values_.Rewind();
  Frame frame(addresses_.data(), mode);
  for (int32_t index = 0; index < std::ssize(program_.nodes); ++index) {
    const ProgramNode& node = program_.nodes[index];
    if (node.timing == Timing::kLate) continue;
    const absl::StatusOr<StepFn> run = BindNode(index, mode);
    if (!run.ok()) return Explain(run.status(), index);
    if (node.step >= 0) steps_[node.step].run = *run;
    if (node.timing != Timing::kAtBind) continue;
    frame.Select(program_.StoragesOf(node), node.output_count);
    (*run)(*states_[index], frame);
    if (!frame.status().ok()) return Explain(frame.status(), index);
  }
  bound_ = true;
  return absl::OkStatus();
}

absl::StatusOr<StepFn> GraphRunner::BindNode(int32_t index, const ExecutionMode& mode) {
  const ProgramNode& node = program_.nodes[index];
  const std::span<const int32_t> inputs = program_.InputsOf(node);
  const std::span<const int32_t> outputs = program_.OutputsOf(node);
  const int32_t* storages = program_.StoragesOf(node);
  const OpTraits& traits = node.op->traits();
  if (!traits.bind_reads.empty()) {
    for (const int32_t input : inputs) values_[input].data = addresses_[program_.storage_of[input]];
  }
  // A shape that the rule fails to set must not pass for the one from the last run.
  for (const int32_t output : outputs) values_[output].shape = Shape::UnknownRank();

  BindContext context(ShapeContext(values_.data(), inputs, outputs), resources_, mode);
  STATOR_RETURN_IF_ERROR(node.op->Bind(context, *states_[index]));
  if (traits.is_view) return DoNothing;
  STATOR_RETURN_IF_ERROR(Place(node, storages[0], context.scratch_bytes()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    STATOR_RETURN_IF_ERROR(Place(node, storages[1 + i], values_[outputs[i]].bytes));
  }
  return context.outputs_are_empty() ? DoNothing : node.op->step();
}

absl::Status GraphRunner::Place(const ProgramNode& node, int32_t storage, size_t bytes) {
  if (node.timing == Timing::kLate) return arena_.RequireNow(storage, bytes);
  if (node.timing == Timing::kEarly) {
    arena_.Require(storage, bytes);
  } else if (bytes != 0) {
    STATOR_ASSIGN_OR_RETURN(addresses_[storage], bind_time_values_.Take(bytes));
  }
  return absl::OkStatus();
}

// A step like any other, so that graphs with no late nodes pay nothing for them.
void GraphRunner::BindAndRun(OpState& state, Frame& frame) {
  const auto& late = static_cast<const LateStep&>(state);
  const absl::StatusOr<StepFn> run = late.runner->BindNode(late.node, frame.mode());
  if (run.ok()) {
    (*run)(*late.runner->states_[late.node], frame);
  } else {
    frame.Fail(run.status());
  }
}

absl::Status GraphRunner::RunSteps(const ExecutionMode& mode) {
  Profile* const profile = mode.profile;
  Observer* const observer = mode.observer;
  Frame frame(addresses_.data(), mode);
  if (profile != nullptr) profile->marks_.front() = NowNanos();
  size_t index = 0;
  for (const Step& step : steps_) {
    frame.Select(step.storages, step.output_count);
    step.run(*step.state, frame);
    if (!frame.status().ok()) [[unlikely]] {
      return Explain(frame.status(), program_.steps[index]);
    }
    if (observer != nullptr) Observe(*observer, index);
    ++index;
    if (profile != nullptr) profile->marks_[profile->steps_run_ = index] = NowNanos();
  }
  return absl::OkStatus();
}

OperandSpan GraphRunner::InputsOf(const ProgramNode& node) const {
  return {program_.InputsOf(node), program_.StoragesOf(node) + 1 + node.output_count,
          values_.data(), addresses_.data()};
}

void GraphRunner::Observe(Observer& observer, size_t step) const {
  const ProgramNode& node = program_.nodes[program_.steps[step]];
  observer.OnStep(
      step, InputsOf(node),
      {program_.OutputsOf(node), program_.StoragesOf(node) + 1, values_.data(), addresses_.data()});
}

// Names the node, and the inputs that it depends on: those are what a caller can change.
absl::Status GraphRunner::Explain(const absl::Status& error, int32_t index) const {
  std::vector<bool> matters(values_.size());
  for (int32_t i = index; i >= 0; --i) {
    const ProgramNode& node = program_.nodes[i];
    const auto is_marked = [&](int32_t value) -> bool { return matters[value]; };
    if (i != index && std::ranges::none_of(program_.OutputsOf(node), is_marked)) continue;
    for (const int32_t input : program_.InputsOf(node)) matters[input] = true;
  }
  constexpr int kMaxInputsNamed = 12;
  std::string inputs;
  int count = 0;
  for (size_t i = 0; i < program_.inputs.size(); ++i) {
    if (!matters[program_.inputs[i]] || ++count > kMaxInputsNamed) continue;
    inputs += Cat(count == 1 ? "" : ", ", Quoted(program_.input_names[i]), " ",
                  values_[program_.inputs[i]].shape);
  }
  if (count > kMaxInputsNamed) inputs += Cat(" and ", count - kMaxInputsNamed, " more");
  if (count > 0) inputs = Cat(count == 1 ? "input " : "inputs ", inputs, ", at ");
  const ProgramNode& node = program_.nodes[index];
  return Within(Cat(inputs, "node ", Quoted(node.name), " (", node.label, ")"), error);
}

}  // namespace stator
