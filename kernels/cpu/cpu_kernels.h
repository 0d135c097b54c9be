#pragma once

#include <vector>

#include "kernels/common/kernel_set.h"

namespace stator::kernels {

// The kernels for the widest instruction set that this CPU has. Thread-safe.
const KernelSet& BestCpuKernels();

// One set for each instruction set that this CPU has, widest first. Thread-safe.
const std::vector<KernelSet>& AllCpuKernels();

}  // namespace stator::kernels
