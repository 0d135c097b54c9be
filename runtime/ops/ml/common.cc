#include "runtime/ops/ml/common.h"

#include <numbers>

#include "runtime/core/strings.h"

namespace stator::ops::ml {
namespace {

SharedTensor FindList(OpSpec& spec, std::string_view name) {
  if (const auto* list = spec.Find<FloatList>(name)) return Share(VectorOf(*list));
  if (const auto* list = spec.Find<Ints>(name)) return Share(VectorOf(*list));
  if (const auto* list = spec.Find<StringList>(name)) return Share(VectorOf(*list));
  return spec.Get(name, SharedTensor());
}

// Scores of 0 stay out of the sum, and stay 0.
Term SoftmaxOfNonZero(const Term& scores) {
  constexpr double kZero = 1e-7;  // As ONNX Runtime has it.
  const Term left_out = scores.Like(-std::numeric_limits<double>::infinity());
  return (scores.Apply("Abs") <= kZero).Select(left_out, scores).Apply("Softmax");
}

// The quantile of the normal distribution. Winitzki's closed form for the inverse of erf is within
// 0.2%, and each of Newton's steps doubles the digits.
Term Probit(const Term& probability) {
  using std::numbers::pi;
  constexpr double kA = 0.147;
  constexpr int kNewtonSteps = 3;
  const Term y = 2 * probability.Cast(DType::kF64) - 1;
  const Term log = ((1 - y) * (1 + y)).Apply("Log");
  const Term half = 2 / (pi * kA) + log / 2;
  const Term guess =
      y.Apply("Sign") * ((half * half - log / kA).Apply("Sqrt") - half).Apply("Sqrt");
  Term x = guess;
  for (int step = 0; step < kNewtonSteps; ++step) {
    x = x - (x.Apply("Erf") - y) * (x * x).Apply("Exp") / (2 * std::numbers::inv_sqrtpi);
  }
  return (guess.Apply("IsInf").Select(guess, x) * std::numbers::sqrt2).Cast(probability.dtype());
}

}  // namespace

Tensor VectorOf(std::span<const float> numbers) {
  return Tensor({{DType::kF32}, {std::ssize(numbers)}, numbers.size_bytes(), numbers.data()});
}

Tensor VectorOf(std::span<const int64_t> numbers) {
  return Tensor({{DType::kI64}, {std::ssize(numbers)}, numbers.size_bytes(), numbers.data()});
}

Tensor VectorOf(std::span<const std::string> strings) {
  return {DType::kString, {std::ssize(strings)}, PackStrings(strings)};
}

SharedTensor OneListOf(OpSpec& spec, std::initializer_list<std::string_view> names) {
  std::vector<SharedTensor> found;
  std::string quoted;
  for (const std::string_view name : names) {
    SharedTensor list = FindList(spec, name);
    if (list != nullptr && list->shape().elements() > 0) found.push_back(std::move(list));
    quoted += Cat(quoted.empty() ? "'" : ", '", name, "'");
  }
  if (found.size() == 1 && found.front()->shape().rank() == 1) return found.front();
  spec.Refuse("exactly one of ", quoted, " must hold a list");
  return nullptr;
}

Term RowsOf(OpSpec& spec, Builder& builder, int input) {
  const Term x = builder.Input(input);
  spec.ExpectPlain(input);
  if (x->shape.has_rank()) spec.ExpectRank(input, 1, 2);
  return x.rank() == 2 || !spec.ok() ? x : x.Apply("Flatten", {}, {{"axis", int64_t{-1}}});
}

Term WithColumns(OpSpec& spec, const Term& x, int64_t count) {
  if (x.rank() < 1 || !x->shape.dim(-1).is_number()) return x.Reshape({x.Sizes(0, -1), count});
  if (x->shape[-1] != count) spec.RefuseInputs("expected ", count, " columns, got ", x->shape);
  return x;
}

PostTransform ReadPostTransform(OpSpec& spec) {
  return static_cast<PostTransform>(
      spec.Choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Term Transform(const Term& scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::kSoftmax:
      return scores.Apply("Softmax");
    case PostTransform::kLogistic:
      return scores.Apply("Sigmoid");
    case PostTransform::kSoftmaxZero:
      return SoftmaxOfNonZero(scores);
    case PostTransform::kProbit:
      return Probit(scores);
    default:
      return scores;
  }
}

Term BothClasses(Builder& builder, const Term& score, bool is_probability) {
  const Term margins = score * builder.IntList({-1, 1}).Cast(score.dtype());
  return is_probability ? margins + builder.IntList({1, 0}).Cast(score.dtype()) : margins;
}

Term LabelOfBest(const Term& labels, const Term& scores) {
  return labels.Gather(0, scores.Apply("ArgMax", {}, {{"axis", int64_t{1}}}).Squeeze({1}));
}

Term LabelAbove(const Term& labels, const Term& score, double threshold) {
  return labels.Gather(0, (score.Squeeze({1}) > threshold).Cast(DType::kI64));
}

}  // namespace stator::ops::ml
