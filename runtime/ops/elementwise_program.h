#pragma once

#include <array>
#include <span>
#include <vector>

#include "runtime/ops/contexts.h"

namespace stator::ops {

// Elementwise functions of broadcast inputs, run as one pass over memory. The output is made a
// block at a time, and what lies between two functions never leaves the L1 cache. Immutable once
// built.
class ElementwiseProgram {
 public:
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxInstructions = 12;

  // Registers are numbered by AddInput() and AddInstruction(). The last instruction is the output.
  struct Instruction {
    kernels::MapFn function = nullptr;
    std::array<int, 3> operands = {};
    size_t result_size = 0;
    float alpha = 0;
    float beta = 0;
  };

  struct Binding {
    // How an input reaches its register: as it is, repeated once per run, or copied per block.
    enum class Access : uint8_t { kDense, kUniform, kStrided };

    int64_t count = 0;
    int64_t block = 0;
    std::array<Access, kMaxInputs> access;
    std::array<size_t, kMaxInputs + kMaxInstructions> scratch_offsets;
    std::array<kernels::StridedLayout, kMaxInputs> layouts;
  };

  int AddInput(size_t element_size, const kernels::KernelSet& kernels);
  int AddInstruction(const Instruction& instruction);
  const std::vector<Instruction>& instructions() const { return instructions_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }

  // `output` is what `inputs` broadcast to, and is not empty.
  void Bind(std::span<const Shape* const> inputs, const Shape& output, BindContext& context,
            Binding& binding) const;
  void Run(const Binding& binding, const void* const* inputs, void* output, Frame& frame) const;

 private:
  struct Input {
    size_t element_size;
    kernels::StridedCopyFn copy;
  };

  std::vector<Input> inputs_;
  std::vector<Instruction> instructions_;
};

}  // namespace stator::ops
