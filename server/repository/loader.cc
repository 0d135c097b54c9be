#include "server/repository/loader.h"

#include <set>
#include <string>
#include <utility>

#include "server/log.h"

namespace stator {
namespace {

absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(const ModelSource& source,
                                                       const ServingOptions& options) {
  const int64_t started = NowNanos();
  STATOR_ASSIGN_OR_RETURN(const std::shared_ptr<const Module> module, Module::Load(source.file));
  auto model = std::make_shared<ServedModel>(source.name, source.version, module, options);
  const std::string title = Cat("model ", Quoted(source.name), " version ", source.version);
  if (const absl::Status warm = model->Warm(); !warm.ok()) {
    LogWarning(Cat(title, " is served without a warm-up, as it does not run on inputs of zeros: ",
                   warm.message()));
  }
  LogInfo(Cat("loaded ", title, " in ", (NowNanos() - started) / 1'000'000, " ms: ",
              module->step_count(), " steps, ", module->weight_bytes(), " bytes of weights"));
  return model;
}

}  // namespace

absl::StatusOr<std::vector<std::shared_ptr<ServedModel>>> LoadModels(
    std::span<const ModelSource> sources, const ServingOptions& options) {
  std::vector<std::shared_ptr<ServedModel>> models;
  std::set<std::string_view> names;
  std::string causes;
  for (const ModelSource& source : sources) {
    absl::StatusOr<std::shared_ptr<ServedModel>> model =
        names.insert(source.name).second
            ? LoadModel(source, options)
            : Invalid(source.file.string(), ": another model has the same name");
    if (model.ok()) {
      models.push_back(*std::move(model));
    } else {
      causes += Cat("\nmodel ", Quoted(source.name), ": ", model.status().message());
    }
  }
  if (causes.empty()) return models;
  return Invalid("cannot load ", sources.size() - models.size(), " of ", sources.size(),
                 " models:", causes);
}

}  // namespace stator
