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
    {"Acos", 1, 1, Map<kAcos>},
    {"Acosh", 1, 1, Map<kAcosh>},
    {"Add", 2, 2, Map<kAdd>},
    {"AffineGrid", 2, 2, nullptr, LowerAffineGrid},
    {"And", 2, 2, Map<kAnd>},
    {"ArgMax", 1, 1, MakeArgMax},
    {"ArgMin", 1, 1, MakeArgMin},
    {"Asin", 1, 1, Map<kAsin>},
    {"Asinh", 1, 1, Map<kAsinh>},
    {"Atan", 1, 1, Map<kAtan>},
    {"Atanh", 1, 1, Map<kAtanh>},
    {"Attention", 3, 7, nullptr, LowerAttention, 4},
    {"AveragePool", 1, 1, nullptr, LowerPool},
    {"BatchNormalization", 5, 5, nullptr, LowerBatchNorm},
    {"BitCast", 1, 1, MakeBitCast},
    {"BitShift", 2, 2, MakeBitShift},
    {"BitwiseAnd", 2, 2, Map<kBitAnd>},
    {"BitwiseNot", 1, 1, nullptr, LowerBitwiseNot},
    {"BitwiseOr", 2, 2, Map<kBitOr>},
    {"BitwiseXor", 2, 2, Map<kBitXor>},
    {"BlackmanWindow", 1, 1, nullptr, LowerBlackmanWindow},
    {"Cast", 1, 1, MakeCast, LowerCast},
    {"CastLike", 2, 2, nullptr, LowerCastLike},
    {"Ceil", 1, 1, Map<kCeil>},
    {"Celu", 1, 1, nullptr, LowerCelu},
    {"CenterCropPad", 2, 2, nullptr, LowerCenterCropPad},
    {"Clip", 1, 3, Map<kClip>, LowerClip},
    {"Compress", 2, 2, nullptr, LowerCompress},
    {"Concat", 1, kMany, MakeConcat, LowerStringMove},
    {"ConcatFromSequence", 1, 1, MakeConcatFromSequence},
    {"ConstantOfShape", 1, 1, nullptr, LowerConstantOfShape},
    {"Conv", 2, 3, nullptr, LowerConv},
    {"ConvInteger", 2, 4, nullptr, LowerConvInteger},
    {"ConvTranspose", 2, 3, nullptr, LowerConvTranspose},
    {"Cos", 1, 1, Map<kCos>},
    {"Cosh", 1, 1, Map<kCosh>},
    {"CumProd", 2, 2, MakeCumProd},
    {"CumSum", 2, 2, MakeCumSum},
    {"DFT", 1, 3, nullptr, LowerDft},
    {"DepthToSpace", 1, 1, nullptr, LowerDepthToSpace},
    {"DequantizeLinear", 2, 3, nullptr, LowerDequantize},
    {"Div", 2, 2, Map<kDiv>},
    {"Dropout", 1, 3, nullptr, LowerDropout, 2},
    {"DynamicQuantizeLinear", 1, 1, nullptr, LowerDynamicQuantize, 3},
    {"Einsum", 1, kMany, nullptr, LowerEinsum},
    {"Elu", 1, 1, Map<kElu>},
    {"Equal", 2, 2, MakeEqual},
    {"Erf", 1, 1, Map<kErf>},
    {"Exp", 1, 1, Map<kExp>},
    {"Expand", 2, 2, MakeExpand, LowerStringMove},
    {"EyeLike", 1, 1, nullptr, LowerEyeLike},
    {"Flatten", 1, 1, MakeFlatten},
    {"Floor", 1, 1, Map<kFloor>},
    {"GRU", 3, 6, nullptr, LowerGru, 2},
    {"Gather", 2, 2, MakeGather},
    {"GatherElements", 2, 2, MakeGatherElements, LowerStringMove},
    {"GatherND", 2, 2, MakeGatherND, LowerStringMove},
    {"Gelu", 1, 1, MakeGelu},
    {"Gemm", 2, 3, nullptr, LowerGemm},
    {"GlobalAveragePool", 1, 1, nullptr, LowerGlobalAveragePool},
    {"GlobalLpPool", 1, 1, nullptr, LowerGlobalLpPool},
    {"GlobalMaxPool", 1, 1, nullptr, LowerGlobalMaxPool},
    {"Greater", 2, 2, Map<kGreater>},
    {"GreaterOrEqual", 2, 2, Map<kGreaterOrEqual>},
    {"GridSample", 2, 2, nullptr, LowerGridSample},
    {"GroupNormalization", 3, 3, nullptr, LowerGroupNorm},
    {"HammingWindow", 1, 1, nullptr, LowerHammingWindow},
    {"HannWindow", 1, 1, nullptr, LowerHannWindow},
    {"HardSigmoid", 1, 1, Map<kHardSigmoid>},
    {"HardSwish", 1, 1, Map<kHardSwish>},
    {"Hardmax", 1, 1, nullptr, LowerHardmax},
    {"Identity", 1, 1, nullptr, LowerIdentity},
    {"If", 1, kMany, MakeIf, nullptr, kMany},
    {"InstanceNormalization", 3, 3, nullptr, LowerInstanceNorm},
    {"IsInf", 1, 1, Map<kIsInf>},
    {"IsNaN", 1, 1, Map<kIsNaN>},
    {"LRN", 1, 1, nullptr, LowerLocalResponseNorm},
    {"LSTM", 3, 8, nullptr, LowerLstm, 3},
    {"LayerNormalization", 2, 3, nullptr, LowerLayerNorm, 3},
    {"LeakyRelu", 1, 1, Map<kLeakyRelu>},
    {"Less", 2, 2, Map<kLess>},
    {"LessOrEqual", 2, 2, Map<kLessOrEqual>},
    {"Log", 1, 1, Map<kLog>},
    {"LogSoftmax", 1, 1, MakeLogSoftmax, LowerSoftmax},
    {"Loop", 2, kMany, MakeLoop, nullptr, kMany},
    {"LpNormalization", 1, 1, nullptr, LowerLpNorm},
    {"LpPool", 1, 1, nullptr, LowerLpPool},
    {"MatMul", 2, 2, nullptr, LowerMatMul},
    {"MatMulInteger", 2, 4, nullptr, LowerMatMulInteger},
    {"Max", 1, kMany, Map<kMax>, LowerVariadic},
    {"MaxPool", 1, 1, nullptr, LowerPool, 2},
    {"MaxUnpool", 2, 2, nullptr, LowerMaxUnpool},
    {"Mean", 1, kMany, nullptr, LowerMean},
    {"MeanVarianceNormalization", 1, 1, nullptr, LowerMeanVarianceNorm},
    {"Min", 1, kMany, Map<kMin>, LowerVariadic},
    {"Mish", 1, 1, nullptr, LowerMish},
    {"Mod", 2, 2, MakeMod},
    {"Mul", 2, 2, Map<kMul>},
    {"Neg", 1, 1, Map<kNeg>},
    {"NegativeLogLikelihoodLoss", 2, 3, nullptr, LowerLikelihoodLoss},
    {"NonMaxSuppression", 2, 5, nullptr, LowerNonMaxSuppression},
    {"NonZero", 1, 1, MakeNonZero},
    {"Not", 1, 1, Map<kNot>},
    {"OneHot", 3, 3, nullptr, LowerOneHot},
    {"Optional", 1, 1, nullptr, LowerIdentity},
    {"OptionalGetElement", 1, 1, nullptr, LowerIdentity},
    {"OptionalHasElement", 0, 1, nullptr, LowerHasElement},
    {"Or", 2, 2, Map<kOr>},
    {"PRelu", 2, 2, Map<kPRelu>},
    {"Pad", 2, 4, MakePad, LowerPad},
    {"Pow", 2, 2, Map<kPow>, LowerPow},
    {"QLinearConv", 8, 9, nullptr, LowerQLinearConv},
    {"QLinearMatMul", 8, 8, nullptr, LowerQLinearMatMul},
    {"QuantizeLinear", 2, 3, nullptr, LowerQuantize},
    {"RMSNormalization", 2, 2, nullptr, LowerRmsNorm},
    {"RNN", 3, 6, nullptr, LowerRnn, 2},
    {"Range", 3, 3, MakeRange},
    {"Reciprocal", 1, 1, Map<kReciprocal>},
    {"ReduceL1", 1, 2, nullptr, LowerReduceL1},
    {"ReduceL2", 1, 2, nullptr, LowerReduceL2},
    {"ReduceLogSum", 1, 2, nullptr, LowerReduceLogSum},
    {"ReduceLogSumExp", 1, 2, nullptr, LowerReduceLogSumExp},
    {"ReduceMax", 1, 2, Reduce<ReduceOp::kMax>, LowerReduceExtreme},
    {"ReduceMean", 1, 2, Reduce<ReduceOp::kMean>, LowerReduceMean},
    {"ReduceMin", 1, 2, Reduce<ReduceOp::kMin>, LowerReduceExtreme},
    {"ReduceProd", 1, 2, Reduce<ReduceOp::kProduct>},
    {"ReduceSum", 1, 2, Reduce<ReduceOp::kSum>},
    {"ReduceSumSquare", 1, 2, nullptr, LowerReduceSumSquare},
    {"Relu", 1, 1, Map<kRelu>},
    {"Reshape", 2, 2, MakeReshape},
    {"Resize", 1, 4, MakeResize, LowerResize},
    {"ReverseSequence", 2, 2, nullptr, LowerReverseSequence},
    {"RoiAlign", 3, 3, nullptr, LowerRoiAlign},
    {"RotaryEmbedding", 3, 4, nullptr, LowerRotaryEmbedding},
    {"Round", 1, 1, Map<kRound>},
    {"STFT", 2, 4, nullptr, LowerStft},
    {"ScatterElements", 3, 3, MakeScatterElements},
    {"ScatterND", 3, 3, MakeScatterND},
    {"Selu", 1, 1, nullptr, LowerSelu},
    {"SequenceAt", 2, 2, MakeSequenceAt},
    {"SequenceConstruct", 1, kMany, MakeSequenceConstruct},
    {"SequenceEmpty", 0, 0, MakeSequenceEmpty},
    {"SequenceErase", 1, 2, MakeSequenceErase},
    {"SequenceInsert", 2, 3, MakeSequenceInsert},
    {"SequenceLength", 1, 1, MakeSequenceLength},
    {"Shape", 1, 1, MakeShape},
    {"Shrink", 1, 1, nullptr, LowerShrink},
    {"Sigmoid", 1, 1, Map<kSigmoid>},
    {"Sign", 1, 1, Map<kSign>},
    {"SimplifiedLayerNormalization", 2, 2, nullptr, LowerRmsNorm},
    {"Sin", 1, 1, Map<kSin>},
    {"Sinh", 1, 1, Map<kSinh>},
    {"Size", 1, 1, nullptr, LowerSize},
    {"Slice", 3, 5, MakeSlice, LowerStringMove},
    {"Softmax", 1, 1, MakeSoftmax, LowerSoftmax},
    {"SoftmaxCrossEntropyLoss", 2, 3, nullptr, LowerCrossEntropyLoss, 2},
    {"Softplus", 1, 1, Map<kSoftplus>},
    {"Softsign", 1, 1, nullptr, LowerSoftsign},
    {"SpaceToDepth", 1, 1, nullptr, LowerSpaceToDepth},
    {"Split", 1, 2, MakeSplit, LowerStringMove, kMany},
    {"SplitToSequence", 1, 2, MakeSplitToSequence},
    {"Sqrt", 1, 1, Map<kSqrt>},
    {"Squeeze", 1, 2, MakeSqueeze},
    {"Sub", 2, 2, Map<kSub>},
    {"Sum", 1, kMany, nullptr, LowerSum},
    {"Swish", 1, 1, nullptr, LowerSwish},
    {"Tan", 1, 1, Map<kTan>},
    {"Tanh", 1, 1, Map<kTanh>},
    {"TensorScatter", 2, 3, nullptr, LowerTensorScatter},
    {"ThresholdedRelu", 1, 1, nullptr, LowerThresholdedRelu},
    {"Tile", 2, 2, MakeTile, LowerStringMove},
    {"TopK", 2, 2, nullptr, LowerTopK, 2},
    {"Transpose", 1, 1, MakeTranspose, LowerStringMove},
    {"Trilu", 1, 2, nullptr, LowerTrilu},
    {"Unique", 1, 1, nullptr, LowerUnique, 4},
    {"Unsqueeze", 2, 2, MakeUnsqueeze},
    {"Where", 3, 3, Map<kWhere>, LowerStringMove},
    {"Xor", 2, 2, Map<kXor>},
    {"stator.Attention", 3, 4, MakeAttention},
    {"stator.AveragePool", 1, 1, MakeAveragePool},
    {"stator.Conv", 2, 4, MakeConv},
    {"stator.DotProducts", 2, 2, MakeDotProducts},
    {"stator.Elementwise", 1, kMany, MakeChain},
    {"stator.EmbeddingBag", 3, 5, MakeEmbeddingBag},
    {"stator.FormatNumbers", 1, 1, MakeFormatNumbers},
    {"stator.GridSample", 2, 2, MakeGridSample},
    {"stator.GroupKeys", 1, 1, MakeGroupKeys, nullptr, 4},
    {"stator.LayerNorm", 1, 3, MakeLayerNorm},
    {"stator.MatMul", 2, 4, MakeMatMul},
    {"stator.MaxPool", 1, 1, MakeMaxPool},
    {"stator.MaxPoolIndices", 1, 1, MakeMaxPoolIndices},
    {"stator.OverlapAdd", 1, 1, MakeOverlapAdd},
    {"stator.ParseNumbers", 1, 1, MakeParseNumbers},
    {"stator.PoolStrings", 1, kMany, MakePoolStrings},
    {"stator.Recurrence", 3, 6, MakeRecurrence, nullptr, 3},
    {"stator.RoiAlign", 3, 3, MakeRoiAlign},
    {"stator.Silu", 1, 1, Map<kSilu>},
    {"stator.SortKey", 1, 1, Map<kSortKey>},
    {"stator.Suppress", 5, 5, MakeSuppress, nullptr, 2},
    {"stator.TopKeys", 2, 2, MakeTopKeys},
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
