#include "runtime/op/contexts.h"

namespace stator {

absl::Status BindContext::RefuseOutput(const ValueView& output) const {
  if (output.shape.IsValid()) return memory_->OverLimit(output.bytes);
  return Invalid("the output shape ", output.shape, " is negative or overflows");
}

void Frame::UseStopPoint() const {
  const int64_t now = NowNanos();
  next_stop_point_ = now + kStopPointNanos;
  if (mode_.stop != nullptr && mode_.stop->only_in_loops) return;
  if (status_.ok()) status_ = mode_.AtStopPoint(now);
}

}  // namespace stator
