#include "runtime/ops/elementwise.h"

#include <map>

#include "runtime/core/broadcast.h"
#include "runtime/ops/factories.h"

namespace stator::ops {
namespace {

using kernels::MapOp;
using Instruction = ElementwiseProgram::Instruction;

bool GivesBool(MapOp op) {
  using enum MapOp;
  return op == kEqual || op == kGreater || op == kGreaterOrEqual || op == kLess ||
         op == kLessOrEqual || op == kIsInf || op == kIsNaN;
}

void ReadCoefficients(OpSpec& spec, MapOp op, Instruction& instruction) {
  if (op == MapOp::kElu) instruction.alpha = spec.Get("alpha", 1.0F);
  if (op == MapOp::kLeakyRelu) instruction.alpha = spec.Get("alpha", 0.01F);
  if (op == MapOp::kHardSigmoid) {
    instruction.alpha = spec.Get("alpha", 0.2F);
    instruction.beta = spec.Get("beta", 0.5F);
  }
  if (op == MapOp::kIsInf) {
    instruction.alpha = spec.Flag("detect_negative", true) ? 1 : 0;
    instruction.beta = spec.Flag("detect_positive", true) ? 1 : 0;
  }
}

std::unique_ptr<Op> MakeSingle(OpSpec& spec, Instruction instruction, DType result) {
  spec.SetOutputType({result});
  ElementwiseProgram program;
  for (int i = 0; i < spec.input_count(); ++i) {
    spec.ExpectPlain(i);
    instruction.operands[i] = program.AddInput(ElementSize(spec.dtype(i)), spec.kernels());
  }
  instruction.result_size = ElementSize(result);
  program.AddInstruction(instruction);
  return std::make_unique<ElementwiseOp>(std::move(program), "");
}

void IgnoreFloat8Attributes(OpSpec& spec) {
  spec.Ignore("saturate");
  spec.Ignore("round_mode");
}

Value* CastTo(Builder& builder, Value* value, DType dtype) {
  return builder.Emit("Cast", {value}, {{"to", std::string(ToString(dtype))}});
}

Value* FoldInputs(OpSpec& spec, Builder& builder, const std::string& type) {
  Value* result = spec.input(0);
  for (int i = 1; i < spec.input_count(); ++i) result = builder.Emit(type, {result, spec.input(i)});
  return result;
}

}  // namespace

ElementwiseOp::ElementwiseOp(ElementwiseProgram program, std::string detail)
    : KernelOp({.may_overwrite = InputSet::All(), .is_elementwise = true}),
      program_(std::move(program)),
      detail_(std::move(detail)) {}

Instruction ElementwiseOp::InstructionOf(const Node& node, const kernels::KernelSet& kernels) {
  OpSpec spec(node, kernels);
  const std::unique_ptr<Op> op = FindOp(node.type)->make(spec);
  assert(op->traits().is_elementwise);
  return static_cast<const ElementwiseOp&>(*op).program_.instructions().front();
}

absl::Status ElementwiseOp::InferShapes(ShapeContext& context) const {
  context.output() = context.shape(0);
  for (int i = 1; i < context.input_count(); ++i) {
    STATOR_RETURN_IF_ERROR(BroadcastWith(context.shape(i), context.output()));
  }
  return absl::OkStatus();
}

std::optional<int> ElementwiseOp::BatchAxis(const ShapeContext& context, int input,
                                            int axis) const {
  return context.AlignedAxis(input, axis);
}

absl::Status ElementwiseOp::Prepare(PrepareContext& context) {
  for (int i = 0; i < program_.input_count(); ++i) {
    const Tensor* constant = context.constant(i);
    if (constant == nullptr || constant->dtype() != DType::kF32 ||
        constant->shape().elements() != 1) {
      continue;
    }
    STATOR_ASSIGN_OR_RETURN(
        const float* block, context.Pack(i, "repeated", ElementwiseProgram::kBlock, [&](float* to) {
          std::fill_n(to, ElementwiseProgram::kBlock, constant->as<float>().front());
        }));
    program_.SetRepeated(i, block);
  }
  return absl::OkStatus();
}

void ElementwiseOp::Configure(BindContext& context, Params& params) const {
  std::array<const Shape*, ElementwiseProgram::kMaxInputs> shapes = {};
  for (int i = 0; i < context.input_count(); ++i) shapes[i] = &context.shape(i);
  program_.Bind(shapes, context.output(), context, params);
}

void ElementwiseOp::Run(const Params& params, Frame& frame) const {
  std::array<const void*, ElementwiseProgram::kMaxInputs> inputs;
  for (int i = 0; i < program_.input_count(); ++i) inputs[i] = frame.input(i);
  program_.Run(params, inputs.data(), frame.output(), frame);
}

std::unique_ptr<Op> MakeMap(OpSpec& spec, MapOp op) {
  const int typed = op == MapOp::kWhere ? 1 : 0;
  if (op == MapOp::kWhere) spec.ExpectDType(0, DType::kBool);
  for (int i = typed + 1; i < spec.input_count(); ++i) spec.ExpectType(i, spec.type(typed));
  Instruction instruction;
  instruction.function = spec.ExpectKernel(spec.kernels().find_map(op, spec.dtype(typed)), typed);
  ReadCoefficients(spec, op, instruction);
  return MakeSingle(spec, instruction, GivesBool(op) ? DType::kBool : spec.dtype(typed));
}

std::unique_ptr<Op> MakeGelu(OpSpec& spec) {
  const auto form = spec.Get<std::string>("approximate", "none");
  if (form != "none" && form != "tanh") spec.Refuse("unknown approximation ", Quoted(form));
  return MakeMap(spec, form == "tanh" ? MapOp::kGeluTanh : MapOp::kGelu);
}

std::unique_ptr<Op> MakeMod(OpSpec& spec) {
  return MakeMap(spec, spec.Flag("fmod") ? MapOp::kFmod : MapOp::kMod);
}

std::unique_ptr<Op> MakeCast(OpSpec& spec) {
  IgnoreFloat8Attributes(spec);
  const DType to = spec.DTypeAttribute("to");
  const kernels::MapFn cast = spec.kernels().find_cast(spec.dtype(0), to);
  if (cast == nullptr && to != DType::kUndefined) {
    spec.RefuseInputs("a cast from ", spec.type(0), " to ", to, " is not supported");
  }
  return MakeSingle(spec, {.function = cast}, to);
}

std::unique_ptr<Op> MakeChain(OpSpec& spec) {
  const Graph& chain = *spec.Required<std::shared_ptr<Graph>>("chain");
  ElementwiseProgram program;
  std::map<const Value*, int> register_of;
  for (const Port& input : chain.inputs()) {
    register_of[input.value] =
        program.AddInput(ElementSize(input.value->type.dtype), spec.kernels());
  }
  std::string detail;
  for (const Node& node : chain.nodes()) {
    Instruction instruction = ElementwiseOp::InstructionOf(node, spec.kernels());
    spec.ExpectKernel(instruction.function);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      instruction.operands[i] = register_of.at(node.inputs[i]);
    }
    register_of[node.output()] = program.AddInstruction(instruction);
    detail += Cat(detail.empty() ? "" : ", ", OpLabel(node.type));
  }
  spec.SetOutputType(chain.nodes().back().output()->type);
  return std::make_unique<ElementwiseOp>(std::move(program), std::move(detail));
}

Value* LowerCast(OpSpec& spec, Builder& /*builder*/) {
  IgnoreFloat8Attributes(spec);
  return spec.type(0) == Type{spec.DTypeAttribute("to")} ? spec.input(0) : nullptr;
}

Value* LowerCastLike(OpSpec& spec, Builder& builder) {
  IgnoreFloat8Attributes(spec);
  return spec.ok() ? CastTo(builder, spec.input(0), spec.dtype(1)) : nullptr;
}

Value* LowerClip(OpSpec& spec, Builder& builder) {
  if (spec.has_input(1) && spec.has_input(2)) return nullptr;
  const auto bound = [&](int i, double otherwise) {
    return spec.has_input(i) ? spec.input(i) : builder.Scalar(otherwise, spec.dtype(0));
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return builder.Emit("Clip", {spec.input(0), bound(1, -kInfinity), bound(2, kInfinity)});
}

Value* LowerPow(OpSpec& spec, Builder& builder) {
  if (!spec.ok()) return nullptr;
  Value* base = spec.input(0);
  Value* exponent = spec.input(1);
  if (base->type != exponent->type) {
    // An integer base may have a fractional exponent.
    const DType common = spec.dtype(0) == DType::kF32 ? DType::kF32 : DType::kF64;
    Value* power =
        builder.Emit("Pow", {CastTo(builder, base, common), CastTo(builder, exponent, common)});
    return CastTo(builder, power, spec.dtype(0));
  }
  // Squares and cubes are what normalisations and GELU spell out, and std::pow is slow.
  const std::optional<float> power = exponent->AsScalar();
  if (power != 2.0F && power != 3.0F) return nullptr;
  Value* square = builder.Emit("Mul", {base, base});
  return power == 2.0F ? square : builder.Emit("Mul", {square, base});
}

Value* LowerVariadic(OpSpec& spec, Builder& builder) {
  return spec.input_count() == 2 ? nullptr : FoldInputs(spec, builder, spec.node().type);
}

Value* LowerSum(OpSpec& spec, Builder& builder) { return FoldInputs(spec, builder, "Add"); }

Value* LowerMean(OpSpec& spec, Builder& builder) {
  return builder.Emit("Div",
                      {LowerSum(spec, builder), builder.Scalar(spec.input_count(), spec.dtype(0))});
}

}  // namespace stator::ops
