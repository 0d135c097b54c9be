#include <algorithm>
#include <utility>

#include "server/cli/commands.h"

namespace stator {
namespace {

void PrintSummary(const NamedTensors& outputs, std::ostream& out) {
  constexpr int64_t kMaxShown = 8;
  for (const auto& [name, tensor] : outputs) {
    const int64_t count = tensor.shape().elements();
    out << Cat(Quoted(name), " ", tensor.dtype(), " ", tensor.shape(), ":");
    for (int64_t i = 0; i < std::min(count, kMaxShown); ++i) out << ' ' << ElementText(tensor, i);
    out << (count > kMaxShown ? " ...\n" : "\n");
  }
}

}  // namespace

absl::Status RunOnce(const RunOptions& options, std::ostream& out) {
  STATOR_ASSIGN_OR_RETURN(const auto model, LocalModel::Load(options.model));
  STATOR_ASSIGN_OR_RETURN(NamedTensors inputs, ReadNpz(options.inputs));
  // Read before anything is written, in case both flags name one file.
  NamedTensors expected;
  if (!options.expect.empty()) {
    STATOR_ASSIGN_OR_RETURN(expected, ReadNpz(options.expect));
  }
  STATOR_RETURN_IF_ERROR(model->Run(LocalRequest(std::move(inputs))));
  const NamedTensors outputs = model->Outputs();
  if (!options.outputs.empty()) STATOR_RETURN_IF_ERROR(WriteNpz(options.outputs, outputs));
  if (!options.expect.empty()) {
    const absl::Status match = CompareOutputs(outputs, expected, options.tolerance);
    if (!match.ok()) return Within(options.expect, match);
    out << Cat(expected.size(), " of ", outputs.size(), " outputs compared with ", options.expect,
               ": all match\n");
  } else if (options.outputs.empty()) {
    PrintSummary(outputs, out);
  }
  return absl::OkStatus();
}

}  // namespace stator
