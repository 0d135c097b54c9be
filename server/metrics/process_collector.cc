#include "server/metrics/process_collector.h"

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <optional>

namespace stator {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

#ifdef __clang__
constexpr char kCompiler[] = "clang " __clang_version__;
#else
constexpr char kCompiler[] = "gcc " __VERSION__;
#endif

const std::chrono::duration<double> kStartTime =
    std::chrono::system_clock::now().time_since_epoch();

MetricFamily Single(const char* name, const char* help, double value,
                    MetricType type = MetricType::Gauge) {
  MetricFamily family{name, help, type};
  prometheus::ClientMetric& series = family.metric.emplace_back();
  (type == MetricType::Counter ? series.counter.value : series.gauge.value) = value;
  return family;
}

std::optional<double> CountOpenFiles() {
  std::error_code error;
  std::filesystem::directory_iterator file("/proc/self/fd", error);
  double count = -1;  // The listing holds one itself.
  for (; !error && file != std::filesystem::directory_iterator(); file.increment(error)) ++count;
  return error ? std::nullopt : std::optional(count);
}

}  // namespace

std::vector<MetricFamily> ProcessCollector::Collect() const {
  std::vector<MetricFamily> families = {
      Single("stator_build_info", "Always 1; the labels say what was built.", 1),
      Single("process_start_time_seconds", "When the process started, in Unix time.",
             kStartTime.count()),
      Single("process_cpu_seconds_total", "User and system time of all threads.",
             static_cast<double>(std::clock()) / CLOCKS_PER_SEC, MetricType::Counter)};
  families.front().metric.front().label = {{"version", STATOR_VERSION}, {"compiler", kCompiler}};

  double virtual_pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> virtual_pages >> resident_pages) {
    const auto page = static_cast<double>(sysconf(_SC_PAGESIZE));
    families.push_back(
        Single("process_virtual_memory_bytes", "Address space in use.", virtual_pages * page));
    families.push_back(
        Single("process_resident_memory_bytes", "Memory held in RAM.", resident_pages * page));
  }
  if (const std::optional<double> count = CountOpenFiles()) {
    families.push_back(Single("process_open_fds", "Open files and sockets.", *count));
  }
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    families.push_back(Single("process_max_fds", "The limit on open files and sockets.",
                              static_cast<double>(files.rlim_cur)));
  }
  return families;
}

}  // namespace stator
