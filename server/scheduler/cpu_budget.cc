#include "server/scheduler/cpu_budget.h"

#include <sched.h>

#include <array>
#include <cstdint>
#include <fstream>
#include <limits>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"
#include "runtime/core/status.h"

namespace stator {
namespace {

namespace fs = std::filesystem;

int AffinityCores() {
  std::array<cpu_set_t, 8> mask = {};  // Room for 8,192 CPUs, the most that Linux supports.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    return CPU_COUNT_S(sizeof(mask), mask.data());
  }
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

// No limit is "max" in v2, which does not parse, and -1 in v1.
std::optional<int> QuotaIn(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream v2(group / "cpu.max"); v2) {
    v2 >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::min<int64_t>((quota - 1) / period + 1, std::numeric_limits<int>::max());
}

// Our groups' paths within their hierarchies, from lines of the form "ID:CONTROLLERS:PATH".
std::vector<fs::path> OwnGroups(const fs::path& membership) {
  std::vector<fs::path> groups;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const bool is_v2 = fields[1].empty();
    if (is_v2 || Cat(",", fields[1], ",").find(",cpu,") != std::string::npos) {
      groups.push_back(fs::path(fields[2]).relative_path());
    }
  }
  return groups;
}

}  // namespace

CpuBudget DetectCpuBudget(const CgroupFiles& files) {
  CpuBudget budget{.affinity = AffinityCores()};
  const auto tighten = [&](const fs::path& group) {
    const std::optional<int> quota = QuotaIn(group);
    if (quota && (!budget.quota || quota < budget.quota)) budget.quota = quota;
  };
  const std::vector<fs::path> groups = OwnGroups(files.membership);
  for (const fs::path& mount : {files.root, files.root / "cpu", files.root / "cpu,cpuacct"}) {
    // A container often sees its own group at the mount point, whatever its path is said to be.
    tighten(mount);
    for (fs::path group : groups) {
      for (; !group.empty(); group = group.parent_path()) tighten(mount / group);
    }
  }
  return budget;
}

std::string ToString(const CpuBudget& budget) {
  return Cat(budget.cores(), budget.cores() == 1 ? " core" : " cores", " (affinity ",
             budget.affinity, ", cgroup quota ", budget.quota ? Cat(*budget.quota) : "none", ")");
}

}  // namespace stator
