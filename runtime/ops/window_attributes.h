// What convolution and pooling share. Both work channels last, on one or two spatial axes.
#pragma once

#include <string>

#include "runtime/graph/builder.h"
#include "runtime/ops/op_spec.h"

namespace stator::ops {

class WindowAttributes {
 public:
  // `pooling` requires kernel_shape and allows ceil_mode.
  WindowAttributes(OpSpec& spec, bool pooling);

  // As given; a convolution may leave it out.
  const Shape& kernel() const { return kernel_; }

  // The shape of the result, with the input's channels.
  absl::Status InferShape(const Shape& input, const Shape& kernel, Shape& output) const;
  // For shapes that InferShape() accepted.
  kernels::Window Resolve(const Shape& input, const Shape& kernel) const;

 private:
  enum class Padding : uint8_t { kExplicit, kSameUpper, kSameLower };

  // `output` is negative if the window does not fit.
  kernels::WindowAxis ResolveAxis(int axis, int64_t input, int64_t kernel) const;

  Shape kernel_;
  Ints strides_;
  Ints dilations_;
  Ints pads_;
  Padding padding_ = Padding::kExplicit;
  bool round_up_;
};

// The permutations between [batch, channels, ...] and [batch, ..., channels].
Ints ToChannelsLast(int rank);
Ints ToChannelsFirst(int rank);

// Refuses the node unless a window operator can have inputs of this rank.
bool ExpectWindowRank(OpSpec& spec, int rank);

}  // namespace stator::ops
