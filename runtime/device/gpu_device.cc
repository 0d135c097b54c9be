#include "runtime/device/gpu_device.h"

#include <bit>
#include <utility>

#include "kernels/cuda/driver.h"
#include "runtime/device/target.h"

namespace stator {
namespace {

namespace gpu = kernels::gpu;

std::atomic<int64_t> devices_made = 0;

}  // namespace

GpuDevice::GpuDevice(std::unique_ptr<gpu::Gpu> gpu, int ordinal, GpuOptions options)
    : gpu_(std::move(gpu)),
      ordinal_(ordinal),
      identity_(++devices_made),
      name_(Cat("cuda:", ordinal)),
      options_(std::move(options)),
      device_memory_(*this, gpu::Memory::kDevice),
      pinned_memory_(*this, gpu::Memory::kPinned) {
  alignment_ = gpu::kAlignment;
}

GpuDevice::~GpuDevice() {
  if (!idle_streams_.empty()) BindThread().IgnoreError();
}

std::string_view GpuDevice::model() const { return gpu_->model(); }

Target GpuDevice::target() const {
  return {.shares_host_memory = false,
          .binds_in_mid_run = false,
          .packs_weights = false,
          .wants_winograd_tiles = false,
          .has_quantized_products = false,
          .has_causal_attention = false,
          .has_tuned_kernels = true,
          .wants_fused_norms = true,
          .wants_half_storage = options_.precision == GpuPrecision::kFp16Storage};
}

absl::Status GpuDevice::ToStatus(const gpu::Error& error) {
  if (!error) return absl::OkStatus();
  const std::string text = Cat(name_, ": ", error.cause, " (", error.call, ")");
  if (error.kind == gpu::Error::Kind::kOutOfMemory) return absl::ResourceExhaustedError(text);
  if (error.kind != gpu::Error::Kind::kLost) return absl::InternalError(text);
  absl::Status lost = absl::InternalError(Cat(text, "; the GPU is unusable until a restart"));
  if (!is_lost_.exchange(true) && options_.on_lost) options_.on_lost(lost);
  return lost;
}

absl::Status GpuDevice::Rebind() {
  STATOR_RETURN_IF_ERROR(ToStatus(gpu_->BindThread()));
  thread_device_ = identity_;
  return absl::OkStatus();
}

absl::Status GpuDevice::Upload(const void* from, void* to, size_t bytes) {
  STATOR_RETURN_IF_ERROR(BindThread());
  return bytes == 0 ? absl::OkStatus() : ToStatus(gpu_->Upload(from, to, bytes));
}

absl::StatusOr<GpuDevice::BorrowedStream> GpuDevice::BorrowStream() {
  STATOR_RETURN_IF_ERROR(BindThread());
  std::unique_ptr<gpu::Stream> stream;
  if (const std::lock_guard lock(mutex_); !idle_streams_.empty()) {
    stream = std::move(idle_streams_.back());
    idle_streams_.pop_back();
  }
  if (stream == nullptr) {
    STATOR_RETURN_IF_ERROR(ToStatus(gpu_->NewStream(options_.precision, stream)));
  }
  return BorrowedStream(stream.release(), {this});
}

void GpuDevice::ReturnStream::operator()(gpu::Stream* stream) const {
  const std::lock_guard lock(device->mutex_);
  device->idle_streams_.emplace_back(stream);
}

void GpuDevice::CountRecording(const gpu::Error& error) {
  const uint64_t count = ++recordings_[static_cast<bool>(error)];
  if (!error || !std::has_single_bit(count) || !options_.on_failed_recording) return;
  options_.on_failed_recording(absl::InternalError(
      Cat(name_, ": a graph could not be captured, and will be tried again: ", error.cause, " (",
          error.call, "); failures so far: ", count)));
}

GpuDevice::Usage GpuDevice::MeasureUsage() {
  Usage usage = {.held = device_memory_.held(), .pinned = pinned_memory_.held()};
  size_t free = 0;
  size_t total = 0;
  if (BindThread().ok() && ToStatus(gpu_->MeasureMemory(free, total)).ok()) {
    usage.used = total - free;
    usage.total = total;
  }
  return usage;
}

GpuDevice::Heap::Heap(GpuDevice& device, gpu::Memory memory) : device_(device), memory_(memory) {
  alignment_ = gpu::kAlignment;
}

absl::StatusOr<void*> GpuDevice::Heap::Acquire(size_t bytes) {
  STATOR_RETURN_IF_ERROR(device_.BindThread());
  void* data = nullptr;
  const absl::Status status = device_.ToStatus(device_.gpu_->Allocate(memory_, bytes, data));
  if (!status.ok()) return Within(Cat("allocating ", bytes, " bytes"), status);
  held_ += bytes;
  return data;
}

void GpuDevice::Heap::Release(void* data, size_t bytes) {
  device_.BindThread().IgnoreError();
  device_.gpu_->Free(memory_, data);
  held_ -= bytes;
}

}  // namespace stator
