#include "runtime/ops/linear/product_shape.h"

#include "runtime/core/broadcast.h"

namespace stator::ops {
namespace {

// A vector has no batch axes.
Shape BatchOf(const Shape& shape) { return shape.Slice(0, std::max(shape.rank() - 2, 0)); }

bool HaveOneBatch(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return false;
  for (int axis = 0; axis < a.rank() - 2; ++axis) {
    if (a[axis] != b[axis]) return false;
  }
  return true;
}

// This and the next stay out of the usual cases, whose own cost shows in the smallest models.
[[gnu::noinline]] absl::Status BroadcastBatches(const Shape& a, const Shape& b, Shape& batch) {
  batch = BatchOf(a);
  return BroadcastWith(BatchOf(b), batch);
}

[[gnu::noinline]] void MeasureBroadcast(const Shape& a, const Shape& b, ProductSizes& sizes) {
  Shape batch;
  BroadcastBatches(a, b, batch).IgnoreError();
  sizes.batches = batch.elements();
  BroadcastLayout(BatchOf(a), batch, sizes.a_batches);
  BroadcastLayout(BatchOf(b), batch, sizes.b_batches);
}

}  // namespace

std::optional<int> ProductShape::BatchAxis(const ShapeContext& context, int input, int axis) {
  const int from_end = context.shape(input).rank() - axis;
  if (context.shape(0).rank() < 2) return std::nullopt;
  if (context.shape(1).rank() < 2)
    return input == 0 && from_end > 1 ? std::optional(axis) : std::nullopt;
  if ((input == 0 && from_end == 1) || (input == 1 && from_end <= 2)) return std::nullopt;
  return context.AlignedAxis(input, axis);
}

absl::Status ProductShape::Infer(const ShapeContext& context, Shape& product) const {
  const Shape& a = context.shape(0);
  const Shape& b = context.shape(1);
  const int a_rank = a.rank();
  const int b_rank = b.rank();
  if (a_rank <= 0 || b_rank <= 0 || (matrices_only && (a_rank != 2 || b_rank != 2)) ||
      a.dim(-1).Contradicts(Depth(b))) {
    return Invalid("cannot multiply ", a, " by ", transpose_b ? "the transpose of " : "", b);
  }
  if (a_rank > 1 && b_rank > 1 && (b_rank == 2 || HaveOneBatch(a, b))) [[likely]] {
    const Dim columns = Columns(b);
    product = a;
    product.Set(a_rank - 1, columns);
    return absl::OkStatus();
  }
  STATOR_RETURN_IF_ERROR(BroadcastBatches(a, b, product));
  if (a_rank > 1) product.Append(a.dim(-2));
  if (b_rank > 1) product.Append(Columns(b));
  return absl::OkStatus();
}

void ProductShape::Measure(const ShapeContext& context, ProductSizes& sizes) const {
  const Shape& a = context.shape(0);
  const Shape& b = context.shape(1);
  sizes.k = a[-1];
  sizes.m = a.rank() > 1 ? a[-2] : 1;
  sizes.n = Columns(b).bits();
  const int64_t a_count = a.Product(0, a.rank() - 2).bits();
  const int64_t b_count = b.Product(0, b.rank() - 2).bits();
  if (b_count == 1) {  // Then all rows of A make one tall matrix.
    sizes.m *= a_count;
    sizes.batches = 1;
    return;
  }
  if (!HaveOneBatch(a, b)) return MeasureBroadcast(a, b, sizes);
  sizes.batches = a_count;
  sizes.a_batches.rank = sizes.b_batches.rank = 0;
  sizes.a_batches.Append(a_count, 1);
  sizes.b_batches.Append(a_count, 1);
}

}  // namespace stator::ops
