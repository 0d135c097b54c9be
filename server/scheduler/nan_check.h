// What --check-finite does. Infinities are let through, since attention masks are made of them.
#pragma once

#include <span>
#include <string_view>

#include "runtime/exec/static_runtime.h"

namespace stator {

bool HasNan(const ValueView& value);

// The error of a request whose result had a NaN: `finding`, and where that began. Runs `inputs`
// again, under an observer. INVALID_ARGUMENT if the request brought a NaN, and otherwise INTERNAL.
absl::Status ExplainNan(std::string_view finding, StaticRuntime& runtime,
                        std::span<const ValueView> inputs, const ExecutionMode& mode);

}  // namespace stator
