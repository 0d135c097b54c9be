#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "runtime/exec/parallel.h"
#include "runtime/exec/static_runtime.h"
#include "server/scheduler/call.h"

namespace stator {

// How many of `cores` one step may use. Every runtime plans scratch for each lane, hence the cap.
inline int LanesFor(int cores) { return std::min(cores, 8); }

// What one worker has for one model: a runtime, a profile and counters. Not thread-safe.
class Executor {
 public:
  // `metrics` must outlive the executor, which alone writes the counters of `worker` there.
  Executor(std::shared_ptr<const Module> module, const RuntimeOptions& options,
           ModelMetrics& metrics, int worker);

  // Runs the request, delivers its outputs, records its profile and finishes `call`. `team` may be
  // null. Allocates nothing itself unless the request fails.
  void Run(const ValidRequest& request, Call& call, ThreadTeam* team);

  // Runs once without counting it, so that the runtime is bound and its pages are touched.
  absl::Status Warm(std::span<const ValueView> inputs, const StopSignal& stop);

  // Whether some request has left the arena far larger than it was when warm.
  bool IsOutsized() const;
  void Trim();

 private:
  absl::Status Compute(const ValidRequest& request, Call& call, ThreadTeam* team);
  void PublishArenaBytes();

  StaticRuntime runtime_;
  Profile profile_;
  WorkerCounters& counters_;
  Ending ending_;
  size_t warm_arena_bytes_ = 0;
};

}  // namespace stator
