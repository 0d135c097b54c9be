// How many cores this process may really use, which in a container is seldom what the host has.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>

namespace stator {

struct CgroupFiles {
  std::filesystem::path root = "/sys/fs/cgroup";
  std::filesystem::path membership = "/proc/self/cgroup";
};

struct CpuBudget {
  int affinity = 1;
  std::optional<int> quota;  // The tightest on this cgroup and those above it, rounded up.

  int cores() const { return std::min(affinity, quota.value_or(affinity)); }
};

// Understands cgroup v1 and v2. A file that is missing or unreadable sets no limit.
CpuBudget DetectCpuBudget(const CgroupFiles& files = {});

// Such as "2 cores (affinity 64, cgroup quota 2)".
std::string ToString(const CpuBudget& budget);

}  // namespace stator
