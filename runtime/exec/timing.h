#pragma once

#include <vector>

#include "runtime/exec/program.h"
#include "runtime/graph/graph.h"

namespace stator {

// Decides when each node of an analysed graph is bound and evaluated. In the order of its nodes.
std::vector<ProgramNode::Timing> ChooseTimings(const Graph& graph);

}  // namespace stator
