#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/cuda/map.h"
#include "runtime/op/contexts.h"

namespace stator::ops {

// Elementwise functions of broadcast inputs, run as one pass over memory. The output is made a
// block at a time, and what lies between two functions never leaves the L1 cache. Immutable once
// built.
class ElementwiseProgram {
 public:
  static constexpr int kMaxInputs = kernels::gpu::Chain::kMaxInputs;
  static constexpr int kMaxInstructions = kernels::gpu::Chain::kMaxLinks;
  // 2 KiB of FP32: a dozen registers fit a 32 KiB L1 cache, and a call per block is negligible.
  static constexpr int64_t kBlock = 512;

  // Registers are numbered by AddInput() and AddInstruction(). The last instruction is the output.
  struct Instruction {
    kernels::MapFn function = nullptr;
    std::array<int, 3> operands = {};
    size_t result_size = 0;
    kernels::gpu::Function meaning;  // What `function` computes, and its coefficients.
  };

  struct Binding {
    // How an input reaches its register.
    enum class Access : uint8_t {
      kDense,     // As it is.
      kRepeated,  // From a block that was filled at load.
      kUniform,   // Repeated once per run.
      kStrided,   // Copied for each block.
    };

    int64_t count = 0;
    int64_t block = 0;
    bool is_direct = false;  // One block, and no input to copy.
    std::array<Access, kMaxInputs> access;
    std::array<size_t, kMaxInputs + kMaxInstructions> scratch_offsets;
    std::array<kernels::StridedLayout, kMaxInputs> layouts;
  };

  int AddInput(size_t element_size, const kernels::KernelSet& kernels);
  int AddInstruction(const Instruction& instruction);
  // For an input that is one constant: `block` holds it kBlock times, and outlives the program.
  void SetRepeated(int input, const void* block) { inputs_[input].repeated = block; }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }

  // `output` is what `inputs` broadcast to, and is not empty.
  void Bind(std::span<const Shape* const> inputs, const Shape& output, BindContext& context,
            Binding& binding) const;
  // `address_of(i)` gives input i.
  template <class AddressOf>
  void Run(const Binding& binding, AddressOf address_of, void* output, Frame& frame) const {
    Registers registers;
    int i = 0;
    for (const Input& input : inputs_) {
      registers[i] = input.repeated != nullptr ? input.repeated : address_of(i);
      ++i;
    }
    if (binding.is_direct) {
      Apply(binding, registers, output, binding.count, frame);
    } else {
      RunBlocks(binding, registers, output, frame);
    }
  }

  bool CanEnqueue() const;
  kernels::gpu::Broadcast GpuInput(const Binding& binding, int input, const void* data) const;
  // The frame's inputs are the program's.
  void Enqueue(const Binding& binding, const GpuFrame& frame) const;

 private:
  struct Input {
    size_t element_size;
    kernels::StridedCopyFn copy;
    const void* repeated = nullptr;
  };

  using Registers = std::array<const void*, kMaxInputs + kMaxInstructions>;

  // Makes `count` elements from the inputs' registers. False if it has failed the frame.
  [[gnu::always_inline]] bool Apply(const Binding& binding, Registers& registers, void* output,
                                    int64_t count, Frame& frame) const {
    kernels::MapArgs args;
    args.count = count;
    const Instruction* const last = &instructions_.back();
    size_t result = kMaxInputs;
    for (const Instruction* step = instructions_.data();; ++step, ++result) {
      args.a = registers[step->operands[0]];
      args.b = registers[step->operands[1]];
      args.c = registers[step->operands[2]];
      registers[result] = args.out =
          step == last ? output : frame.scratch(binding.scratch_offsets[result]);
      args.alpha = step->meaning.alpha;
      args.beta = step->meaning.beta;
      if (!step->function(args)) return FailForZero(frame);
      if (step == last) return true;
    }
  }
  [[gnu::cold]] static bool FailForZero(Frame& frame);
  void RunBlocks(const Binding& binding, const Registers& sources, void* output,
                 Frame& frame) const;

  std::vector<Input> inputs_;
  std::vector<Instruction> instructions_;
};

}  // namespace stator::ops
