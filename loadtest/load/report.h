// Results, for people or as JSON.
#pragma once

#include <ostream>

#include "loadtest/load/sweep.h"

namespace stator::load {

void PrintRun(const RunResult& result, bool json, std::ostream& out);
void PrintSweep(const Sweep& sweep, const SweepOptions& options, bool json, std::ostream& out);

}  // namespace stator::load
