#pragma once

#include "runtime/graph/graph.h"

namespace stator {

// Marks the convolutions that Winograd's algorithm makes faster, each with its size of tile. The
// weights of the graph's convolutions then take at most 3.5 times their own size.
void ChooseWinogradTiles(Graph& graph);

}  // namespace stator
