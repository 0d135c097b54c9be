#include "kernels/cuda/backend/stream.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cuda/backend/blas.h"
#include "kernels/cuda/backend/convolver.h"
#include "kernels/cuda/backend/device_code.h"

namespace stator::kernels::gpu {
namespace {

struct CudaGraph final : Recording {
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
};

class CudaStream final : public Stream {
 public:
  CudaStream(cudaStream_t stream, Precision precision)
      : stream_(stream), blas_(stream, precision), convolver_(stream, precision) {}

  void CopyIn(const void* from, void* to, size_t bytes) override {
    Keep("cudaMemcpyAsync", cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, get()));
  }
  void CopyOut(const void* from, void* to, size_t bytes) override {
    Keep("cudaMemcpyAsync", cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, get()));
  }

  // After a failure, a kernel would read what nothing wrote, and might follow it as an address.
  void Launch(const AnyKernel& kernel) override {
    if (!error_) Keep("cudaLaunchKernel", LaunchKernel(kernel, get()));
  }
  void Multiply(const MatrixProduct& product) override {
    if (!error_) error_ = blas_.Multiply(product);
  }
  void Convolve(const Convolution& convolution) override {
    if (!error_) error_ = convolver_.Convolve(convolution);
  }
  void Sort(const SortByKey& sort) override {
    SortByKey task = sort;
    if (!error_) Keep("cub::DeviceRadixSort", SortWithCub(task, get()));
  }
  void Accumulate(const RunningSum& sum) override {
    RunningSum task = sum;
    if (!error_) Keep("cub::DeviceScan", AccumulateWithCub(task, get()));
  }

  bool PlanConvolution(const ConvolutionShape& shape, size_t& scratch_bytes) override {
    return convolver_.Plan(shape, scratch_bytes);
  }

  // Never 0, which would turn the sort into this query. If the query fails, so will the sort.
  size_t SortScratchBytes(int64_t count) override {
    SortByKey sort = {.count = count};
    RunningSum sum = {.count = count};
    SortWithCub(sort, get());
    AccumulateWithCub(sum, get());
    return std::max({sort.scratch.bytes, sum.scratch.bytes, size_t{1}});
  }

  // In this mode other threads go on allocating and loading models meanwhile.
  void BeginRecording() override {
    Keep("cudaStreamBeginCapture", cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal));
  }

  Error EndRecording(std::unique_ptr<Recording>& recording) override {
    cudaGraph_t graph = nullptr;
    Keep("cudaStreamEndCapture", cudaStreamEndCapture(get(), &graph));
    const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
    if (error_) return std::exchange(error_, {});
    auto made = std::make_unique<CudaGraph>();
    cudaGraphExec_t executable = nullptr;
    STATOR_CUDA_TRY(cudaGraphInstantiate, &executable, graph, 0);
    made->executable.reset(executable);
    recording = std::move(made);
    return {};
  }

  void Replay(const Recording& recording) override {
    const auto& graph = static_cast<const CudaGraph&>(recording);
    Keep("cudaGraphLaunch", cudaGraphLaunch(graph.executable.get(), get()));
  }

  void Mark(size_t mark) override {
    while (!error_ && events_.size() <= mark) {
      cudaEvent_t event = nullptr;
      Keep("cudaEventCreate", cudaEventCreate(&event));
      if (!error_) events_.emplace_back(event);
    }
    if (!error_) Keep("cudaEventRecord", cudaEventRecord(events_[mark].get(), get()));
  }

  int64_t NanosBetween(size_t first_mark, size_t second_mark) override {
    float millis = 0;
    ErrorOf("",
            cudaEventElapsedTime(&millis, events_[first_mark].get(), events_[second_mark].get()));
    return static_cast<int64_t>(millis * 1e6);
  }

  void PushRange(const char* name) override { nvtxRangePushA(name); }
  void PopRange() override { nvtxRangePop(); }

  Error Synchronize() override {
    Error waited = ErrorOf("cudaStreamSynchronize", cudaStreamSynchronize(get()));
    // Not every fault of a device has a code of its own. What makes one sticky is that it stays.
    if (waited && cudaStreamSynchronize(get()) != cudaSuccess) waited.kind = Error::Kind::kLost;
    const Error earlier = std::exchange(error_, {});
    return waited ? waited : earlier;
  }

 private:
  cudaStream_t get() const { return stream_.get(); }

  void Keep(const char* call, cudaError_t status) {
    if (const Error error = ErrorOf(call, status); !error_) error_ = error;
  }

  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Blas blas_;
  Convolver convolver_;
  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> events_;
  Error error_;
};

}  // namespace

Error NewCudaStream(Precision precision, std::unique_ptr<Stream>& stream) {
  cudaStream_t handle = nullptr;
  // A blocking stream would wait for the legacy one, which libraries use as they start.
  STATOR_CUDA_TRY(cudaStreamCreateWithFlags, &handle, cudaStreamNonBlocking);
  stream = std::make_unique<CudaStream>(handle, precision);
  return {};
}

}  // namespace stator::kernels::gpu
