// Operators that give the same bytes another shape, and so cost nothing at run time.
#include "runtime/op/axis_set.h"
#include "runtime/ops/movement/factories.h"

namespace stator::ops {
namespace {

class ViewOp : public Op {
 public:
  std::unique_ptr<OpState> NewState(const Resources& /*resources*/) const final {
    return std::make_unique<OpState>();
  }

  absl::Status Bind(BindContext& context, OpState& /*state*/) const final {
    STATOR_RETURN_IF_ERROR(InferShapes(context));
    if (context.output().ValidElements() != context.shape(0).elements()) {
      return Invalid("cannot view ", context.shape(0), " as ", context.output());
    }
    context.output_bytes() = context.input(0).bytes;
    return absl::OkStatus();
  }

  StepFn step() const final { return nullptr; }

 protected:
  explicit ViewOp(OpSpec& spec)
      : Op({.bind_reads = InputSet::Only(1), .moves = InputSet::Only(0), .is_view = true}) {
    spec.ExpectTensor(0);
    spec.ExpectIndices(1);
  }
};

class Reshape final : public ViewOp {
 public:
  explicit Reshape(OpSpec& spec) : ViewOp(spec), zero_is_zero_(spec.Flag("allowzero")) {}

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& input = context.shape(0);
    const IntList target = context.ints(1);
    if (!target.has_size()) return absl::OkStatus();
    STATOR_RETURN_IF_ERROR(CheckRank(target.size()));
    Shape output;
    int open_axis = -1;
    for (int axis = 0; axis < target.size(); ++axis) {
      Dim dim = target[axis];
      if (dim.Is(0) && !zero_is_zero_) {
        if (axis >= input.rank()) return Invalid("no axis ", axis, " to copy from ", input);
        dim = input.dim(axis);
      } else if (dim.Is(-1) && open_axis < 0) {
        open_axis = axis;
        dim = 1;
      } else if (dim.is_number() && dim.bits() < 0) {
        return Invalid("the new shape has the dimension ", dim);
      }
      output.Append(dim);
    }
    if (open_axis >= 0) output.Set(open_axis, input.Count().DividedBy(output.Count()));
    if (input.Count().Contradicts(output.Count())) {
      return Invalid("cannot view ", input, " as ", output);
    }
    context.output() = output;
    return absl::OkStatus();
  }

  void InferWithoutRanks(ShapeContext& context) const override {
    const IntList target = context.ints(1);
    if (!target.has_size() || target.size() > kMaxRank) return;
    context.output() = {};
    for (int64_t axis = 0; axis < target.size(); ++axis) {
      const bool is_size = target[axis].is_number() && target[axis].bits() > 0;
      context.output().Append(is_size ? target[axis] : Dim::Unknown());
    }
  }

 private:
  bool zero_is_zero_;
};

class Flatten final : public ViewOp {
 public:
  explicit Flatten(OpSpec& spec) : ViewOp(spec), axis_(spec.Int("axis", 1)) {}

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& input = context.shape(0);
    int axis = input.rank();
    if (axis_ != input.rank()) {
      STATOR_ASSIGN_OR_RETURN(axis, ResolveAxis(axis_, input.rank()));
    }
    const Dim rows = input.Product(0, axis);
    const Dim columns = input.Product(axis, input.rank());
    Shape& output = context.output();
    output.SetRank(2);
    output.Set(0, rows);
    output.Set(1, columns);
    return absl::OkStatus();
  }

 private:
  int64_t axis_;
};

class Squeeze final : public ViewOp {
 public:
  explicit Squeeze(OpSpec& spec) : ViewOp(spec) {}

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& input = context.shape(0);
    if (context.has_input(1) && !context.ints(1).all_numbers()) return absl::OkStatus();
    AxisSet axes;
    if (context.has_input(1) && context.ints(1).size() > 0) {
      STATOR_ASSIGN_OR_RETURN(axes, AxisSet::Of(context.ints(1), input.rank()));
    } else {
      if (!input.IsValid()) return absl::OkStatus();  // Any symbol may stand for 1.
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (input[axis] == 1) axes.Add(axis);
      }
    }
    Shape output;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (!axes.Has(axis)) {
        output.Append(input.dim(axis));
      } else if (input.dim(axis).Contradicts(1)) {
        return Invalid("axis ", axis, " of ", input, " is not of size 1");
      }
    }
    context.output() = output;
    return absl::OkStatus();
  }
};

class Unsqueeze final : public ViewOp {
 public:
  explicit Unsqueeze(OpSpec& spec) : ViewOp(spec) {}

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& input = context.shape(0);
    const IntList list = context.ints(1);
    if (!list.all_numbers()) return absl::OkStatus();
    STATOR_RETURN_IF_ERROR(CheckRank(input.rank() + list.size()));
    const int rank = input.rank() + static_cast<int>(list.size());
    STATOR_ASSIGN_OR_RETURN(const AxisSet axes, AxisSet::Of(list, rank));
    context.output() = {};
    for (int axis = 0; axis < rank; ++axis) {
      context.output().Append(axes.Has(axis) ? 1 : input.dim(axis - axes.CountBelow(axis)));
    }
    return absl::OkStatus();
  }
};

// Passes input 0 on, unless an element of input 1 is 0.
class Assert final : public ViewOp {
 public:
  explicit Assert(OpSpec& spec) : ViewOp(spec), message_(spec.Required<std::string>("message")) {}

  absl::Status InferShapes(ShapeContext& context) const override {
    context.output() = context.shape(0);
    for (int64_t i = 0; context.is_bound() && i < context.ints(1).size(); ++i) {
      if (context.ints(1)[i].Is(0)) return Invalid(message_);
    }
    return absl::OkStatus();
  }

 private:
  std::string message_;
};

}  // namespace

std::unique_ptr<Op> MakeAssert(OpSpec& spec) { return Make<Assert>(spec); }
std::unique_ptr<Op> MakeReshape(OpSpec& spec) { return Make<Reshape>(spec); }
std::unique_ptr<Op> MakeFlatten(OpSpec& spec) { return Make<Flatten>(spec); }
std::unique_ptr<Op> MakeSqueeze(OpSpec& spec) { return Make<Squeeze>(spec); }
std::unique_ptr<Op> MakeUnsqueeze(OpSpec& spec) { return Make<Unsqueeze>(spec); }

Value* LowerIdentity(OpSpec& spec, Builder& /*builder*/) { return spec.input(0); }

// No operator makes an empty optional, so a value is there unless its input is left out.
Value* LowerHasElement(OpSpec& spec, Builder& builder) {
  return builder.Scalar(spec.has_input(0) ? 1 : 0, DType::kBool);
}

Value* LowerDropout(OpSpec& spec, Builder& builder) {
  spec.Ignore("ratio");
  spec.Ignore("seed");
  if (const Value* training = spec.input(2)) {
    const auto is_set = [](char byte) { return byte != 0; };
    if (!training->constant || std::ranges::any_of(training->constant->as<char>(), is_set)) {
      spec.RefuseInputs("training mode is not supported");
    }
  }
  if (spec.uses_output(1)) {
    builder.Provide(1, builder.Scalar(1, DType::kBool).Expand({builder.Input(0).Sizes()}));
  }
  return spec.input(0);
}

}  // namespace stator::ops
