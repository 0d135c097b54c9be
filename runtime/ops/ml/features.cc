// Preparing numeric features.
#include <cmath>

#include "runtime/ops/ml/common.h"
#include "runtime/ops/ml/factories.h"

namespace stator::ops::ml {
namespace {

// The input, checked against a list with one number for each feature or one for all.
Term Suiting(OpSpec& spec, const Term& x, const Tensor& list) {
  return list.shape().elements() == 1 ? x : WithColumns(spec, x, list.shape().elements());
}

}  // namespace

// The indices count as one list, and a vector gives one row.
Value* LowerArrayFeatureExtractor(OpSpec& spec, Builder& builder) {
  const std::optional<int> rank = spec.ExpectRank(0, 1);
  if (!rank) return nullptr;
  const Term chosen = builder.Input(0).Gather(-1, builder.Input(1).Reshape({-1}));
  return rank == 1 ? chosen.Unsqueeze({0}) : chosen;
}

Value* LowerBinarizer(OpSpec& spec, Builder& builder) {
  const Term x = builder.Input(0);
  const Term number = x.dtype() == DType::kF32 ? x : x.Cast(DType::kF64);
  return (number > spec.Get("threshold", 0.0F)).Cast(x.dtype());
}

// Each input is cut, or filled with zeros, to its stated width.
Value* LowerFeatureVectorizer(OpSpec& spec, Builder& builder) {
  const auto widths = ListOf<Ints>(spec, "inputdimensions");
  const auto is_width = [](int64_t width) { return width >= 0 && width <= kMaxElements; };
  if (std::ssize(widths) != spec.input_count() || !std::ranges::all_of(widths, is_width)) {
    spec.Refuse("'inputdimensions' must hold one width for each input");
    return nullptr;
  }
  std::vector<Value*> parts;
  for (int i = 0; i < spec.input_count(); ++i) {
    Term x = builder.Input(i);
    x = (x.rank() > 2 ? x.Apply("Flatten") : RowsOf(spec, builder, i)).Cast(DType::kF32);
    if (x.rank() != 2 || !x->shape.dim(1).Is(widths[i])) {
      x = x.Apply("Pad", {builder.List({0, 0, 0, widths[i] - x.Size(1)})});
    }
    parts.push_back(x);
  }
  return builder.Emit("Concat", std::move(parts), {{"axis", int64_t{1}}});
}

Value* LowerImputer(OpSpec& spec, Builder& builder) {
  const SharedTensor values = OneListOf(spec, {"imputed_value_floats", "imputed_value_int64s"});
  const float missing_float = spec.Get("replaced_value_float", 0.0F);
  const int64_t missing_integer = spec.Int("replaced_value_int64", 0);
  if (!spec.ok()) return nullptr;
  const Term x = Suiting(spec, builder.Input(0), *values);
  const bool is_real = spec.dtype(0) == DType::kF32 || spec.dtype(0) == DType::kF64;
  if (values->dtype() != (is_real ? DType::kF32 : DType::kI64)) {
    spec.Refuse("input 0 is ", spec.type(0), ", and the imputed values are ", values->dtype());
  }
  if (!spec.ok()) return nullptr;
  const auto is_missing = [&] {
    if (!is_real) return Equal(x.Cast(DType::kI64), builder.IntList({missing_integer}).At(0, 0));
    return std::isnan(missing_float) ? x.Apply("IsNaN") : Equal(x, x.Like(missing_float));
  };
  return is_missing().Select(builder.Constant(values).Cast(x.dtype()), x);
}

// A row whose norm is 0 stays as it is. MAX is the largest element, not the largest magnitude.
Value* LowerNormalizer(OpSpec& spec, Builder& builder) {
  static constexpr std::array kReductions = {"ReduceMax", "ReduceL1", "ReduceL2"};
  const Term x = builder.Input(0).Cast(DType::kF32);
  const Term norm = x.Reduce(kReductions[spec.Choice("norm", {"MAX", "L1", "L2"})], {-1});
  return x / Equal(norm, norm.Like(0)).Select(norm.Like(1), norm);
}

Value* LowerScaler(OpSpec& spec, Builder& builder) {
  const Tensor offset = VectorOf(ListOf<FloatList>(spec, "offset"));
  const Tensor scale = VectorOf(ListOf<FloatList>(spec, "scale"));
  if (scale.shape().elements() == 0 || !scale.shape().Is(offset.shape())) {
    spec.Refuse("'scale' and 'offset' must have one length, above 0");
    return nullptr;
  }
  const DType dtype = spec.dtype(0) == DType::kF64 ? DType::kF64 : DType::kF32;
  const Term x = Suiting(spec, builder.Input(0), scale).Cast(dtype);
  if (!spec.ok()) return nullptr;
  const Term centred = x - builder.Constant(offset).Cast(dtype);
  return (centred * builder.Constant(scale).Cast(dtype)).Cast(DType::kF32);
}

}  // namespace stator::ops::ml
