#include "tests/gpu/simulator/simulated_gpu.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>
#include <vector>

namespace stator::simulator {
namespace {

using gpu::Error;
using gpu::Memory;

thread_local const SimulatedGpu* bound_gpu = nullptr;
thread_local bool is_recording = false;

struct CommandList final : gpu::Recording {
  std::vector<Command> commands;
};

// A block ends with its pages, so that running over it faults.
constexpr size_t kAlignment = 64;

size_t Occupied(const Map& block, void* data) {
  return static_cast<std::byte*>(block.pages) + block.bytes - static_cast<std::byte*>(data);
}

}  // namespace

class SimulatedGpu::Stream final : public gpu::Stream {
 public:
  Stream(SimulatedGpu& gpu, gpu::Precision precision)
      : gpu_(gpu),
        precision_(precision),
        marks_(reinterpret_cast<int64_t*>(
            gpu.process_.NewPages(Memory::kPinned, kMaxMarks * sizeof(int64_t)))) {}

  void CopyIn(const void* from, void* to, size_t bytes) override {
    RequireSides(from, to);
    Enqueue(&Counts::copies_in, Copy{from, to, bytes});
  }
  void CopyOut(const void* from, void* to, size_t bytes) override {
    RequireSides(to, from);
    Enqueue(&Counts::copies_out, Copy{from, to, bytes});
  }

  void Launch(const gpu::AnyKernel& kernel) override { Enqueue(&Counts::launches, kernel); }
  void Multiply(const gpu::MatrixProduct& product) override {
    Enqueue(&Counts::launches, simulator::Multiply{product, precision_, gpu_.product_flaw});
  }
  void Convolve(const gpu::Convolution& convolution) override {
    Require(gpu_.can_convolve, "a convolution has a plan");
    Enqueue(&Counts::launches, simulator::Convolve{convolution, precision_});
  }
  void Sort(const gpu::SortByKey& sort) override { Enqueue(&Counts::launches, sort); }
  void Accumulate(const gpu::RunningSum& sum) override { Enqueue(&Counts::launches, sum); }

  bool PlanConvolution(const gpu::ConvolutionShape& /*shape*/, size_t& scratch_bytes) override {
    scratch_bytes = kConvolutionScratchBytes;
    return gpu_.can_convolve;
  }
  size_t SortScratchBytes(int64_t count) override { return simulator::SortScratchBytes(count); }

  void BeginRecording() override {
    Require(queue_.empty() && !std::exchange(is_recording, true), "a recording starts afresh");
  }
  Error EndRecording(std::unique_ptr<gpu::Recording>& recording) override {
    Require(std::exchange(is_recording, false), "a recording has begun");
    gpu_.Count(&Counts::recordings);
    auto list = std::make_unique<CommandList>();
    list->commands = queue_;
    queue_.clear();
    if (!gpu_.can_record) return {Error::Kind::kFailed, "EndRecording", "the capture was spoilt"};
    recording = std::move(list);
    return {};
  }
  void Replay(const gpu::Recording& recording) override {
    gpu_.Count(&Counts::replays);
    const std::vector<Command>& commands = static_cast<const CommandList&>(recording).commands;
    queue_.insert(queue_.end(), commands.begin(), commands.end());
  }

  void Mark(size_t mark) override {
    Require(!is_recording && mark < kMaxMarks, "a mark can be read later");
    Enqueue(&Counts::marks, ReadClock{marks_ + mark});
  }
  int64_t NanosBetween(size_t first_mark, size_t second_mark) override {
    Require(queue_.empty(), "marks are read after a sync");
    return marks_[second_mark] - marks_[first_mark];
  }
  void PushRange(const char* /*name*/) override { ++open_ranges_; }
  void PopRange() override { Require(--open_ranges_ >= 0, "only an open range is closed"); }

  Error Synchronize() override {
    gpu_.Count(&Counts::syncs);
    const Error error = gpu_.Run(queue_);
    queue_.clear();
    return error;
  }

 private:
  static constexpr size_t kMaxMarks = 1 << 16;

  void RequireSides(const void* pinned, const void* device) const {
    Require(
        gpu_.process_.IsIn(Memory::kPinned, pinned) && gpu_.process_.IsIn(Memory::kDevice, device),
        "a copy is between pinned memory and the device");
  }

  void Enqueue(int64_t Counts::* call, const Command& command) {
    gpu_.Count(call);
    queue_.push_back(command);
  }

  SimulatedGpu& gpu_;
  gpu::Precision precision_;
  int64_t* marks_;
  std::vector<Command> queue_;
  int open_ranges_ = 0;
};

void SimulatedGpu::Count(int64_t Counts::* call) {
  Require(bound_gpu == this, "the calling thread is bound to it");
  const std::lock_guard lock(mutex_);
  ++(counts_.*call);
}

Counts SimulatedGpu::TakeCounts() {
  const std::lock_guard lock(mutex_);
  return std::exchange(counts_, {});
}

Error SimulatedGpu::Run(std::span<const Command> commands) {
  Require(!is_recording, "a thread neither waits nor allocates while it records");
  if (process_.Run(commands)) return {};
  return {Error::Kind::kLost, "Synchronize", "the simulated GPU has crashed"};
}

Error SimulatedGpu::BindThread() {
  bound_gpu = this;
  Count(&Counts::binds);
  return {};
}

Error SimulatedGpu::Allocate(Memory memory, size_t bytes, void*& data) {
  Count(&Counts::allocations);
  const size_t occupied = kernels::RoundUp(bytes, kAlignment);
  const std::lock_guard lock(mutex_);
  if (memory == Memory::kDevice && used_ + occupied > capacity) {
    return {Error::Kind::kOutOfMemory, "Allocate", "out of memory"};
  }
  const size_t mapped = kernels::RoundUp(occupied, kPageBytes);
  std::byte* pages = process_.NewPages(memory, mapped);
  const Map block = {pages, mapped, true};
  if (memory == Memory::kDevice) {
    if (const Error error = Run({{block}})) return error;
    used_ += occupied;
  }
  data = pages + mapped - occupied;
  blocks_.emplace(data, block);
  return {};
}

void SimulatedGpu::Free(Memory memory, void* data) {
  Require(bound_gpu == this, "the calling thread is bound to it");
  const std::lock_guard lock(mutex_);
  const auto entry = blocks_.extract(data);
  Require(!entry.empty() && process_.IsIn(memory, data), "only what was allocated is freed");
  const Map& block = entry.mapped();
  if (memory == Memory::kPinned) {
    madvise(block.pages, block.bytes, MADV_REMOVE);
    return;
  }
  used_ -= Occupied(block, data);
  Run({{Map{block.pages, block.bytes, false}}});
}

Error SimulatedGpu::Upload(const void* from, void* to, size_t bytes) {
  Count(&Counts::uploads);
  Require(process_.IsIn(Memory::kDevice, to), "an upload goes to the device");
  const size_t mapped = kernels::RoundUp(bytes, kPageBytes);
  std::byte* staged = process_.NewPages(Memory::kPinned, mapped);
  std::memcpy(staged, from, bytes);
  const Error error = Run({{Copy{staged, to, bytes}}});
  madvise(staged, mapped, MADV_REMOVE);
  return error;
}

Error SimulatedGpu::MeasureMemory(size_t& free_bytes, size_t& total_bytes) {
  const std::lock_guard lock(mutex_);
  total_bytes = capacity;
  free_bytes = total_bytes - used_;
  return {};
}

Error SimulatedGpu::NewStream(gpu::Precision precision, std::unique_ptr<gpu::Stream>& stream) {
  Count(&Counts::allocations);
  stream = std::make_unique<Stream>(*this, precision);
  return {};
}

}  // namespace stator::simulator
