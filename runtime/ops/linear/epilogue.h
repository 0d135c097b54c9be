#pragma once

#include <string>

#include "runtime/op/op_spec.h"
#include "runtime/ops/elementwise/elementwise_program.h"
#include "runtime/ops/gpu/gpu_product.h"

namespace stator::ops {

// The inputs and attributes that our MatMul and Conv share.
inline constexpr int kWeightsInput = 1;
inline constexpr int kBiasInput = 2;
inline constexpr int kResidualInput = 3;
inline constexpr const char* kClampLow = "stator.clamp_low";
inline constexpr const char* kClampHigh = "stator.clamp_high";
// A graph whose one node is an elementwise function of one operand.
inline constexpr const char* kActivation = "stator.activation";

// What follows a product: activation(product + bias + residual). Kernels do all of it at once if
// the residual turns out to have the product's shape; otherwise a second pass broadcasts.
class Epilogue {
 public:
  struct Binding {
    bool second_pass = false;
    size_t product_offset = 0;
    int64_t count = 0;    // Of the output, on a GPU.
    int64_t columns = 0;  // Of the product, on a GPU.
    ElementwiseProgram::Binding program;
  };

  // What the kernel is to write and apply.
  struct Target {
    float* output;
    const float* bias;
    const float* residual;
    const kernels::Activation& activation;
  };

  explicit Epilogue(OpSpec& spec);

  // The bias has one element for each position of the product's last axis.
  absl::Status InferShapes(const Shape& product, ShapeContext& context) const;
  void Configure(const Shape& product, bool kernel_adds_residual, BindContext& context,
                 Binding& binding) const;

  Target Begin(const Binding& binding, const Frame& frame) const {
    static constexpr kernels::Activation kNone;
    const float* bias = has_bias_ ? frame.input<float>(kBiasInput) : nullptr;
    if (binding.second_pass) {
      return {frame.scratch<float>(binding.product_offset), bias, nullptr, kNone};
    }
    return {frame.output<float>(), bias,
            has_residual_ ? frame.input<float>(kResidualInput) : nullptr, activation_};
  }

  void End(const Binding& binding, Frame& frame) const {
    if (binding.second_pass) RunSecondPass(binding, frame);
  }

  // On a GPU the product goes to Begin().output, and one of three things applies the rest. A
  // library can, unless this is empty.
  gpu::Fusion FusionFor(const Binding& binding, bool is_tuned) const;
  GpuProduct::Fused ForLibrary(const Binding& binding, const GpuFrame& frame) const;
  // A kernel of ours can, unless there is a second pass.
  gpu::Ending ForKernel(const Binding& binding, const GpuFrame& frame) const;
  // A launch of its own always can.
  void Enqueue(const Binding& binding, const GpuFrame& frame) const;

  DType type() const { return type_; }
  bool has_residual() const { return has_residual_; }
  const std::string& detail() const { return detail_; }

 private:
  void RunSecondPass(const Binding& binding, Frame& frame) const;

  DType type_;
  bool has_bias_;
  bool has_residual_;
  kernels::Activation activation_;
  ElementwiseProgram second_pass_;
  std::string detail_;
};

}  // namespace stator::ops
