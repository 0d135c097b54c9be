#include "runtime/ops/op_table.h"

namespace stator {

std::span<const OpEntry> ExtensionOpTable() { return {}; }

}  // namespace stator
