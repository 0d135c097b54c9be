// The factories and lowerings that the table in op_table.cc refers to, by file.
#pragma once

#include "runtime/ops/op_table.h"

namespace stator::ops {

template <class ConcreteOp, auto... kArguments>
std::unique_ptr<Op> Make(OpSpec& spec) {
  return std::make_unique<ConcreteOp>(spec, kArguments...);
}

// attention.cc
OpFactory MakeAttention;

// concat.cc
OpFactory MakeConcat, MakeSplit;

// control_flow.cc
OpFactory MakeIf, MakeLoop;

// conv.cc
OpFactory MakeConv;
Lowering LowerConv;

// conv_transpose.cc
OpFactory MakeOverlapAdd;
Lowering LowerCol2Im, LowerConvTranspose;

// dot_products.cc
OpFactory MakeDotProducts;

// elementwise.cc
std::unique_ptr<Op> MakeMap(OpSpec& spec, kernels::MapOp op);
OpFactory MakeBitCast, MakeBitShift, MakeCast, MakeChain, MakeGelu, MakeMod;

// embedding_bag.cc
OpFactory MakeEmbeddingBag;

// gather.cc
OpFactory MakeGather;

// generators.cc
OpFactory MakeNonZero, MakeRange, MakeShape;

// indexed.cc
OpFactory MakeGatherElements, MakeGatherND, MakeScatterElements, MakeScatterND;

// matmul.cc
OpFactory MakeMatMul;
Lowering LowerGemm, LowerMatMul;

// normalization.cc
OpFactory MakeLayerNorm, MakeLogSoftmax, MakeSoftmax;

// pad.cc
OpFactory MakePad;
Lowering LowerPad;

// pool.cc
OpFactory MakeAveragePool, MakeMaxPool, MakeMaxPoolIndices;
Lowering LowerPool;

// recurrence.cc
OpFactory MakeRecurrence;

// reduce.cc
std::unique_ptr<Op> MakeReduce(OpSpec& spec, kernels::ReduceOp op);
OpFactory MakeArgMax, MakeArgMin, MakeCumProd, MakeCumSum;

// resize.cc
OpFactory MakeResize;
Lowering LowerResize;

// sampling.cc
OpFactory MakeGridSample, MakeRoiAlign;
Lowering LowerGridSample, LowerRoiAlign;

// sequence.cc
OpFactory MakeSequenceAt, MakeSequenceConstruct, MakeSequenceEmpty, MakeSequenceErase,
    MakeSequenceInsert, MakeSequenceLength;

// sequence_pieces.cc
OpFactory MakeConcatFromSequence, MakeSplitToSequence;

// sorting.cc
OpFactory MakeGroupKeys, MakeTopKeys;
Lowering LowerTopK, LowerUnique;

// sparse.cc
OpFactory MakeCoalesce, MakeFlattenIndices, MakeSparseMatMul;

// strided.cc
OpFactory MakeExpand, MakeSlice, MakeTile, MakeTranspose;

// strings.cc
OpFactory MakeEqual, MakeFormatNumbers, MakeParseNumbers, MakePoolStrings;
Lowering LowerStringMove;

// suppression.cc
OpFactory MakeSuppress;
Lowering LowerNonMaxSuppression;

// views.cc
OpFactory MakeFlatten, MakeReshape, MakeSqueeze, MakeUnsqueeze;
Lowering LowerDropout, LowerHasElement, LowerIdentity;

// composed/arithmetic.cc
Lowering LowerBitwiseNot, LowerCast, LowerCastLike, LowerCelu, LowerClip, LowerMean, LowerMish,
    LowerPow, LowerSelu, LowerShrink, LowerSoftsign, LowerSum, LowerSwish, LowerThresholdedRelu,
    LowerVariadic;

// composed/einsum.cc
Lowering LowerEinsum;

// composed/norms.cc
Lowering LowerBatchNorm, LowerGroupNorm, LowerHardmax, LowerInstanceNorm, LowerLayerNorm,
    LowerLocalResponseNorm, LowerLpNorm, LowerMeanVarianceNorm, LowerRmsNorm, LowerSoftmax;

// composed/quantization.cc
Lowering LowerConvInteger, LowerDequantize, LowerDynamicQuantize, LowerMatMulInteger,
    LowerQLinearConv, LowerQLinearMatMul, LowerQuantize;

// composed/rearrangements.cc
Lowering LowerAffineGrid, LowerCenterCropPad, LowerCompress, LowerConstantOfShape,
    LowerDepthToSpace, LowerEyeLike, LowerMaxUnpool, LowerOneHot, LowerReverseSequence, LowerSize,
    LowerSpaceToDepth, LowerTensorScatter, LowerTrilu;

// composed/recurrent.cc
Lowering LowerGru, LowerLstm, LowerRnn;

// composed/reductions.cc
Lowering LowerCrossEntropyLoss, LowerGlobalAveragePool, LowerGlobalLpPool, LowerGlobalMaxPool,
    LowerLikelihoodLoss, LowerLpPool, LowerReduceExtreme, LowerReduceL1, LowerReduceL2,
    LowerReduceLogSum, LowerReduceLogSumExp, LowerReduceMean, LowerReduceSumSquare;

// composed/signal.cc
Lowering LowerBlackmanWindow, LowerDft, LowerHammingWindow, LowerHannWindow, LowerStft;

// composed/transformer.cc
Lowering LowerAttention, LowerRotaryEmbedding;

}  // namespace stator::ops
