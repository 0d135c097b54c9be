// Elementwise kernels. An output may be exactly one of the dense inputs.
#pragma once

#include "kernels/common/movement.h"
#include "kernels/cuda/function.h"

namespace stator::kernels::gpu {

// An input as the output's shape reads it.
struct Broadcast {
  constexpr int64_t Offset(int64_t i) const { return is_dense ? i : layout.Offset(i); }

  const void* data = nullptr;
  int element_size = sizeof(float);
  bool is_dense = true;
  StridedLayout layout = {};
};

// Functions of broadcast inputs in one pass. Registers hold the inputs, and from kMaxInputs on the
// results; the last result is the output.
struct Chain {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxLinks = 12;

  struct Link {
    Function function;
    uint8_t operands[3] = {};
  };

  STATOR_HOST_DEVICE void operator()(int64_t item) const {
    Bits registers[kMaxInputs + kMaxLinks];
    registers[0] = 0;
    for (int i = 0; i < input_count; ++i) {
      registers[i] = Load(inputs[i].data, inputs[i].Offset(item), inputs[i].element_size);
    }
    Bits result = 0;
    for (int i = 0; i < link_count; ++i) {
      const uint8_t* operands = links[i].operands;
      registers[kMaxInputs + i] = result =
          Apply(links[i].function, registers[operands[0]], registers[operands[1]],
                registers[operands[2]], report);
    }
    Store(result, output, item, output_size);
  }

  int64_t count = 0;
  void* output = nullptr;
  int output_size = 0;
  int input_count = 0;
  int link_count = 0;
  FaultReporter report;
  Link links[kMaxLinks];
  Broadcast inputs[kMaxInputs];
};

// What follows a matrix product or convolution: function(clamp(product + bias + residual)).
struct Finish {
  STATOR_HOST_DEVICE void operator()(int64_t item) const {
    const int64_t place = product.Offset(item);
    float value = static_cast<const float*>(product.data)[place];
    if (bias != nullptr) value += bias[place % columns];
    if (residual.data != nullptr) {
      value += static_cast<const float*>(residual.data)[residual.Offset(item)];
    }
    value = Clamp(value, low, high);
    if (has_function) value = FromBits<float>(ApplyArithmetic(function, value, 0.0F, 0.0F));
    output[item] = value;
  }

  int64_t count = 0;
  float* output = nullptr;
  Broadcast product;
  Broadcast residual;           // Optional.
  const float* bias = nullptr;  // [columns]; optional.
  int64_t columns = 1;
  float low = 0;
  float high = 0;
  bool has_function = false;
  Function function;
};

struct Range {
  STATOR_HOST_DEVICE void operator()(int64_t item) const {
    VisitNumeric(type, [&]<class T>(T) {
      static_cast<T*>(output)[item] =
          Plus(FromBits<T>(start), Times(static_cast<T>(item), FromBits<T>(delta)));
    });
  }

  int64_t count = 0;
  void* output = nullptr;
  ElementType type = ElementType::kI64;
  Bits start = 0;
  Bits delta = 0;
};

}  // namespace stator::kernels::gpu
