// The rewrites that make a model faster. Each leaves its results the same, up to rounding.
#pragma once

#include <memory>
#include <span>

#include "runtime/graph/builder.h"

namespace stator::rules {

// Looks at one analysed node. Emits a replacement for its output and returns it, or returns null.
using Rule = Value*(Node&, Builder&);

// activations.cc: functions that exporters spell out.
Rule FuseGelu, FuseGeluTanh, FuseGatedActivation;

// attention.cc
Rule FuseAttention, FuseAttentionResult, FuseCausalMask;

// chains.cc. Must see consumers before their producers.
Rule FuseElementwiseChain;
// A graph of copies of `nodes`, which are in order. `inputs` receives what they read from outside.
std::shared_ptr<Graph> CopyAsChain(std::span<Node* const> nodes, std::vector<Value*>& inputs);

// embedding_bags.cc. Must see the loops before their bodies are fused.
Rule FuseSlicedBags, FuseListedBags;

// epilogues.cc: what follows a MatMul or a Conv.
Rule FoldScaleIntoWeights, FuseIntegerScale, FuseBias, FuseResidual, FuseActivation;

// half_storage.cc. Must come before chains are fused.
Rule StoreInHalves;

// layer_norm.cc. The second two make a GPU's FusedNorm.
Rule FuseLayerNorm, FuseLayerNormWeights, FuseNormTerms, FuseRmsNorm;

// layout.cc: moves the transposes around convolutions downwards until they cancel.
Rule SinkThroughElementwise, SinkThroughConcat, SinkThroughPad, SinkThroughReduction,
    SinkThroughResize;

// one_hot.cc
Rule FuseOneHotProduct;

// projections.cc
Rule JoinProjections, ReadProjectionsInPlace;
// Whether a GPU's one launch for attention surely takes the node.
bool HasShallowHeads(const Node& attention);

// requantize.cc
Rule FuseByteRounding, FuseRequantizeScale, NoteInputGrid;

// scalars.cc
Rule NarrowScalars;

// transposes.cc
Rule MergeTransposes, FindTransposeInReshapes, ReadShapeBeforeTranspose, FuseTransposeIntoMatMul,
    TransposeAsView;
// The permutation of the Transpose that produces `value`; empty if there is none, or no rank.
Ints PermutationOf(const Value* value);
// The permutation that does `first` and then `second`.
Ints Compose(const Ints& first, const Ints& second);
Ints IdentityPermutation(int rank);

}  // namespace stator::rules
