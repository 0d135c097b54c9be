#include "runtime/ops/elementwise/elementwise.h"

#include <map>

#include "runtime/core/broadcast.h"
#include "runtime/ops/elementwise/factories.h"

namespace stator::ops {
namespace {

using kernels::MapOp;
using Instruction = ElementwiseProgram::Instruction;

DType ResultOf(MapOp op, DType operand) {
  using enum MapOp;
  const bool is_test = op == kEqual || op == kGreater || op == kGreaterOrEqual || op == kLess ||
                       op == kLessOrEqual || op == kIsInf || op == kIsNaN;
  return is_test ? DType::kBool : op == kSortKey ? DType::kU64 : operand;
}

kernels::gpu::Function ReadMeaning(OpSpec& spec, MapOp op, DType type) {
  kernels::gpu::Function meaning = {op, type};
  if (op == MapOp::kElu) meaning.alpha = spec.Get("alpha", 1.0F);
  if (op == MapOp::kLeakyRelu) meaning.alpha = spec.Get("alpha", 0.01F);
  if (op == MapOp::kHardSigmoid) {
    meaning.alpha = spec.Get("alpha", 0.2F);
    meaning.beta = spec.Get("beta", 0.5F);
  }
  if (op == MapOp::kRequantize) {
    meaning.alpha = spec.Required<float>("scale");
    meaning.beta = spec.Required<float>("zero");
  }
  if (op == MapOp::kIsInf) {
    meaning.alpha = spec.Flag("detect_negative", true) ? 1 : 0;
    meaning.beta = spec.Flag("detect_positive", true) ? 1 : 0;
  }
  return meaning;
}

Instruction CastOf(const OpSpec& spec, DType from, DType to) {
  return {.function = spec.kernels().find_cast(from, to), .meaning = {.type = from, .cast_to = to}};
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

}  // namespace

ElementwiseOp::ElementwiseOp(ElementwiseProgram program, std::string detail)
    : KernelOp({.may_overwrite = InputSet::All(), .is_elementwise = true}),
      program_(std::move(program)),
      detail_(std::move(detail)) {}

Instruction ElementwiseOp::InstructionOf(const Node& node, const OpSpec& outer) {
  const std::unique_ptr<Op> op = outer.MakeInner(node);
  assert(op->traits().is_elementwise);
  return static_cast<const ElementwiseOp&>(*op).program_.instructions().front();
}

absl::Status ElementwiseOp::InferShapes(ShapeContext& context) const {
  Shape& output = context.output() = context.shape(0);
  for (int i = 1; i < context.input_count(); ++i) {
    if (FitsWithin(context.shape(i), output)) continue;
    STATOR_RETURN_IF_ERROR(BroadcastWith(context.shape(i), output));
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

[[gnu::flatten]] void ElementwiseOp::Configure(BindContext& context, Params& params) const {
  std::array<const Shape*, ElementwiseProgram::kMaxInputs> shapes = {};
  for (int i = 0; i < context.input_count(); ++i) shapes[i] = &context.shape(i);
  program_.Bind(shapes, context.output(), context, params);
}

void ElementwiseOp::Run(const Params& params, Frame& frame) const {
  program_.Run(params, [&](int i) { return frame.input(i); }, frame.output(), frame);
}

std::unique_ptr<Op> MakeMap(OpSpec& spec, MapOp op) {
  const int typed = op == MapOp::kWhere ? 1 : 0;
  if (op == MapOp::kWhere) spec.ExpectDType(0, DType::kBool);
  for (int i = typed + 1; i < spec.input_count(); ++i) spec.ExpectType(i, spec.type(typed));
  Instruction instruction;
  instruction.function = spec.ExpectKernel(spec.kernels().find_map(op, spec.dtype(typed)), typed);
  instruction.meaning = ReadMeaning(spec, op, spec.dtype(typed));
  return MakeSingle(spec, instruction, ResultOf(op, spec.dtype(typed)));
}

std::unique_ptr<Op> MakeGelu(OpSpec& spec) {
  const bool is_exact = spec.Choice("approximate", {"none", "tanh"}) == 0;
  return MakeMap(spec, is_exact ? MapOp::kGelu : MapOp::kGeluTanh);
}

std::unique_ptr<Op> MakeBitShift(OpSpec& spec) {
  spec.Required<std::string>("direction");
  const bool left = spec.Choice("direction", {"LEFT", "RIGHT"}) == 0;
  return MakeMap(spec, left ? MapOp::kShiftLeft : MapOp::kShiftRight);
}

std::unique_ptr<Op> MakeBitCast(OpSpec& spec) {
  const DType to = spec.DTypeAttribute("to");
  const size_t size = ElementSize(to);
  if (size != ElementSize(spec.dtype(0))) {
    spec.RefuseInputs("the bits of ", spec.type(0), " cannot be taken as ", to);
  }
  using enum kernels::ElementType;
  const DType bits = size == 1 ? kU8 : size == 2 ? kU16 : size == 4 ? kU32 : kU64;
  return MakeSingle(spec, CastOf(spec, bits, bits), to);
}

std::unique_ptr<Op> MakeMod(OpSpec& spec) {
  return MakeMap(spec, spec.Flag("fmod") ? MapOp::kFmod : MapOp::kMod);
}

std::unique_ptr<Op> MakeCast(OpSpec& spec) {
  spec.Ignore("saturate");  // Both are for 8-bit floats.
  spec.Ignore("round_mode");
  const DType to = spec.DTypeAttribute("to");
  const Instruction cast = CastOf(spec, spec.dtype(0), to);
  if (cast.function == nullptr && to != DType::kUndefined) {
    spec.RefuseInputs("a cast from ", spec.type(0), " to ", to, " is not supported");
  }
  return MakeSingle(spec, cast, to);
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
    Instruction instruction = ElementwiseOp::InstructionOf(node, spec);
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

}  // namespace stator::ops
