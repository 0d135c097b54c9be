#include "server/scheduler/served_model.h"

#include <functional>
#include <utility>

#include "server/scheduler/sample_inputs.h"

namespace stator {

ServedModel::ServedModel(std::string name, std::string version,
                         std::shared_ptr<const Module> module, const ServingOptions& options)
    : module_(std::move(module)),
      interface_(ModelInterface::Of(*module_)),
      metrics_(std::make_shared<ModelMetrics>(std::move(name), std::move(version), *module_,
                                              options.workers)) {
  const RuntimeOptions runtime{.memory_limit = options.max_request_memory,
                               .max_lanes = LanesFor(options.workers)};
  for (int worker = 0; worker < options.workers; ++worker) {
    executors_.emplace_back(module_, runtime, *metrics_, worker);
  }
}

absl::Status ServedModel::Warm() {
  const auto warm = [&](size_t i) { return std::bind_front(&Executor::Warm, &executors_[i]); };
  STATOR_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                          FindSampleInputs(module_->signature(), warm(0)));
  for (size_t i = 1; i < executors_.size(); ++i) {
    STATOR_RETURN_IF_ERROR(TrySampleInputs(inputs, warm(i)));
  }
  return absl::OkStatus();
}

}  // namespace stator
