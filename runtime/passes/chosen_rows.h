#pragma once

#include "runtime/analysis/analyzer.h"
#include "runtime/graph/graph.h"

namespace stator {

// A classifier reads one token of its last layer. Where a Gather takes one row of each sequence,
// it moves above the products and norms that work row by row, which then compute only that row.
void ChooseRowsEarly(Graph& graph, Analyzer& analyzer);

}  // namespace stator
