// What an operator sees in each phase. All are short-lived views of tables that others own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "runtime/core/tensor.h"
#include "runtime/device/request_memory.h"
#include "runtime/op/mode.h"
#include "runtime/op/parallel.h"

namespace stator {

class GpuBinder;
class GpuFrame;
class Graph;
class Subgraph;

// The index of the value, and of the storage, that stands for an input that is left out.
inline constexpr int32_t kAbsent = 0;

// About 5 ms of one core, which is how long a run may then be in coming to a stop point.
inline constexpr int64_t kMaxTaskMultiplyAdds = 200'000'000;

// The elements of an INT32 or INT64 input. At load they, and their number, may be unknown.
class IntList {
 public:
  explicit IntList(const ValueView& value)
      : data_(value.data), wide_(value.type.dtype == DType::kI64), size_(value.shape.Count()) {}

  bool has_size() const { return size_.is_number(); }
  int64_t size() const { return size_.bits(); }

  Dim operator[](int64_t i) const {
    if (data_ == nullptr) return Dim::Unknown();
    return wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }

  bool all_numbers() const {
    if (!has_size()) return false;
    for (int64_t i = 0; i < size(); ++i) {
      if (!(*this)[i].is_number()) return false;
    }
    return true;
  }

 private:
  const void* data_;
  bool wide_;
  Dim size_;
};

class ShapeContext {
 public:
  // `inputs` and `outputs` index `values`.
  ShapeContext(ValueView* values, std::span<const int32_t> inputs, std::span<const int32_t> outputs)
      : values_(values), outputs_(outputs), inputs_(inputs) {}

  // False at load. Once true, shapes are numbers and the inputs in OpTraits::bind_reads have data.
  bool is_bound() const { return memory_ != nullptr; }
  // At bind: lets a rule give up before it measures an output that cannot fit.
  absl::Status CheckFits(size_t bytes) const {
    return bytes <= memory_->limit() ? absl::OkStatus() : memory_->OverLimit(bytes);
  }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int i) const { return i < input_count() && inputs_[i] != kAbsent; }
  // Has data only if the input is in OpTraits::bind_reads, and at load only if that is known.
  const ValueView& input(int i) const { return values_[inputs_[i]]; }
  const Shape& shape(int i) const { return input(i).shape; }
  IntList ints(int i) const { return IntList(input(i)); }

  int output_count() const { return static_cast<int>(outputs_.size()); }
  const ValueView& output_value(int i = 0) const { return values_[outputs_[i]]; }
  Shape& output(int i = 0) const { return values_[outputs_[i]].shape; }
  // The shape rule sets this for strings and sequences. For plain tensors it follows from the
  // shape.
  size_t& output_bytes(int i = 0) const { return values_[outputs_[i]].bytes; }

  // The axis of output 0 that `axis` of input `i` meets when both are aligned at their ends.
  int AlignedAxis(int i, int axis) const { return axis + output().rank() - shape(i).rank(); }

 protected:
  const RequestMemory* memory_ = nullptr;
  ValueView* values_;
  std::span<const int32_t> outputs_;

 private:
  std::span<const int32_t> inputs_;
};

// What a runtime shares with the runtimes of its subgraphs.
struct Resources {
  RequestMemory& memory;
  int max_lanes = 1;
  bool poison_arena = false;
  GpuBinder* gpu = nullptr;
};

class BindContext : public ShapeContext {
 public:
  BindContext(const ShapeContext& shapes, const Resources& resources, const ExecutionMode& mode)
      : ShapeContext(shapes), resources_(resources), mode_(mode) {
    memory_ = &resources.memory;
  }

  // Checks the shapes that the rule gave, and sets the sizes of plain outputs.
  [[gnu::always_inline]] absl::Status SizeOutputs() {
    size_t any_bytes = 0;
    for (const int32_t index : outputs_) {
      ValueView& output = values_[index];
      const int64_t elements = output.shape.ValidElements();
      if (elements < 0) return RefuseOutput(output);
      if (output.type.is_plain()) output.bytes = elements * ElementSize(output.type.dtype);
      if (output.bytes > memory_->limit()) return RefuseOutput(output);
      any_bytes |= output.bytes;
    }
    outputs_are_empty_ = any_bytes == 0;
    return absl::OkStatus();
  }
  bool outputs_are_empty() const { return outputs_are_empty_; }

  // How many threads a step of this many multiply-adds is worth.
  int LanesFor(double multiply_adds) const {
    // About 50 microseconds of work, which is what it can take to wake a thread.
    constexpr double kMinPerLane = 2e6;
    if (multiply_adds < 2 * kMinPerLane) return 1;
    return static_cast<int>(std::min<double>(multiply_adds / kMinPerLane, resources_.max_lanes));
  }

  // Reserves working memory for the step, and returns its offset for Frame::scratch(). A double,
  // because a product of sizes may be beyond any integer; the memory limit then refuses it.
  size_t ReserveScratch(double bytes) {
    constexpr double kBeyondAnyLimit = 0x1p52;
    const size_t offset = scratch_bytes_;
    scratch_bytes_ += memory_->Aligned(static_cast<int64_t>(std::min(bytes, kBeyondAnyLimit)));
    return offset;
  }
  size_t scratch_bytes() const { return scratch_bytes_; }

  const ExecutionMode& mode() const { return mode_; }
  // Null unless the step will be enqueued on a GPU.
  GpuBinder* gpu() const { return resources_.gpu; }

 private:
  [[gnu::cold]] absl::Status RefuseOutput(const ValueView& output) const;

  const Resources& resources_;
  const ExecutionMode& mode_;
  size_t scratch_bytes_ = 0;
  bool outputs_are_empty_ = false;
};

class Frame {
 public:
  Frame(void* const* addresses, const ExecutionMode& mode) : addresses_(addresses), mode_(mode) {}

  // Points the frame at a step's storages: the scratch, then outputs, then inputs.
  void Select(const int32_t* storages, int32_t output_count) {
    storages_ = storages;
    inputs_ = storages + 1 + output_count;
  }

  // Null for an input that is left out, as long as `i` is within the node's inputs.
  template <class T = void>
  const T* input(int i) const {
    return static_cast<const T*>(addresses_[inputs_[i]]);
  }
  template <class T = void>
  T* output(int i = 0) const {
    return static_cast<T*>(addresses_[storages_[1 + i]]);
  }
  template <class T = std::byte>
  T* scratch(size_t offset = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(addresses_[storages_[0]]) + offset);
  }

  // Calls `body(task, lane)` for each task, with lanes below `lanes`. There is a stop point between
  // tasks, so each should be brief (kMaxTaskMultiplyAdds), and a failed request leaves some undone.
  template <class Body>
  void ParallelFor(int lanes, int64_t tasks, Body body) const {
    if (lanes > 1 && mode_.team != nullptr) {
      mode_.team->ParallelFor(lanes, tasks, body, [this] { return MayContinue(); });
      return;
    }
    for (int64_t task = 0; task < tasks && (task == 0 || MayContinue()); ++task) body(task, 0);
  }

  // Ends this request once the step returns.
  void Fail(absl::Status status) { status_ = std::move(status); }
  // A stop point (mode.h) for a step that can run long, on the step's own thread. False once the
  // request has failed.
  bool MayContinue() const {
    if (mode_.has_stop_points() && IsStopPointDue(CoarseNanos())) UseStopPoint();
    return status_.ok();
  }
  // For the runner, which has mostly read the clock already.
  void SkipStopPointsUntil(int64_t nanos) { next_stop_point_ = nanos; }
  bool IsStopPointDue(int64_t now_nanos) const { return now_nanos >= next_stop_point_; }
  void UseStopPoint() const;

  const absl::Status& status() const { return status_; }
  const ExecutionMode& mode() const { return mode_; }

 private:
  void* const* addresses_;
  const ExecutionMode& mode_;
  const int32_t* storages_ = nullptr;
  const int32_t* inputs_ = nullptr;
  // A stop point is no change to the step, which may well hold its frame as a constant.
  mutable absl::Status status_;
  mutable int64_t next_stop_point_ = 0;
};

class PrepareContext {
 public:
  virtual ~PrepareContext() = default;

  // Null unless the input is a constant.
  virtual const Tensor* constant(int input) const = 0;

  // Replaces a constant input by `floats` that `fill` writes, kept for the life of the module.
  // Nodes that give the same `format` for the same constant share one copy.
  virtual absl::StatusOr<const float*> Pack(int input, std::string_view format, size_t floats,
                                            absl::FunctionRef<void(float*)> fill) = 0;

  virtual absl::StatusOr<std::unique_ptr<const Subgraph>> Compile(const Graph& subgraph) = 0;
};

}  // namespace stator
