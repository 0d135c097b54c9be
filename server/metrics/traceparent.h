#pragma once

#include <cstddef>
#include <string_view>

namespace stator {

inline constexpr size_t kTraceparentBytes = 55;

// The version, trace id, parent id and flags of a W3C Trace Context header. Empty if it is
// malformed, since the standard has a receiver ignore such a header.
inline std::string_view ParseTraceparent(std::string_view header) {
  constexpr std::string_view kForm = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  static_assert(kForm.size() == kTraceparentBytes);
  if (header.size() < kForm.size() || header.starts_with("ff")) return {};
  // Later versions may add fields.
  if (header.size() > kForm.size() && (header.starts_with("00") || header[kForm.size()] != '-')) {
    return {};
  }
  for (size_t i = 0; i < kForm.size(); ++i) {
    const char c = header[i];
    const bool is_hex = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
    if (kForm[i] == '-' ? c != '-' : !is_hex) return {};
  }
  const auto is_zero = [](std::string_view id) { return id.find_first_not_of('0') == id.npos; };
  if (is_zero(header.substr(3, 32)) || is_zero(header.substr(36, 16))) return {};
  return header.substr(0, kForm.size());
}

}  // namespace stator
