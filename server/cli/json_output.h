#pragma once

#include <ostream>

#include "nlohmann/json.hpp"

namespace stator {

using Json = nlohmann::ordered_json;

// Names come from model files and need not be UTF-8, so bad bytes are replaced.
inline void PrintJson(const Json& json, std::ostream& out) {
  out << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace stator
