#pragma once

#include <cstddef>
#include <span>

#include "runtime/exec/program.h"

namespace stator {

// Gives each storage of non-zero size an offset, so that two that are live at the same step never
// overlap: largest first, each into the smallest gap that fits. Sizes are multiples of the
// alignment. Returns the size of the arena.
size_t PlanOffsets(std::span<const Storage> storages, std::span<const size_t> sizes,
                   std::span<size_t> offsets);

}  // namespace stator
