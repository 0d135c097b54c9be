#include "runtime/ops/linear/epilogue.h"

#include "absl/strings/str_join.h"
#include "runtime/core/broadcast.h"
#include "runtime/ops/elementwise/elementwise.h"

namespace stator::ops {

Epilogue::Epilogue(OpSpec& spec)
    : type_(RealTypeOf(spec)),
      has_bias_(spec.has_input(kBiasInput)),
      has_residual_(spec.has_input(kResidualInput)) {
  for (const int input : {kBiasInput, kResidualInput}) spec.ExpectDType(input, type_);
  activation_.low = spec.Get(kClampLow, activation_.low);
  activation_.high = spec.Get(kClampHigh, activation_.high);

  const kernels::KernelSet& kernels = spec.kernels();
  const auto add_input = [&] { return second_pass_.AddInput(ElementSize(type_), kernels); };
  const auto add_map = [&](kernels::MapOp op, std::array<int, 3> operands) {
    return second_pass_.AddInstruction(
        {kernels.find_map(op, DType::kF32), operands, sizeof(float)});
  };
  std::vector<std::string> parts;
  if (has_bias_) parts.emplace_back("bias");
  if (has_residual_) parts.emplace_back("residual");
  int result = add_map(kernels::MapOp::kAdd, {add_input(), add_input()});
  if (activation_.clamps()) {
    result = add_map(kernels::MapOp::kClip, {result, add_input(), add_input()});
    parts.emplace_back(activation_.low == 0 && std::isinf(activation_.high) ? "Relu" : "Clip");
  }
  if (const auto* graph = spec.Find<std::shared_ptr<Graph>>(kActivation)) {
    const Node& node = (*graph)->nodes().front();
    ElementwiseProgram::Instruction function = ElementwiseOp::InstructionOf(node, spec);
    activation_.function = function.function;
    activation_.alpha = function.meaning.alpha;
    activation_.beta = function.meaning.beta;
    function.operands = {result};
    second_pass_.AddInstruction(function);
    parts.emplace_back(OpLabel(node.type));
  }
  detail_ = absl::StrJoin(parts, ", ");
}

absl::Status Epilogue::InferShapes(const Shape& product, ShapeContext& context) const {
  if (has_bias_) {
    const Shape& bias = context.shape(kBiasInput);
    if (product.rank() == 0 || bias.Count().Contradicts(product.dim(-1))) {
      return Invalid("a bias of shape ", bias, " does not suit a result of shape ", product);
    }
  }
  if (&product != &context.output()) context.output() = product;
  if (!has_residual_) return absl::OkStatus();
  return BroadcastWith(context.shape(kResidualInput), context.output());
}

void Epilogue::Configure(const Shape& product, bool kernel_adds_residual, BindContext& context,
                         Binding& binding) const {
  if (context.gpu() != nullptr) {
    binding.count = context.output().elements();
    binding.columns = product.rank() == 0 ? 1 : product[-1];
  }
  binding.second_pass =
      has_residual_ && !(kernel_adds_residual && context.shape(kResidualInput).Is(product));
  if (!binding.second_pass) return;
  binding.product_offset =
      context.ReserveScratch(static_cast<double>(product.elements()) * sizeof(float));
  const Shape scalar;
  second_pass_.Bind(std::array{&product, &context.shape(kResidualInput), &scalar, &scalar},
                    context.output(), context, binding.program);
}

void Epilogue::RunSecondPass(const Binding& binding, Frame& frame) const {
  const std::array<const void*, 4> inputs = {frame.scratch(binding.product_offset),
                                             frame.input(kResidualInput), &activation_.low,
                                             &activation_.high};
  second_pass_.Run(binding.program, [&](int i) { return inputs[i]; }, frame.output(), frame);
}

gpu::Fusion Epilogue::FusionFor(const Binding& binding, bool is_tuned) const {
  using enum gpu::Fusion::Activation;
  if (!is_tuned || binding.second_pass) return {};
  const bool has_function = activation_.function != nullptr;
  if (!activation_.clamps() && !has_function) return {has_bias_, has_residual_, kNone};
  if (!has_function && activation_.low == 0 && activation_.high == kernels::Activation().high) {
    return {has_bias_, has_residual_, kRelu};
  }
  // The libraries' GELU is the one with tanh.
  if (!activation_.clamps() &&
      second_pass_.instructions().back().meaning.op == kernels::MapOp::kGeluTanh) {
    return {has_bias_, has_residual_, kGeluTanh};
  }
  return {};
}

GpuProduct::Fused Epilogue::ForLibrary(const Binding& binding, const GpuFrame& frame) const {
  const Target target = Begin(binding, frame);
  return {FusionFor(binding, frame.is_tuned()), target.bias, target.residual};
}

gpu::Ending Epilogue::ForKernel(const Binding& binding, const GpuFrame& frame) const {
  const Target target = Begin(binding, frame);
  return {.bias = {target.bias, type_ == DType::kF16},
          .residual = {target.residual, static_cast<int>(ElementSize(type_))},
          .low = activation_.low,
          .high = activation_.high,
          .has_function = activation_.function != nullptr,
          .function = second_pass_.instructions().back().meaning};
}

void Epilogue::Enqueue(const Binding& binding, const GpuFrame& frame) const {
  if (detail_.empty()) return;
  gpu::Broadcast product = {Begin(binding, frame).output, static_cast<int>(ElementSize(type_))};
  gpu::Ending ending = ForKernel(binding, frame);
  const gpu::OutputReals output = frame.output_reals(type_);
  if (binding.second_pass) {
    product = second_pass_.GpuInput(binding.program, 0, product.data);
    ending.residual = second_pass_.GpuInput(binding.program, 1, frame.input(kResidualInput));
  } else if (frame.is_tuned() && binding.columns % gpu::kQuad == 0) {
    return frame.Launch(gpu::Finish<gpu::kQuad>{binding.count / gpu::kQuad, output, product,
                                                binding.columns, ending});
  }
  frame.Launch(gpu::Finish<1>{binding.count, output, product, binding.columns, ending});
}

}  // namespace stator::ops
