// Finding models on disk, without opening them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/core/status.h"

namespace stator {

struct ModelSource {
  std::string name;
  std::string version;
  std::filesystem::path file;
};

struct RepositoryScan {
  std::vector<ModelSource> models;  // In order of name.
  std::vector<std::string> warnings;
};

// Finds the highest version of each NAME/VERSION/model.onnx under `root`, through links. A version
// is a positive number with no leading zero. All else is ignored, but a folder that cannot be read
// is an error, since it may hide a model.
absl::StatusOr<RepositoryScan> ScanRepository(const std::filesystem::path& root);

// A file served on its own is version 1, named after its stem. A "model.onnx" takes the name of its
// folder instead, or of the folder above if its own is a version.
ModelSource SourceOfFile(const std::filesystem::path& file);

}  // namespace stator
