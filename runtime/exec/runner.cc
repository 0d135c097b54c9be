#include "runtime/exec/runner.h"

#include <algorithm>

namespace stator {

Binding::Binding(const Program& program, const Resources& resources)
    : program_(program),
      resources_(resources),
      values_(program.values),
      addresses_(program.storages.size()),
      changes_(program.values.size(), {true}),
      bound_sizes_(program.values.size()),
      evaluated_(resources.memory),
      evaluated_capacities_(program.storages.size()),
      outputs_(program.outputs.size()) {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    addresses_[i] = const_cast<void*>(program.storages[i].address);
  }
  wirings_.reserve(program.nodes.size());
  for (const ProgramNode& node : program.nodes) {
    wirings_.push_back({&node, states_.emplace_back(node.op->NewState(resources)).get(),
                        program.InputsOf(node), program.OutputsOf(node), program.StoragesOf(node)});
  }
  for (const int32_t input : program.inputs) {
    input_places_.push_back({&values_[input], &addresses_[program.storage_of[input]], input});
  }
}

absl::Status Binding::Unbind(absl::Status error) {
  std::ranges::fill(changes_, Change{true});
  return error;
}

OperandSpan Binding::InputsOf(const ProgramNode& node) const {
  return {program_.InputsOf(node), program_.StoragesOf(node) + 1 + node.output_count,
          values_.data(), addresses_.data()};
}

absl::Status Binding::Evaluate(int32_t index, const ExecutionMode& mode) {
  const absl::StatusOr<bool> has_work =
      BindNode(index, resources_, mode, [&](int32_t storage, size_t bytes) {
        size_t& capacity = evaluated_capacities_[storage];
        if (bytes <= capacity) return absl::OkStatus();
        // A place that is outgrown is not used again, so growth must be geometric.
        const size_t wanted = kernels::RoundUp(std::max(bytes, 2 * capacity), kBufferAlignment);
        STATOR_ASSIGN_OR_RETURN(addresses_[storage], evaluated_.Take(wanted));
        capacity = wanted;
        return absl::OkStatus();
      });
  if (!has_work.ok()) return Explain(has_work.status(), index);
  if (!*has_work) return absl::OkStatus();
  const ProgramNode& node = program_.nodes[index];
  Frame frame(addresses_.data(), mode);
  frame.Select(program_.StoragesOf(node), node.output_count);
  node.op->step()(*states_[index], frame);
  return frame.status().ok() ? absl::OkStatus() : Explain(frame.status(), index);
}

absl::Status Binding::Explain(const absl::Status& error, int32_t index) {
  // All that is bound early comes before any step.
  last_failure_ = {index + (bound_ ? std::ssize(program_.nodes) : 0), index};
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
    if (program_.input_names[i].empty()) continue;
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
