#include "server/scheduler/nan_check.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <optional>

#include "runtime/core/sequence.h"

namespace stator {
namespace {

// In both 16-bit formats, the NaNs are the magnitudes beyond infinity's.
bool HasHalfNan(const ValueView& value, uint16_t infinity) {
  return std::ranges::any_of(value.as<uint16_t>(),
                             [=](uint16_t bits) { return (bits & 0x7FFF) > infinity; });
}

class FirstNan final : public Observer {
 public:
  void OnStep(size_t index, OperandSpan /*inputs*/, OperandSpan outputs) override {
    for (size_t i = 0; !step && i < outputs.size(); ++i) {
      if (HasNan(outputs[i])) step = index;
    }
  }

  std::optional<size_t> step;
};

std::string FindStep(StaticRuntime& runtime, std::span<const ValueView> inputs,
                     ExecutionMode mode) try {
  const Module& module = runtime.module();
  if (module.device().gpu() != nullptr) {
    return "a GPU's steps cannot be observed, so use --device cpu to find the first that has one";
  }
  FirstNan first;
  mode.observer = &first;
  const ScopedMode scope(mode);
  const absl::Status status = runtime.Run(inputs, [](std::span<const ValueView> /*outputs*/) {});
  if (first.step) {
    const ProgramNode& node = module.step(*first.step);
    return Cat("the first step whose output has one is step ", *first.step, ", node ",
               Quoted(node.name), " (", node.label, ")");
  }
  if (status.ok()) return "no step's output had one on a second run";
  return Cat("a second run, to find the step, failed: ", status.message());
} catch (const std::bad_alloc&) {
  runtime.Trim();
  return "a second run, to find the step, ran out of memory";
}

}  // namespace

bool HasNan(const ValueView& value) {
  if (value.data == nullptr) return false;
  if (value.type.is_sequence) {
    for (int64_t i = 0; i < value.shape[0]; ++i) {
      if (HasNan(SequenceElement(value, i))) return true;
    }
    return false;
  }
  switch (value.type.dtype) {
    case DType::kF16:
      return HasHalfNan(value, 0x7C00);
    case DType::kBF16:
      return HasHalfNan(value, 0x7F80);
    case DType::kF32:
      return std::ranges::any_of(value.as<float>(), [](float x) { return std::isnan(x); });
    case DType::kF64:
      return std::ranges::any_of(value.as<double>(), [](double x) { return std::isnan(x); });
    default:
      return false;
  }
}

absl::Status ExplainNan(std::string_view finding, StaticRuntime& runtime,
                        std::span<const ValueView> inputs, const ExecutionMode& mode) {
  const std::string message = Cat(finding, "; ", FindStep(runtime, inputs, mode));
  const auto bad = std::ranges::find_if(inputs, HasNan);
  if (bad == inputs.end()) return absl::InternalError(message);
  const TensorSpec& spec = runtime.module().signature().inputs[bad - inputs.begin()];
  return Invalid(message, "; input ", Quoted(spec.name), " came with one");
}

}  // namespace stator
