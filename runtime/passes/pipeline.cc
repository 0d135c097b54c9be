#include "runtime/passes/pipeline.h"

#include "runtime/analysis/analyzer.h"
#include "runtime/passes/chosen_rows.h"
#include "runtime/passes/dequantize.h"
#include "runtime/passes/half_precision.h"
#include "runtime/passes/rules.h"
#include "runtime/passes/siblings.h"
#include "runtime/passes/winograd.h"

namespace stator {
namespace {

using namespace rules;  // NOLINT(google-build-using-namespace)

class Rewriter {
 public:
  Rewriter(Graph& graph, Analyzer& analyzer, const Problems& problems)
      : graph_(graph), analyzer_(analyzer), problems_(problems) {}

  // Offers each node to the rules until one takes it. What a rule emits is seen by later nodes, so
  // one walk is enough for a product to gather its bias, its residual and its activation.
  void Forwards(std::initializer_list<Rule*> rules) {
    for (auto node = graph_.nodes().begin(); node != graph_.nodes().end(); ++node)
      Offer(node, rules);
    graph_.Sweep();
  }

  void Backwards(std::initializer_list<Rule*> rules) {
    for (auto node = graph_.nodes().end(); node != graph_.nodes().begin();) Offer(--node, rules);
    graph_.Sweep();
  }

 private:
  void Offer(Graph::Position node, std::initializer_list<Rule*> rules) {
    if (node->erased || !problems_.empty()) return;
    const auto analyze = [&](Graph::Position added) { analyzer_.AnalyzeNode(graph_, added); };
    Builder builder(graph_, node, analyze);
    for (Rule* rule : rules) {
      Value* original = node->output();
      Value* replacement = rule(*node, builder);
      if (replacement == nullptr) continue;
      // Later nodes know the value's dimensions by the original's symbols.
      if (replacement->producer != nullptr && original->shape.has_rank()) {
        replacement->shape = original->shape;
      }
      graph_.Replace(original, replacement);
      Graph::EraseIfUnused(original);
      return;
    }
  }

  Graph& graph_;
  Analyzer& analyzer_;
  const Problems& problems_;
};

void Fuse(Graph& graph, const Target& target, Analyzer& analyzer, const Problems& problems) {
  Rewriter rewrite(graph, analyzer, problems);
  rewrite.Forwards({FuseSlicedBags, FuseListedBags});
  for (const Node& node : graph.nodes()) {
    for (Graph* subgraph : SubgraphsOf(node)) Fuse(*subgraph, target, analyzer, problems);
  }
  rewrite.Forwards({NarrowScalars});
  rewrite.Forwards({FuseByteRounding, FuseRequantizeScale});
  if (target.has_quantized_products) rewrite.Forwards({NoteInputGrid});
  // Recognise what exporters spell out, while it still looks as they wrote it.
  rewrite.Forwards({FindTransposeInReshapes, FuseGelu, FuseGeluTanh, FuseGatedActivation,
                    FuseLayerNorm, FuseLayerNormWeights, FuseAttention, FuseAttentionResult,
                    FuseOneHotProduct});
  // Settle the layout.
  rewrite.Forwards({MergeTransposes, ReadShapeBeforeTranspose, SinkThroughElementwise,
                    SinkThroughConcat, SinkThroughPad, SinkThroughReduction, SinkThroughResize});
  // Give products what follows them.
  rewrite.Forwards({FuseTransposeIntoMatMul, FoldScaleIntoWeights, FuseIntegerScale, FuseBias,
                    FuseResidual, FuseActivation});
  // Only now, since a product that takes the transpose leaves no views to bind.
  rewrite.Forwards({TransposeAsView});
  if (problems.empty()) ChooseRowsEarly(graph, analyzer);
  if (target.has_causal_attention) rewrite.Forwards({FuseCausalMask});
  if (target.wants_joined_projections) rewrite.Forwards({JoinProjections, ReadProjectionsInPlace});
  if (target.wants_fused_norms) rewrite.Forwards({FuseNormTerms, FuseRmsNorm});
  if (target.wants_half_storage) rewrite.Forwards({StoreInHalves});
  if (target.wants_winograd_tiles) ChooseWinogradTiles(graph);
}

void FuseChains(Graph& graph, Analyzer& analyzer, const Problems& problems) {
  for (const Node& node : graph.nodes()) {
    for (Graph* subgraph : SubgraphsOf(node)) FuseChains(*subgraph, analyzer, problems);
  }
  Rewriter(graph, analyzer, problems).Backwards({FuseElementwiseChain});
  if (problems.empty()) MergeEmbeddingBags(graph, analyzer);
}

}  // namespace

void RunLoadPasses(Graph& graph, const Target& target, bool fuse, Problems& problems,
                   absl::FunctionRef<void(Analyzer&)> before_chains) {
  WidenHalfPrecision(graph);
  Analyzer analyzer(problems);
  analyzer.AnalyzeModel(graph);
  if (!target.has_quantized_products && problems.empty()) WidenQuantizedProducts(graph, analyzer);
  if (fuse && problems.empty()) Fuse(graph, target, analyzer, problems);
  if (problems.empty()) before_chains(analyzer);
  if (fuse && problems.empty()) FuseChains(graph, analyzer, problems);
}

}  // namespace stator
