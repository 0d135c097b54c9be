#include "runtime/ops/window_attributes.h"

namespace stator::ops {
namespace {

// Keeps all window arithmetic far from overflow.
constexpr int64_t kMaxExtent = int64_t{1} << 20;

Ints ReadExtents(OpSpec& spec, std::string_view name, int64_t least) {
  Ints values = spec.Get(name, Ints());
  const auto is_bad = [&](int64_t value) { return value < least || value > kMaxExtent; };
  if (values.size() > 4 || std::ranges::any_of(values, is_bad)) {
    spec.Refuse("'", name, "' must describe one or two axes, with values from ", least, " to ",
                kMaxExtent);
    values.clear();
  }
  return values;
}

int64_t At(const Ints& values, size_t i, int64_t otherwise) {
  return values.empty() ? otherwise : values[i];
}

}  // namespace

WindowAttributes::WindowAttributes(OpSpec& spec, bool pooling)
    : strides_(ReadExtents(spec, "strides", 1)),
      dilations_(ReadExtents(spec, "dilations", 1)),
      pads_(ReadExtents(spec, "pads", 0)),
      round_up_(pooling && spec.Flag("ceil_mode")) {
  for (const int64_t size : ReadExtents(spec, "kernel_shape", 1)) kernel_.Append(size);
  const auto padding = spec.Get<std::string>("auto_pad", "NOTSET");
  if (padding == "SAME_UPPER") {
    padding_ = Padding::kSameUpper;
  } else if (padding == "SAME_LOWER") {
    padding_ = Padding::kSameLower;
  } else if (padding == "VALID") {
    pads_.clear();
  } else if (padding != "NOTSET" && !padding.empty()) {
    spec.Refuse("unknown auto_pad ", Quoted(padding));
  }
}

absl::Status WindowAttributes::InferShape(const Shape& input, const Shape& kernel,
                                          Shape& output) const {
  const auto axes = static_cast<size_t>(kernel.rank());
  const auto fits = [](const Ints& values, size_t size) {
    return values.empty() || values.size() == size;
  };
  if (axes < 1 || axes > 2 || input.rank() != kernel.rank() + 2 || !fits(strides_, axes) ||
      !fits(dilations_, axes) || !fits(pads_, 2 * axes) ||
      (kernel_.rank() != 0 && kernel.IsValid() && !kernel_.Is(kernel))) {
    return Invalid("the attributes do not suit a kernel ", kernel, " over an input of rank ",
                   input.rank());
  }
  output = input;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    output.Set(1 + axis, Dim::Unknown());
    if (!input.dim(1 + axis).is_number() || !kernel.dim(axis).is_number()) continue;
    if (kernel[axis] < 1 || kernel[axis] > kMaxExtent) return Invalid("bad kernel size ", kernel);
    const int64_t size = ResolveAxis(axis, input[1 + axis], kernel[axis]).output;
    if (size < 0) {
      return Invalid("a kernel ", kernel, " does not fit an image ",
                     input.Slice(1, input.rank() - 1));
    }
    output.Set(1 + axis, size);
  }
  return absl::OkStatus();
}

kernels::Window WindowAttributes::Resolve(const Shape& input, const Shape& kernel) const {
  kernels::Window window = {.x = ResolveAxis(kernel.rank() - 1, input[-2], kernel[-1]),
                            .channels = input[-1]};
  if (kernel.rank() == 2) window.y = ResolveAxis(0, input[1], kernel[0]);
  return window;
}

kernels::WindowAxis WindowAttributes::ResolveAxis(int axis, int64_t input, int64_t kernel) const {
  kernels::WindowAxis result = {.input = input,
                                .kernel = kernel,
                                .stride = At(strides_, axis, 1),
                                .dilation = At(dilations_, axis, 1),
                                .pad_begin = At(pads_, axis, 0),
                                .pad_end = At(pads_, pads_.size() / 2 + axis, 0)};
  const int64_t extent = (kernel - 1) * result.dilation + 1;
  if (padding_ != Padding::kExplicit) {
    result.output = kernels::CeilDiv(input, result.stride);
    const int64_t total =
        std::max<int64_t>((result.output - 1) * result.stride + extent - input, 0);
    result.pad_begin = padding_ == Padding::kSameUpper ? total / 2 : total - total / 2;
    result.pad_end = total - result.pad_begin;
    return result;
  }
  int64_t slack = input + result.pad_begin + result.pad_end - extent;
  if (round_up_) slack += result.stride - 1;
  result.output = slack < 0 ? -1 : slack / result.stride + 1;
  // Rounding up adds no window that would start beyond the image.
  if (round_up_ && result.output > 0 && result.Source(result.output - 1, 0) >= input)
    --result.output;
  return result;
}

Ints ToChannelsLast(int rank) { return rank == 3 ? Ints{0, 2, 1} : Ints{0, 2, 3, 1}; }
Ints ToChannelsFirst(int rank) { return rank == 3 ? Ints{0, 2, 1} : Ints{0, 3, 1, 2}; }

bool ExpectWindowRank(OpSpec& spec, int rank) {
  if (rank == 3 || rank == 4) return true;
  spec.RefuseInputs("only kernels of one or two dimensions are supported");
  return false;
}

}  // namespace stator::ops
