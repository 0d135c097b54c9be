// A peer runtime, as the timing loop sees it. Nothing of Stator's appears here, because libtorch
// brings an Abseil of its own. Errors are exceptions.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace stator::baselines {

struct PlainTensor {
  std::string name;      // Empty for an output that has only its position.
  std::string datatype;  // The protocol's name.
  std::vector<int64_t> shape;
  std::string bytes;
  std::vector<std::string> strings;  // In place of `bytes`, for BYTES.
};

using PlainTensors = std::vector<PlainTensor>;

class Engine {
 public:
  virtual ~Engine() = default;

  // All that is timed. The request is already in the engine's own form.
  virtual void Run(size_t request) = 0;
  // Of the last run.
  virtual PlainTensors Outputs() const = 0;
};

// Each peer's program defines it. `requests` outlives the engine.
std::unique_ptr<Engine> MakeEngine(const std::string& model, std::vector<PlainTensors>& requests);

}  // namespace stator::baselines
