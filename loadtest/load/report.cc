#include "loadtest/load/report.h"

#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/cli/json_output.h"

namespace stator::load {
namespace {

struct Percentile {
  const char* name;
  const char* key;
  int per_mille;
};

constexpr std::array<Percentile, 5> kPercentiles = {{{"p50", "p50_us", 500},
                                                     {"p90", "p90_us", 900},
                                                     {"p95", "p95_us", 950},
                                                     {"p99", "p99_us", 990},
                                                     {"p99.9", "p999_us", 999}}};

Json ToJson(const RunResult& result) {
  const Latencies& latencies = result.latencies;
  Json json = {{"seconds", result.seconds},
               {"requests", latencies.count() + result.failed()},
               {"ok", latencies.count()},
               {"failures", result.failures},
               {"requests_per_second", result.requests_per_second}};
  const bool any = latencies.count() > 0;
  json["mean_us"] = any ? Json(latencies.MeanMicros()) : Json();
  for (const Percentile& percentile : kPercentiles) {
    json[percentile.key] = any ? Json(latencies.Micros(percentile.per_mille)) : Json();
  }
  json["max_us"] = any ? Json(latencies.MaxMicros()) : Json();
  json["send_lag_p99_us"] = any ? Json(result.send_lag.Micros(990)) : Json();
  return json;
}

}  // namespace

void PrintRun(const RunResult& result, bool json, std::ostream& out) {
  if (json) return PrintJson(ToJson(result), out);
  const Latencies& latencies = result.latencies;
  out << absl::StrFormat("ok       %12d in %.2f s\n", latencies.count(), result.seconds);
  for (const auto& [cause, times] : result.failures) {
    out << absl::StrFormat("failed   %12d with %s\n", times, cause);
  }
  out << absl::StrFormat("rate     %12.1f requests a second\n", result.requests_per_second);
  if (latencies.count() == 0) return;
  const auto line = [&](const char* name, double micros) {
    out << absl::StrFormat("%-8s %12.1f us\n", name, micros);
  };
  line("mean", latencies.MeanMicros());
  for (const Percentile& percentile : kPercentiles) {
    line(percentile.name, latencies.Micros(percentile.per_mille));
  }
  line("max", latencies.MaxMicros());
  line("lag p99", result.send_lag.Micros(990));
}

void PrintSweep(const Sweep& sweep, const SweepOptions& options, bool json, std::ostream& out) {
  if (json) {
    Json trials = Json::array();
    for (const Trial& trial : sweep.trials) {
      trials.push_back({{"rate", trial.rate}, {"passed", trial.passed}});
      trials.back().update(ToJson(trial.result));
    }
    return PrintJson({{"p99_limit_ms", options.p99_limit_ms},
                      {"max_rate", sweep.max_rate ? Json(*sweep.max_rate) : Json()},
                      {"trials", std::move(trials)}},
                     out);
  }
  out << absl::StrFormat("%12s %12s %12s %9s\n", "offered/s", "answered/s", "p99 us", "failed");
  for (const auto& [rate, result, passed] : sweep.trials) {
    const bool any = result.latencies.count() > 0;
    out << absl::StrFormat("%12.1f %12.1f %12s %9d  %s\n", rate, result.requests_per_second,
                           any ? absl::StrFormat("%.1f", result.latencies.Micros(990)) : "-",
                           result.failed(), passed ? "passed" : "missed");
  }
  if (sweep.max_rate) {
    out << absl::StrFormat("%.1f requests a second within a p99 of %g ms\n", *sweep.max_rate,
                           options.p99_limit_ms);
  }
}

}  // namespace stator::load
