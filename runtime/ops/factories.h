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

// elementwise.cc
std::unique_ptr<Op> MakeMap(OpSpec& spec, kernels::MapOp op);
OpFactory MakeCast, MakeChain, MakeGelu, MakeMod;
Lowering LowerCast, LowerCastLike, LowerClip, LowerMean, LowerPow, LowerSum, LowerVariadic;

// gather.cc
OpFactory MakeGather, MakeGatherElements, MakeGatherND;

// generators.cc
OpFactory MakeNonZero, MakeRange, MakeShape;
Lowering LowerConstantOfShape, LowerSize, LowerTrilu;

// matmul.cc
OpFactory MakeMatMul;
Lowering LowerGemm, LowerMatMul;

// normalization.cc
OpFactory MakeLayerNorm, MakeLogSoftmax, MakeSoftmax;
Lowering LowerBatchNorm, LowerInstanceNorm, LowerLayerNorm;

// pool.cc
OpFactory MakeAveragePool, MakeMaxPool;
Lowering LowerGlobalAveragePool, LowerGlobalMaxPool, LowerPool;

// reduce.cc
std::unique_ptr<Op> MakeReduce(OpSpec& spec, kernels::ReduceOp op);
OpFactory MakeArgMax, MakeArgMin;
Lowering LowerReduceL1, LowerReduceL2, LowerReduceSumSquare;

// sequence.cc
OpFactory MakeConcatFromSequence, MakeSequenceAt, MakeSequenceConstruct, MakeSequenceEmpty,
    MakeSequenceInsert, MakeSequenceLength, MakeSplitToSequence;

// strided.cc
OpFactory MakeExpand, MakeSlice, MakeTile, MakeTranspose;

// views.cc
OpFactory MakeFlatten, MakeReshape, MakeSqueeze, MakeUnsqueeze;
Lowering LowerDropout, LowerIdentity;

}  // namespace stator::ops
