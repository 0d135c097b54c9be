// The server's log, on standard error. Thread-safe. Pass text from a client through Quoted().
#pragma once

#include <string_view>

namespace stator {

void LogInfo(std::string_view message);
void LogWarning(std::string_view message);

}  // namespace stator
