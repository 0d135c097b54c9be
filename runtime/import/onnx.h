#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <vector>

#include "runtime/core/problems.h"
#include "runtime/graph/graph.h"

namespace stator {

// The operators that never reach the graph, and what each becomes.
inline constexpr auto kRewrittenOnnxOperators =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"Constant", "a weight"},
                                                                  {"Scan", "Loop"},
                                                                  {"Scatter", "ScatterElements"},
                                                                  {"SequenceMap", "Loop"},
                                                                  {"Upsample", "Resize"}});

struct ImportedModel {
  std::shared_ptr<Graph> graph;
  std::vector<std::filesystem::path> files;  // All that were read, the model's own first.
};

// Reads an ONNX file, and the external data beside it, into a graph that owns all its weights.
// Fails only if there is no graph to speak of. What is wrong within one goes to `problems`, or onto
// the node or value concerned, where it counts only if that is used. Thread-safe.
absl::StatusOr<ImportedModel> ImportOnnx(const std::filesystem::path& file, Problems& problems);

}  // namespace stator
