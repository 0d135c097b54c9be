#include "runtime/core/status.h"

#include "absl/strings/escaping.h"

namespace stator {

std::string Quoted(std::string_view name) {
  constexpr size_t kMaxShown = 160;
  const absl::string_view shown(name.data(), std::min(name.size(), kMaxShown));
  return Cat("'", absl::Utf8SafeCEscape(shown), name.size() > kMaxShown ? "...'" : "'");
}

}  // namespace stator
