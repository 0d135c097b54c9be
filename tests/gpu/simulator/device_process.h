#pragma once

#include <sys/types.h>

#include <mutex>
#include <span>

#include "tests/gpu/simulator/commands.h"

namespace stator::simulator {

// A child process that plays the GPU. So memory really is separate: the host faults on a device
// address, and a kernel finds nothing current at a host's. A kernel that strays ends the process,
// which is a sticky error. Thread-safe.
class DeviceProcess {
 public:
  DeviceProcess();
  ~DeviceProcess();

  // Addresses that have never been handed out before, so that a stale one stays invalid. Pinned
  // pages are usable by both sides at once, and the device's after a Map.
  std::byte* NewPages(gpu::Memory memory, size_t bytes);
  bool IsIn(gpu::Memory memory, const void* address) const;

  // Returns once they are done, or false if the process has ended.
  bool Run(std::span<const Command> commands);
  void Kill() const;

 private:
  struct Region {
    std::byte* start;
    size_t used = 0;
  };

  std::mutex mutex_;
  Region regions_[2];  // By gpu::Memory.
  int socket_ = -1;
  pid_t child_ = 0;
};

}  // namespace stator::simulator
