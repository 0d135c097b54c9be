// Joining and splitting along one axis.
#include <cstring>

#include "runtime/ops/gpu/gpu_frame.h"
#include "runtime/ops/movement/factories.h"
#include "runtime/ops/movement/join.h"

namespace stator::ops {
namespace {

// A tensor as rows, each made of one row of every piece.
struct Pieces {
  int64_t rows;
  int64_t row_bytes;
  std::vector<int64_t> piece_bytes;
};

template <class Self>
class PiecesOp : public KernelOp<Self> {
 public:
  using Params = Pieces;

  std::optional<int> BatchAxis(const ShapeContext& context, int input, int axis) const override {
    const bool apart = !this->traits_.bind_reads.Has(input) && axis != *Axis(context.shape(0));
    return apart ? std::optional(axis) : std::nullopt;
  }

  void Initialize(Params& params) const { params.piece_bytes.resize(piece_count_); }

 protected:
  PiecesOp(OpSpec& spec, const OpTraits& traits, int64_t axis, size_t piece_count)
      : KernelOp<Self>(traits),
        copy_(spec.kernels().copy_rows),
        element_size_(static_cast<int64_t>(ElementSize(spec.dtype(0)))),
        axis_(axis),
        piece_count_(piece_count) {
    spec.ExpectPlain(0);
  }

  absl::StatusOr<int> Axis(const Shape& shape) const { return ResolveAxis(axis_, shape.rank()); }

  template <class PieceShape>
  void Measure(const Shape& whole, PieceShape piece_shape, Params& params) const {
    const auto axis = static_cast<size_t>(axis_ < 0 ? axis_ + whole.rank() : axis_);
    const kernels::AxisSplit split = whole.SplitAt(static_cast<int>(axis));
    const int64_t slice_bytes = split.inner * element_size_;
    params.rows = split.outer;
    params.row_bytes = split.length * slice_bytes;
    int i = 0;
    for (int64_t& bytes : params.piece_bytes) bytes = piece_shape(i++).dims()[axis] * slice_bytes;
  }

  // `address(i)` is that of a piece.
  template <class Address>
  void EnqueuePieces(const Params& params, const void* whole, bool joins, Address address,
                     const GpuFrame& frame) const {
    auto* start = static_cast<std::byte*>(const_cast<void*>(whole));
    for (int i = 0; i < std::ssize(params.piece_bytes);) {
      gpu::Pieces kernel = {.whole = start,
                            .whole_stride = params.row_bytes / element_size_,
                            .element_size = static_cast<int>(element_size_),
                            .joins = joins};
      int& count = kernel.piece_count;
      for (; i < std::ssize(params.piece_bytes) && count < gpu::Pieces::kMaxPieces; ++i, ++count) {
        kernel.pieces[count] = const_cast<void*>(address(i));
        kernel.starts[count + 1] = kernel.starts[count] + params.piece_bytes[i] / element_size_;
        start += params.piece_bytes[i];
      }
      kernel.count = params.rows * kernel.starts[count];
      frame.Launch(kernel);
    }
  }

  // Calls `copy_of(i, offset, bytes)` for the copy that moves each piece. Those of a single row are
  // too short to be worth a kernel's call.
  template <class CopyOf>
  void CopyPieces(const Params& params, CopyOf copy_of) const {
    const auto each = [&](auto copy) {
      int i = 0;
      int64_t offset = 0;
      for (const int64_t bytes : params.piece_bytes) {
        if (bytes > 0) copy(copy_of(i, offset, bytes));
        offset += bytes;
        ++i;
      }
    };
    if (params.rows > 1) return each(copy_);
    each([](const kernels::RowCopy& row) { std::memcpy(row.output, row.input, row.row_bytes); });
  }

 private:
  void (*copy_)(const kernels::RowCopy&);
  int64_t element_size_;
  int64_t axis_;
  size_t piece_count_;
};

class Concat final : public PiecesOp<Concat> {
 public:
  explicit Concat(OpSpec& spec)
      : PiecesOp(spec, {.moves = InputSet::All()}, spec.Required<int64_t>("axis"),
                 spec.input_count()) {
    for (int i = 1; i < spec.input_count(); ++i) spec.ExpectType(i, spec.type(0));
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    Shape& output = context.output() = context.shape(0);
    STATOR_ASSIGN_OR_RETURN(const int joined, Axis(output));
    for (int i = 1; i < context.input_count(); ++i) {
      STATOR_RETURN_IF_ERROR(JoinShapes(context.shape(i), joined, output));
    }
    return absl::OkStatus();
  }

  void Configure(BindContext& context, Params& params) const {
    Measure(context.output(), [&](int i) -> const Shape& { return context.shape(i); }, params);
  }

  void Run(const Params& params, Frame& frame) const {
    auto* to = frame.output<std::byte>();
    CopyPieces(params, [&](int i, int64_t offset, int64_t bytes) -> kernels::RowCopy {
      return {frame.input(i), bytes, to + offset, params.row_bytes, params.rows, bytes};
    });
  }

  void Enqueue(const Params& params, const GpuFrame& frame) const {
    EnqueuePieces(params, frame.output(), true, [&](int i) { return frame.input(i); }, frame);
  }
};

class Split final : public PiecesOp<Split> {
 public:
  explicit Split(OpSpec& spec)
      : PiecesOp(spec, {.bind_reads = InputSet::Only(1)}, spec.Int("axis", 0),
                 spec.node().outputs.size()) {
    spec.ExpectIndices(1);
    const int64_t outputs = std::ssize(spec.node().outputs);
    if (spec.Int("num_outputs", outputs) != outputs) spec.Refuse("'num_outputs' is not the count");
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& input = context.shape(0);
    STATOR_ASSIGN_OR_RETURN(const int axis, Axis(input));
    const int count = context.output_count();
    if (context.has_input(1) && context.shape(1).Count().Contradicts(count)) {
      return Invalid("sizes of shape ", context.shape(1), " for ", count, " outputs");
    }
    Dim total = 0;
    for (int i = 0; i < count; ++i) {
      const Dim size =
          context.has_input(1) ? context.ints(1)[i] : EvenPiece(input.dim(axis), i, count);
      context.output(i) = input;
      context.output(i).Set(axis, size);
      total = total + size;
    }
    if (total.Contradicts(input.dim(axis))) {
      return Invalid("the sizes add up to ", total, ", not to axis ", axis, " of ", input);
    }
    return absl::OkStatus();
  }

  void Configure(BindContext& context, Params& params) const {
    Measure(context.shape(0), [&](int i) -> const Shape& { return context.output(i); }, params);
  }

  void Run(const Params& params, Frame& frame) const {
    const auto* from = frame.input<std::byte>(0);
    CopyPieces(params, [&](int i, int64_t offset, int64_t bytes) -> kernels::RowCopy {
      return {from + offset, params.row_bytes, frame.output(i), bytes, params.rows, bytes};
    });
  }

  void Enqueue(const Params& params, const GpuFrame& frame) const {
    EnqueuePieces(params, frame.input(0), false, [&](int i) { return frame.output(i); }, frame);
  }

 private:
  // The last piece is the short one.
  static Dim EvenPiece(Dim length, int i, int count) {
    if (!length.is_number()) return length.DividedBy(count);
    const int64_t size = kernels::CeilDiv(length.bits(), count);
    return std::clamp<int64_t>(length.bits() - i * size, 0, size);
  }
};

}  // namespace

std::unique_ptr<Op> MakeConcat(OpSpec& spec) { return Make<Concat>(spec); }
std::unique_ptr<Op> MakeSplit(OpSpec& spec) { return Make<Split>(spec); }

}  // namespace stator::ops
