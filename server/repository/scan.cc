#include "server/repository/scan.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <system_error>

namespace stator {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelFile = "model.onnx";

// Returns 0 for a name that is not a version.
int64_t VersionOf(const fs::path& folder) {
  const std::string name = folder.filename().string();
  int64_t version = 0;
  std::from_chars(name.data(), name.data() + name.size(), version);
  return version > 0 && std::to_string(version) == name ? version : 0;
}

// A dangling link counts, so that loading it fails aloud and no older version is served instead.
bool IsAbsent(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() == fs::file_type::not_found;
}

absl::StatusOr<std::vector<fs::path>> FoldersIn(const fs::path& parent) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    // Tools keep their own state in hidden folders, and file systems in lost+found.
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "lost+found") continue;
    if (std::error_code ignored; entry->is_directory(ignored)) folders.push_back(entry->path());
  }
  if (error) return Invalid("cannot read the folder ", parent.string(), ": ", error.message());
  std::ranges::sort(folders);
  return folders;
}

absl::Status ScanModel(const fs::path& folder, RepositoryScan& scan) {
  STATOR_ASSIGN_OR_RETURN(std::vector<fs::path> versions, FoldersIn(folder));
  std::erase_if(versions, [](const fs::path& version) { return VersionOf(version) == 0; });
  std::ranges::sort(versions, std::ranges::greater(), VersionOf);
  for (const fs::path& version : versions) {
    if (IsAbsent(version / kModelFile)) {
      scan.warnings.push_back(Cat(version.string(), " has no ", kModelFile, " and is skipped"));
      continue;
    }
    scan.models.push_back(
        {folder.filename().string(), version.filename().string(), version / kModelFile});
    if (const fs::path config = folder / "config.pbtxt"; !IsAbsent(config)) {
      scan.warnings.push_back(
          Cat(config.string(), " is not read: the model is served as its file describes it"));
    }
    break;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RepositoryScan> ScanRepository(const fs::path& root) {
  STATOR_ASSIGN_OR_RETURN(const std::vector<fs::path> folders, FoldersIn(root));
  RepositoryScan scan;
  for (const fs::path& folder : folders) STATOR_RETURN_IF_ERROR(ScanModel(folder, scan));
  return scan;
}

ModelSource SourceOfFile(const fs::path& file) {
  std::string name;
  if (file.filename() == kModelFile) {
    // Links are not followed: in a download cache they lead to files named by hash.
    std::error_code ignored;
    fs::path folder = fs::absolute(file, ignored).lexically_normal().parent_path();
    if (VersionOf(folder) != 0) folder = folder.parent_path();
    name = folder.filename().string();
  }
  return {name.empty() ? file.stem().string() : name, "1", file};
}

}  // namespace stator
