#include "runtime/exec/static_runtime.h"

#include "runtime/exec/gpu_runner.h"
#include "runtime/exec/graph_runner.h"

namespace stator {
namespace {

// Such an input shows only as a failed broadcast or a bad index, far from its cause.
[[gnu::cold]] absl::Status BlamingLength(absl::Status error, const Signature& signature,
                                         std::span<const ValueView> inputs) {
  for (size_t i = 0; absl::IsInvalidArgument(error) && i < inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    if (const std::string why = spec.WhyTooLong(inputs[i].shape); !why.empty()) {
      return Invalid("input ", Quoted(spec.name), ": ", why);
    }
  }
  return error;
}

}  // namespace

StaticRuntime::StaticRuntime(std::shared_ptr<const Module> module, const RuntimeOptions& options)
    : module_(std::move(module)),
      memory_(module_->device(), options.memory_limit, options.allocator),
      resources_{memory_, options.max_lanes, options.poison_arena},
      wanted_outputs_(module_->signature().outputs.size(), 1) {
  if (module_->padded_outputs().empty()) return;
  own_input_ = {{DType::kBool},
                {std::ssize(wanted_outputs_)},
                wanted_outputs_.size(),
                wanted_outputs_.data()};
}

StaticRuntime::~StaticRuntime() = default;

absl::Status StaticRuntime::Recover(const absl::Status& error, std::span<const ValueView> inputs,
                                    const ExecutionMode& mode, OutputSink sink) {
  if (!IsOutOfMemory(error)) return BlamingLength(error, module_->signature(), inputs);
  // Slots sized for earlier requests may be what crossed the limit, and whether a request fits must
  // not depend on those that came before it.
  return RunAfresh(inputs, mode, sink);
}

absl::Status StaticRuntime::RunAfresh(std::span<const ValueView> inputs, const ExecutionMode& mode,
                                      OutputSink sink) {
  // A first run alone leaves in place what batches use, unless memory turns out to be short.
  if (runner_ != nullptr) Trim();
  const bool shares_memory = lockstep_ != nullptr;
  if (module_->device().gpu() != nullptr) {
    runner_ = std::make_unique<GpuRunner>(module_->program(), resources_);
  } else {
    runner_ = std::make_unique<GraphRunner>(module_->program(), resources_);
  }
  if (own_input_) runner_->SetOwnInput(*own_input_);
  absl::Status status = runner_->Run(inputs, mode, sink);
  if (status.ok()) return status;
  if (!IsOutOfMemory(status)) return BlamingLength(status, module_->signature(), inputs);
  Trim();
  return shares_memory ? RunAfresh(inputs, mode, sink) : status;
}

absl::Status StaticRuntime::RunEach(size_t count, InputsOfMember inputs, OutputSink sink) {
  const ExecutionMode mode = thread_mode;
  const bool is_fresh = runner_ == nullptr && lockstep_ == nullptr;
  if (lockstep_ == nullptr) {
    lockstep_ = std::make_unique<LockstepRunner>(module_->program(), resources_,
                                                 own_input_ ? &*own_input_ : nullptr);
  }
  absl::Status status = lockstep_->Run(count, inputs, mode, sink);
  if (!IsOutOfMemory(status)) return status;
  Trim();
  return is_fresh ? status : RunEach(count, inputs, sink);
}

}  // namespace stator
