#include "runtime/core/status.h"

#include "absl/strings/escaping.h"

namespace stator {

void AppendView(std::string& text, std::string_view piece) { text += piece; }

std::string Quoted(std::string_view name) {
  constexpr size_t kMaxShown = 160;
  const std::string shown(name.substr(0, kMaxShown));
  return Cat("'", absl::Utf8SafeCEscape(shown), name.size() > kMaxShown ? "...'" : "'");
}

}  // namespace stator
