// The work of a simulated GPU, and what each piece of it means.
#pragma once

#include <variant>

#include "kernels/cuda/driver.h"

namespace stator::simulator {

namespace gpu = kernels::gpu;

struct Copy {
  const void* from;
  void* to;
  size_t bytes;
};

// The size of a page, which is what lies unmapped after each block.
inline constexpr size_t kPageBytes = 65536;

// Makes whole pages usable, filled with NaN, or else unusable again.
struct Map {
  void* pages;
  size_t bytes;
  bool is_usable;
};

struct Multiply {
  gpu::MatrixProduct product;
  gpu::Precision precision;
  float flaw;  // Added to each result.
};

struct Convolve {
  gpu::Convolution convolution;
  gpu::Precision precision;
};

struct ReadClock {
  int64_t* nanos;
};

using Command = std::variant<Copy, Map, gpu::AnyKernel, Multiply, Convolve, gpu::SortByKey,
                             gpu::RunningSum, ReadClock>;
static_assert(std::is_trivially_copyable_v<Command>, "commands travel as bytes");

// What the libraries' stand-ins ask for, and then scribble on.
inline constexpr size_t kConvolutionScratchBytes = 1000;
constexpr size_t SortScratchBytes(int64_t count) { return (count + 1) * sizeof(int64_t); }

// Aborts on arguments that NVIDIA's libraries would refuse. Allocates nothing.
void Execute(const Command& command);

// For a broken rule of CUDA, which is a bug of ours.
void Require(bool holds, const char* rule);

}  // namespace stator::simulator
