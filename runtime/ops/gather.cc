// Look-ups by index. Every index is checked, and a bad one fails only its own request.
#include <cstring>

#include "runtime/core/strings.h"
#include "runtime/ops/factories.h"

namespace stator::ops {
namespace {

using kernels::ResolveIndex;

absl::Status BadIndex(int64_t index, int64_t length) {
  return Invalid("index ", index, " is outside an axis of size ", length);
}

int64_t IndexAt(const void* indices, bool wide, int64_t i) {
  return wide ? static_cast<const int64_t*>(indices)[i] : static_cast<const int32_t*>(indices)[i];
}

// The table's shape with `axis` replaced by the shape of the indices.
absl::Status InferGather(ShapeContext& context, int64_t axis_attribute) {
  const Shape& table = context.shape(0);
  const Shape& indices = context.shape(1);
  STATOR_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_attribute, table.rank()));
  STATOR_RETURN_IF_ERROR(CheckRank(table.rank() - 1 + indices.rank()));
  Shape& output = context.output() = table.Slice(0, axis);
  for (const Dim dim : indices.dims()) output.Append(dim);
  for (int i = axis + 1; i < table.rank(); ++i) output.Append(table.dim(i));
  return absl::OkStatus();
}

template <class Self>
class GatherBase : public KernelOp<Self> {
 public:
  using Params = kernels::Gather;  // All but its addresses.

  absl::Status InferShapes(ShapeContext& context) const override {
    return InferGather(context, axis_);
  }

  std::optional<int> BatchAxis(const ShapeContext& context, int input, int axis) const override {
    const int gathered = *ResolveAxis(axis_, context.shape(0).rank());
    if (input == 1) return gathered + axis;
    if (axis == gathered) return std::nullopt;
    return axis < gathered ? axis : axis + context.shape(1).rank() - 1;
  }

 protected:
  GatherBase(OpSpec& spec, const OpTraits& traits)
      : KernelOp<Self>(traits), axis_(spec.Int("axis", 0)) {
    spec.ExpectTensor(0);
    spec.ExpectIndices(1);
  }

  // With `inner` in elements.
  Params Measure(const ShapeContext& context) const {
    const Shape& table = context.shape(0);
    return {.table_split = table.SplitAt(*ResolveAxis(axis_, table.rank())),
            .index_count = context.shape(1).elements()};
  }

 private:
  int64_t axis_;
};

class Gather final : public GatherBase<Gather> {
 public:
  explicit Gather(OpSpec& spec)
      : GatherBase(spec, {.moves = InputSet::Only(0)}),
        gather_(spec.kernels().find_gather(spec.dtype(1))),
        element_size_(static_cast<int64_t>(ElementSize(spec.dtype(0)))) {}

  void Configure(BindContext& context, Params& params) const {
    params = Measure(context);
    params.table_split.inner *= element_size_;
  }

  void Run(Params params, Frame& frame) const {
    params.table = frame.input(0);
    params.indices = frame.input(1);
    params.output = frame.output();
    int64_t bad_index = 0;
    if (!gather_(params, bad_index)) frame.Fail(BadIndex(bad_index, params.table_split.length));
  }

 private:
  kernels::GatherFn gather_;
  int64_t element_size_;
};

// The size of the result depends on which strings are chosen, so bind reads both inputs.
class GatherStrings final : public GatherBase<GatherStrings> {
 public:
  explicit GatherStrings(OpSpec& spec)
      : GatherBase(spec, {.bind_reads = InputSet::All()}), wide_(spec.dtype(1) == DType::kI64) {}

  absl::Status InferShapes(ShapeContext& context) const override {
    STATOR_RETURN_IF_ERROR(GatherBase::InferShapes(context));
    size_t& bytes = context.output_bytes() = 0;
    if (!context.is_bound() || !context.output().IsValid() || context.output().elements() == 0) {
      return absl::OkStatus();
    }
    STATOR_RETURN_IF_ERROR(
        context.CheckFits(context.output().elements() * StringsWriter::SizeOf("")));
    Params params = Measure(context);
    params.table = context.input(0).data;
    params.indices = context.input(1).data;
    return ForEach(params, [&](std::string_view text) { bytes += StringsWriter::SizeOf(text); });
  }

  void Configure(BindContext& context, Params& params) const { params = Measure(context); }

  void Run(Params params, Frame& frame) const {
    params.table = frame.input(0);
    params.indices = frame.input(1);
    StringsWriter writer(frame.output(),
                         params.table_split.outer * params.index_count * params.table_split.inner);
    ForEach(params, [&](std::string_view text) { writer.Append(text); }).IgnoreError();
  }

 private:
  absl::Status ForEach(const Params& params,
                       absl::FunctionRef<void(std::string_view)> visit) const {
    const auto [outer, length, inner] = params.table_split;
    const StringsView table(params.table, outer * length * inner);
    for (int64_t o = 0; o < outer; ++o) {
      for (int64_t i = 0; i < params.index_count; ++i) {
        const int64_t index = IndexAt(params.indices, wide_, i);
        int64_t row = 0;
        if (!ResolveIndex(index, length, row)) return BadIndex(index, length);
        for (int64_t j = 0; j < inner; ++j) visit(table[(o * length + row) * inner + j]);
      }
    }
    return absl::OkStatus();
  }

  bool wide_;
};

class GatherElements final : public KernelOp<GatherElements> {
 public:
  struct Params {
    kernels::StridedLayout others;  // Where each output lies in the table, the gathered axis aside.
    kernels::AxisSplit table;
    int64_t count;
  };

  explicit GatherElements(OpSpec& spec)
      : axis_(spec.Int("axis", 0)),
        element_size_(ElementSize(spec.dtype(0))),
        wide_(spec.dtype(1) == DType::kI64) {
    spec.ExpectPlain(0);
    spec.ExpectIndices(1);
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& table = context.shape(0);
    const Shape& indices = context.output() = context.shape(1);
    STATOR_ASSIGN_OR_RETURN(const int gathered, ResolveAxis(axis_, table.rank()));
    bool fits = table.rank() == indices.rank();
    for (int axis = 0; fits && axis < table.rank(); ++axis) {
      fits = axis == gathered || !table.dim(axis).Contradicts(indices.dim(axis)) ||
             indices[axis] < table[axis];
    }
    return fits ? absl::OkStatus() : Invalid("indices ", indices, " do not suit ", table);
  }

  void Configure(BindContext& context, Params& params) const {
    const Shape& table = context.shape(0);
    const int gathered = *ResolveAxis(axis_, table.rank());
    const auto strides = table.Strides();
    params.others.rank = 0;
    for (int axis = 0; axis < table.rank(); ++axis) {
      params.others.Append(context.output()[axis], axis == gathered ? 0 : strides[axis]);
    }
    params.table = table.SplitAt(gathered);
    params.count = context.output().elements();
  }

  void Run(const Params& params, Frame& frame) const {
    for (int64_t i = 0; i < params.count; ++i) {
      const int64_t index = IndexAt(frame.input(1), wide_, i);
      int64_t position = 0;
      if (!ResolveIndex(index, params.table.length, position)) {
        frame.Fail(BadIndex(index, params.table.length));
        return;
      }
      const int64_t source = params.others.Offset(i) + position * params.table.inner;
      std::memcpy(frame.output<std::byte>() + i * element_size_,
                  frame.input<std::byte>(0) + source * element_size_, element_size_);
    }
  }

 private:
  int64_t axis_;
  size_t element_size_;
  bool wide_;
};

class GatherND final : public KernelOp<GatherND> {
 public:
  struct Params {
    Shape indexed;  // The axes of the table that one tuple of indices spans.
    int64_t tuples;
    int64_t tuples_per_batch;
    size_t slice_bytes;
  };

  explicit GatherND(OpSpec& spec)
      : batch_rank_(static_cast<int>(std::clamp<int64_t>(spec.Int("batch_dims", 0), -1, kMaxRank))),
        element_size_(ElementSize(spec.dtype(0))) {
    spec.ExpectPlain(0);
    spec.ExpectDType(1, DType::kI64);
    if (batch_rank_ < 0) spec.Refuse("'batch_dims' is negative");
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& table = context.shape(0);
    const Shape& indices = context.shape(1);
    bool fits = batch_rank_ < std::min(table.rank(), indices.rank());
    if (fits && !indices.dim(-1).is_number()) return absl::OkStatus();
    fits = fits && indices[-1] <= table.rank() - batch_rank_;
    for (int axis = 0; fits && axis < batch_rank_; ++axis) {
      fits = !table.dim(axis).Contradicts(indices.dim(axis));
    }
    if (!fits) return Invalid("indices ", indices, " do not suit ", table);
    const int slice_axis = batch_rank_ + static_cast<int>(indices[-1]);
    STATOR_RETURN_IF_ERROR(CheckRank(indices.rank() - 1 + table.rank() - slice_axis));
    context.output() = indices.Slice(0, indices.rank() - 1);
    for (int axis = slice_axis; axis < table.rank(); ++axis)
      context.output().Append(table.dim(axis));
    return absl::OkStatus();
  }

  void Configure(BindContext& context, Params& params) const {
    const Shape& table = context.shape(0);
    const Shape& indices = context.shape(1);
    const int slice_axis = batch_rank_ + static_cast<int>(indices[-1]);
    params = {table.Slice(batch_rank_, slice_axis), indices.Product(0, indices.rank() - 1).bits(),
              indices.Product(batch_rank_, indices.rank() - 1).bits(),
              table.Product(slice_axis, table.rank()).bits() * element_size_};
  }

  static void Run(const Params& params, Frame& frame) {
    const auto* index = frame.input<int64_t>(1);
    for (int64_t tuple = 0; tuple < params.tuples; ++tuple) {
      int64_t slice = tuple / params.tuples_per_batch;
      for (const int64_t length : params.indexed.dims()) {
        int64_t position = 0;
        if (!ResolveIndex(*index, length, position)) {
          frame.Fail(BadIndex(*index, length));
          return;
        }
        slice = slice * length + position;
        ++index;
      }
      std::memcpy(frame.output<std::byte>() + tuple * params.slice_bytes,
                  frame.input<std::byte>(0) + slice * params.slice_bytes, params.slice_bytes);
    }
  }

 private:
  int batch_rank_;
  size_t element_size_;
};

}  // namespace

std::unique_ptr<Op> MakeGather(OpSpec& spec) {
  return spec.dtype(0) == DType::kString ? Make<GatherStrings>(spec) : Make<Gather>(spec);
}
std::unique_ptr<Op> MakeGatherElements(OpSpec& spec) { return Make<GatherElements>(spec); }
std::unique_ptr<Op> MakeGatherND(OpSpec& spec) { return Make<GatherND>(spec); }

}  // namespace stator::ops
