#pragma once

#include <filesystem>
#include <memory>

#include "runtime/core/problems.h"
#include "runtime/graph/graph.h"

namespace stator {

// Reads an ONNX file, and the external data beside it, into a graph that owns all its weights.
// Fails only if there is no graph to speak of. What is wrong within one goes to `problems`, or onto
// the node or value concerned, where it counts only if that is used. Thread-safe.
absl::StatusOr<std::shared_ptr<Graph>> ImportOnnx(const std::filesystem::path& file,
                                                  Problems& problems);

}  // namespace stator
