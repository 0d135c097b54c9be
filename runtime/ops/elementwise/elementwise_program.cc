#include "runtime/ops/elementwise/elementwise_program.h"

#include "runtime/core/broadcast.h"
#include "runtime/ops/gpu/gpu_frame.h"

namespace stator::ops {

using Access = ElementwiseProgram::Binding::Access;

int ElementwiseProgram::AddInput(size_t element_size, const kernels::KernelSet& kernels) {
  assert(inputs_.size() < kMaxInputs);
  inputs_.push_back({element_size, kernels.find_strided_copy(element_size)});
  return static_cast<int>(inputs_.size()) - 1;
}

int ElementwiseProgram::AddInstruction(const Instruction& instruction) {
  assert(instructions_.size() < kMaxInstructions);
  instructions_.push_back(instruction);
  return kMaxInputs + static_cast<int>(instructions_.size()) - 1;
}

void ElementwiseProgram::Bind(std::span<const Shape* const> inputs, const Shape& output,
                              BindContext& context, Binding& binding) const {
  const int64_t count = binding.count = output.elements();
  // A GPU keeps what lies between functions in registers.
  const int64_t block = binding.block = context.gpu() != nullptr ? 0 : std::min(count, kBlock);
  binding.is_direct = count == block;
  const auto reserve = [&](size_t element_size) {
    return context.ReserveScratch(static_cast<double>(block * static_cast<int64_t>(element_size)));
  };
  for (size_t i = 0; const Input& input : inputs_) {
    if (input.repeated != nullptr) {
      binding.access[i] = Access::kRepeated;
    } else if (const int64_t own = inputs[i]->elements(); own == count) {
      binding.access[i] = Access::kDense;
    } else {
      binding.access[i] = own == 1 ? Access::kUniform : Access::kStrided;
      binding.is_direct = false;
      BroadcastLayout(*inputs[i], output, binding.layouts[i]);
      binding.scratch_offsets[i] = reserve(input.element_size);
    }
    ++i;
  }
  size_t result = kMaxInputs;
  for (const Instruction& step : std::span(instructions_.begin(), instructions_.end() - 1)) {
    binding.scratch_offsets[result++] = reserve(step.result_size);
  }
}

bool ElementwiseProgram::FailForZero(Frame& frame) {
  frame.Fail(Invalid("integer division by zero"));
  return false;
}

void ElementwiseProgram::RunBlocks(const Binding& binding, const Registers& sources, void* output,
                                   Frame& frame) const {
  Registers registers;
  const size_t input_count = inputs_.size();
  for (int64_t first = 0; first < binding.count; first += binding.block) {
    const int64_t count = std::min(binding.block, binding.count - first);
    for (size_t i = 0; i < input_count; ++i) {
      if (binding.access[i] == Access::kDense) {
        registers[i] = static_cast<const std::byte*>(sources[i]) + first * inputs_[i].element_size;
      } else if (binding.access[i] == Access::kRepeated) {
        registers[i] = sources[i];
      } else if (binding.access[i] == Access::kStrided || first == 0) {
        void* block = frame.scratch(binding.scratch_offsets[i]);
        inputs_[i].copy(binding.layouts[i], sources[i], block, first, count);
        registers[i] = block;
      }
    }
    void* results = static_cast<std::byte*>(output) + first * instructions_.back().result_size;
    if (!Apply(binding, registers, results, count, frame)) return;
  }
}

bool ElementwiseProgram::CanEnqueue() const {
  return std::ranges::all_of(instructions_,
                             [](const Instruction& step) { return step.meaning.is_supported(); });
}

gpu::Broadcast ElementwiseProgram::GpuInput(const Binding& binding, int input,
                                            const void* data) const {
  const auto size = static_cast<int>(inputs_[input].element_size);
  if (binding.access[input] == Access::kDense) return {data, size};
  return gpu::Broadcast::Through(binding.layouts[input], data, size);
}

void ElementwiseProgram::Enqueue(const Binding& binding, const GpuFrame& frame) const {
  gpu::Chain chain = {.count = binding.count,
                      .output = frame.output(),
                      .output_size = static_cast<int>(instructions_.back().result_size),
                      .input_count = input_count(),
                      .report = frame.reporter()};
  for (int i = 0; i < input_count(); ++i) chain.inputs[i] = GpuInput(binding, i, frame.input(i));
  for (const Instruction& step : instructions_) {
    gpu::Chain::Link& link = chain.links[chain.link_count++];
    link.function = step.meaning;
    std::ranges::copy(step.operands, link.operands);
  }
  if (frame.is_tuned() && gpu::QuadChain::Adapt(chain)) {
    return frame.Launch(gpu::QuadChain{kernels::CeilDiv(chain.count, gpu::kQuad), chain});
  }
  frame.Launch(chain);
}

}  // namespace stator::ops
