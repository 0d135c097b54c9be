#include "runtime/ops/op_table.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "runtime/ops/factories.h"

namespace stator {
namespace ops {
namespace {

using enum kernels::MapOp;
using kernels::ReduceOp;

template <kernels::MapOp kOp>
std::unique_ptr<Op> Map(OpSpec& spec) {
  return MakeMap(spec, kOp);
}

template <ReduceOp kOp>
std::unique_ptr<Op> Reduce(OpSpec& spec) {
  return MakeReduce(spec, kOp);
}

constexpr int kMany = OpEntry::kMany;

// Type, least and most inputs, factory, lowering, most outputs.
constexpr auto kTable = std::to_array<OpEntry>({
    {"Abs", 1, 1, Map<kAbs>},
    {"Add", 2, 2, Map<kAdd>},
    {"And", 2, 2, Map<kAnd>},
    {"ArgMax", 1, 1, MakeArgMax},
    {"ArgMin", 1, 1, MakeArgMin},
    {"AveragePool", 1, 1, nullptr, LowerPool},
    {"BatchNormalization", 5, 5, nullptr, LowerBatchNorm},
    {"Cast", 1, 1, MakeCast, LowerCast},
    {"CastLike", 2, 2, nullptr, LowerCastLike},
    {"Ceil", 1, 1, Map<kCeil>},
    {"Clip", 1, 3, Map<kClip>, LowerClip},
    {"Concat", 1, kMany, MakeConcat},
    {"ConcatFromSequence", 1, 1, MakeConcatFromSequence},
    {"ConstantOfShape", 1, 1, nullptr, LowerConstantOfShape},
    {"Conv", 2, 3, nullptr, LowerConv},
    {"Cos", 1, 1, Map<kCos>},
    {"Div", 2, 2, Map<kDiv>},
    {"Dropout", 1, 3, nullptr, LowerDropout},
    {"Elu", 1, 1, Map<kElu>},
    {"Equal", 2, 2, Map<kEqual>},
    {"Erf", 1, 1, Map<kErf>},
    {"Exp", 1, 1, Map<kExp>},
    {"Expand", 2, 2, MakeExpand},
    {"Flatten", 1, 1, MakeFlatten},
    {"Floor", 1, 1, Map<kFloor>},
    {"Gather", 2, 2, MakeGather},
    {"GatherElements", 2, 2, MakeGatherElements},
    {"GatherND", 2, 2, MakeGatherND},
    {"Gelu", 1, 1, MakeGelu},
    {"Gemm", 2, 3, nullptr, LowerGemm},
    {"GlobalAveragePool", 1, 1, nullptr, LowerGlobalAveragePool},
    {"GlobalMaxPool", 1, 1, nullptr, LowerGlobalMaxPool},
    {"Greater", 2, 2, Map<kGreater>},
    {"GreaterOrEqual", 2, 2, Map<kGreaterOrEqual>},
    {"HardSigmoid", 1, 1, Map<kHardSigmoid>},
    {"HardSwish", 1, 1, Map<kHardSwish>},
    {"Identity", 1, 1, nullptr, LowerIdentity},
    {"If", 1, kMany, MakeIf, nullptr, kMany},
    {"InstanceNormalization", 3, 3, nullptr, LowerInstanceNorm},
    {"IsInf", 1, 1, Map<kIsInf>},
    {"IsNaN", 1, 1, Map<kIsNaN>},
    {"LayerNormalization", 2, 3, nullptr, LowerLayerNorm},
    {"LeakyRelu", 1, 1, Map<kLeakyRelu>},
    {"Less", 2, 2, Map<kLess>},
    {"LessOrEqual", 2, 2, Map<kLessOrEqual>},
    {"Log", 1, 1, Map<kLog>},
    {"LogSoftmax", 1, 1, MakeLogSoftmax},
    {"Loop", 2, kMany, MakeLoop, nullptr, kMany},
    {"MatMul", 2, 2, nullptr, LowerMatMul},
    {"Max", 1, kMany, Map<kMax>, LowerVariadic},
    {"MaxPool", 1, 1, nullptr, LowerPool},
    {"Mean", 1, kMany, nullptr, LowerMean},
    {"Min", 1, kMany, Map<kMin>, LowerVariadic},
    {"Mod", 2, 2, MakeMod},
    {"Mul", 2, 2, Map<kMul>},
    {"Neg", 1, 1, Map<kNeg>},
    {"NonZero", 1, 1, MakeNonZero},
    {"Not", 1, 1, Map<kNot>},
    {"Or", 2, 2, Map<kOr>},
    {"PRelu", 2, 2, Map<kPRelu>},
    {"Pow", 2, 2, Map<kPow>, LowerPow},
    {"Range", 3, 3, MakeRange},
    {"Reciprocal", 1, 1, Map<kReciprocal>},
    {"ReduceL1", 1, 2, nullptr, LowerReduceL1},
    {"ReduceL2", 1, 2, nullptr, LowerReduceL2},
    {"ReduceMax", 1, 2, Reduce<ReduceOp::kMax>},
    {"ReduceMean", 1, 2, Reduce<ReduceOp::kMean>},
    {"ReduceMin", 1, 2, Reduce<ReduceOp::kMin>},
    {"ReduceProd", 1, 2, Reduce<ReduceOp::kProduct>},
    {"ReduceSum", 1, 2, Reduce<ReduceOp::kSum>},
    {"ReduceSumSquare", 1, 2, nullptr, LowerReduceSumSquare},
    {"Relu", 1, 1, Map<kRelu>},
    {"Reshape", 2, 2, MakeReshape},
    {"Round", 1, 1, Map<kRound>},
    {"SequenceAt", 2, 2, MakeSequenceAt},
    {"SequenceConstruct", 1, kMany, MakeSequenceConstruct},
    {"SequenceEmpty", 0, 0, MakeSequenceEmpty},
    {"SequenceInsert", 2, 3, MakeSequenceInsert},
    {"SequenceLength", 1, 1, MakeSequenceLength},
    {"Shape", 1, 1, MakeShape},
    {"Sigmoid", 1, 1, Map<kSigmoid>},
    {"Sign", 1, 1, Map<kSign>},
    {"Sin", 1, 1, Map<kSin>},
    {"Size", 1, 1, nullptr, LowerSize},
    {"Slice", 3, 5, MakeSlice},
    {"Softmax", 1, 1, MakeSoftmax},
    {"Softplus", 1, 1, Map<kSoftplus>},
    {"Split", 1, 2, MakeSplit, nullptr, kMany},
    {"SplitToSequence", 1, 2, MakeSplitToSequence},
    {"Sqrt", 1, 1, Map<kSqrt>},
    {"Squeeze", 1, 2, MakeSqueeze},
    {"Sub", 2, 2, Map<kSub>},
    {"Sum", 1, kMany, nullptr, LowerSum},
    {"Tanh", 1, 1, Map<kTanh>},
    {"Tile", 2, 2, MakeTile},
    {"Transpose", 1, 1, MakeTranspose},
    {"Trilu", 1, 2, nullptr, LowerTrilu},
    {"Unsqueeze", 2, 2, MakeUnsqueeze},
    {"Where", 3, 3, Map<kWhere>},
    {"Xor", 2, 2, Map<kXor>},
    {"stator.Attention", 3, 4, MakeAttention},
    {"stator.AveragePool", 1, 1, MakeAveragePool},
    {"stator.Conv", 2, 4, MakeConv},
    {"stator.Elementwise", 1, kMany, MakeChain},
    {"stator.LayerNorm", 1, 3, MakeLayerNorm},
    {"stator.MatMul", 2, 4, MakeMatMul},
    {"stator.MaxPool", 1, 1, MakeMaxPool},
    {"stator.Silu", 1, 1, Map<kSilu>},
});
static_assert(std::ranges::is_sorted(kTable, {}, &OpEntry::type));

std::atomic<int64_t> lookup_count = 0;

}  // namespace
}  // namespace ops

std::span<const OpEntry> OpTable() { return ops::kTable; }

const OpEntry* FindOp(std::string_view type) {
  ops::lookup_count.fetch_add(1, std::memory_order_relaxed);
  for (const std::span<const OpEntry> table : {OpTable(), ExtensionOpTable()}) {
    const auto entry = std::ranges::lower_bound(table, type, {}, &OpEntry::type);
    if (entry != table.end() && entry->type == type) return &*entry;
  }
  return nullptr;
}

int64_t OpLookupCount() { return ops::lookup_count.load(std::memory_order_relaxed); }

std::string_view OpLabel(std::string_view type) {
  return type.starts_with(kOwnPrefix) ? type.substr(kOwnPrefix.size()) : type;
}

}  // namespace stator
