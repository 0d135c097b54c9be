#pragma once

#include "runtime/graph/graph.h"

namespace stator {

// Makes a model that holds FP16 or BF16 compute in FP32, so that no operator but Cast meets those
// types. Inputs and outputs keep theirs, and a Cast to one still rounds. Runs before analysis.
void WidenHalfPrecision(Graph& graph);

// In FP32 if it is FP16 or BF16, and otherwise as it is.
SharedTensor Widened(SharedTensor tensor);

}  // namespace stator
