#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "runtime/core/problems.h"
#include "runtime/graph/graph.h"

namespace stator {

struct ImportedModel {
  std::shared_ptr<Graph> graph;
  std::vector<std::filesystem::path> files;  // All that were read, the model's own first.
};

// Reads an ONNX file or a torch.export archive, whichever the contents show it to be, into a graph
// that owns all its weights. What is wrong with it is the error, or is added to `problems`.
// Thread-safe.
absl::StatusOr<ImportedModel> ImportModel(const std::filesystem::path& file, Problems& problems);

}  // namespace stator
