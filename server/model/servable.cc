#include "server/model/servable.h"

#include <algorithm>
#include <cstdlib>

namespace stator {
namespace {

constexpr char kReturnedMark[] = "stator/returned";

}  // namespace

absl::Status MarkReturned(absl::Status error) {
  error.SetPayload(kReturnedMark, {});
  return error;
}

bool IsReturned(const absl::Status& status) { return status.GetPayload(kReturnedMark).has_value(); }

bool CanStack(const ValidRequest& a, const ValidRequest& b) {
  if (a.inputs().empty() || a.rows() == 0 || b.rows() == 0) return false;
  for (size_t i = 0; i < a.inputs().size(); ++i) {
    if (IsLeftOut(a.inputs()[i]) != IsLeftOut(b.inputs()[i])) return false;
    if (IsLeftOut(a.inputs()[i])) continue;
    const Shape& first = a.inputs()[i].shape;
    const Shape& second = b.inputs()[i].shape;
    // Inputs with different numbers of rows are an error, or else a broadcast.
    if (first[0] != a.rows() || second[0] != b.rows()) return false;
    if (!std::ranges::equal(first.dims().subspan(1), second.dims().subspan(1))) return false;
  }
  return true;
}

std::unique_ptr<Instance> Servable::NewInstance(const RuntimeOptions& /*options*/) const {
  std::abort();
}

void Servable::Start(std::unique_ptr<Handoff> /*batch*/) const { std::abort(); }

}  // namespace stator
