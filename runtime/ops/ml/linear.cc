// Linear models: one matrix product.
#include "runtime/ops/ml/common.h"
#include "runtime/ops/ml/factories.h"

namespace stator::ops::ml {
namespace {

// [rows, targets]. Null if refused.
Term LinearScores(OpSpec& spec, Builder& builder, int64_t targets) {
  const auto coefficients = ListOf<FloatList>(spec, "coefficients");
  const auto intercepts = ListOf<FloatList>(spec, "intercepts");
  if (targets < 1 || coefficients.empty() || std::ssize(coefficients) % targets != 0 ||
      (!intercepts.empty() && std::ssize(intercepts) != targets)) {
    spec.Refuse(coefficients.size(), " coefficients and ", intercepts.size(),
                " intercepts do not suit ", targets, " targets");
  }
  const Term rows = RowsOf(spec, builder);
  if (!spec.ok()) return builder.Of(nullptr);
  const Term weights = builder.Constant(VectorOf(coefficients)).Reshape({targets, -1});
  const Term product = rows.Cast(DType::kF32).Apply("Gemm", {weights}, {{"transB", int64_t{1}}});
  return intercepts.empty() ? product : product + builder.Constant(VectorOf(intercepts));
}

}  // namespace

Value* LowerLinearClassifier(OpSpec& spec, Builder& builder) {
  spec.Ignore("multi_class");  // Says how it was trained.
  const PostTransform transform = ReadPostTransform(spec);
  const SharedTensor classes = OneListOf(spec, {"classlabels_ints", "classlabels_strings"});
  const int64_t class_count = classes ? classes->shape()[0] : 1;
  const bool has_one_score = class_count == 2 && ListOf<FloatList>(spec, "intercepts").size() == 1;
  const Term scores = LinearScores(spec, builder, has_one_score ? 1 : class_count);
  if (scores == nullptr) return nullptr;
  const Term labels = builder.Constant(classes);
  if (!has_one_score) {
    builder.Provide(1, Transform(scores, transform));
    return LabelOfBest(labels, scores);
  }
  const bool is_probability =
      transform == PostTransform::kNone || transform == PostTransform::kProbit;
  builder.Provide(1, Transform(BothClasses(builder, scores, is_probability), transform));
  return LabelAbove(labels, scores, 0);
}

Value* LowerLinearRegressor(OpSpec& spec, Builder& builder) {
  const PostTransform transform = ReadPostTransform(spec);
  const Term scores = LinearScores(spec, builder, spec.Int("targets", 1));
  return scores != nullptr ? Transform(scores, transform) : scores;
}

}  // namespace stator::ops::ml
