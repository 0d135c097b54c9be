#include "server/metrics/collector.h"

#include <limits>
#include <map>
#include <utility>

namespace stator {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr double kNanosPerSecond = 1e9;

ClientMetric& AddSeries(MetricFamily& family, const ModelMetrics& model,
                        std::string_view label = "", std::string_view value = "") {
  ClientMetric& series = family.metric.emplace_back();
  series.label = {{"model", model.model}, {"version", model.version}};
  if (!label.empty()) series.label.push_back({std::string(label), std::string(value)});
  return series;
}

// The count is derived from the buckets, so the two agree even while workers are recording.
template <class H>
ClientMetric::Histogram Sum(const ModelMetrics& model, H WorkerCounters::* member, double unit) {
  ClientMetric::Histogram sum;
  for (size_t bucket = 0; bucket < H::kBuckets; ++bucket) {
    for (const WorkerCounters& worker : model.workers) {
      sum.sample_count += (worker.*member).count(bucket);
    }
    const double bound = bucket < H::bounds().size()
                             ? static_cast<double>(H::bounds()[bucket]) / unit
                             : std::numeric_limits<double>::infinity();
    sum.bucket.push_back({sum.sample_count, bound});
  }
  for (const WorkerCounters& worker : model.workers) {
    sum.sample_sum += static_cast<double>((worker.*member).sum()) / unit;
  }
  return sum;
}

class Page {
 public:
  void Add(const ModelMetrics& model) {
    AddRequests(model);
    AddOps(model);
    AddSeries(depth_, model).gauge.value = static_cast<double>(model.queue_depth.value());
    AddSeries(arena_, model).gauge.value = static_cast<double>(model.ArenaBytes());
    AddSeries(weights_, model).gauge.value = static_cast<double>(model.weight_bytes);
  }

  std::vector<MetricFamily> Families() const {
    return {requests_, durations_, op_seconds_, op_calls_, rows_, depth_, arena_, weights_};
  }

 private:
  void AddRequests(const ModelMetrics& model) {
    for (size_t i = 0; i < kOutcomeNames.size(); ++i) {
      AddSeries(requests_, model, "outcome", kOutcomeNames[i]).counter.value =
          static_cast<double>(model.Requests(static_cast<Outcome>(i)));
    }
    for (const auto& [phase, member] :
         {std::pair{"total", &WorkerCounters::total}, std::pair{"queue", &WorkerCounters::queue},
          std::pair{"bind", &WorkerCounters::bind}, std::pair{"compute", &WorkerCounters::compute},
          std::pair{"output", &WorkerCounters::output}}) {
      AddSeries(durations_, model, "phase", phase).histogram = Sum(model, member, kNanosPerSecond);
    }
    AddSeries(rows_, model).histogram = Sum(model, &WorkerCounters::rows, 1);
  }

  void AddOps(const ModelMetrics& model) {
    struct Totals {
      int64_t nanos = 0;
      int64_t calls = 0;
    };
    std::map<std::string_view, Totals> by_op;
    for (size_t step = 0; step < model.step_ops.size(); ++step) {
      Totals& totals = by_op[model.step_ops[step]];
      for (const WorkerCounters& worker : model.workers) {
        totals.nanos += worker.steps[step].nanos.value();
        totals.calls += worker.steps[step].calls.value();
      }
    }
    for (const auto& [op, totals] : by_op) {
      AddSeries(op_seconds_, model, "op", op).counter.value =
          static_cast<double>(totals.nanos) / kNanosPerSecond;
      AddSeries(op_calls_, model, "op", op).counter.value = static_cast<double>(totals.calls);
    }
  }

  MetricFamily requests_{"stator_requests_total", "Inference requests, by how they ended.",
                         MetricType::Counter};
  MetricFamily durations_{"stator_request_duration_seconds",
                          "Time that successful requests spent in each phase.",
                          MetricType::Histogram};
  MetricFamily op_seconds_{"stator_op_seconds_total", "Time spent in the steps of each operator.",
                           MetricType::Counter};
  MetricFamily op_calls_{"stator_op_calls_total", "Steps run, by operator.", MetricType::Counter};
  MetricFamily rows_{"stator_batch_rows", "Rows in each successful run.", MetricType::Histogram};
  MetricFamily depth_{"stator_queue_depth", "Requests waiting for a worker.", MetricType::Gauge};
  MetricFamily arena_{"stator_arena_bytes", "Working memory held, over all workers.",
                      MetricType::Gauge};
  MetricFamily weights_{"stator_weight_bytes", "Size of the one copy of the weights.",
                        MetricType::Gauge};
};

}  // namespace

void MetricsCollector::Add(std::weak_ptr<const ModelMetrics> metrics) {
  const std::lock_guard lock(mutex_);
  std::erase_if(models_, [](const auto& model) { return model.expired(); });
  models_.push_back(std::move(metrics));
}

std::vector<MetricFamily> MetricsCollector::Collect() const {
  Page page;
  const std::lock_guard lock(mutex_);
  for (const auto& entry : models_) {
    if (const auto model = entry.lock()) page.Add(*model);
  }
  return page.Families();
}

}  // namespace stator
