#include "server/metrics/collector.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/escaping.h"
#include "runtime/core/status.h"
#include "runtime/core/unicode.h"
#include "server/metrics/statistics.h"

namespace stator {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr double kNanosPerSecond = 1e9;

ClientMetric& AddSeries(MetricFamily& family, const ModelMetrics& model,
                        std::string_view label = "", std::string_view value = "") {
  ClientMetric& series = family.metric.emplace_back();
  // A folder's name need not be UTF-8, and Prometheus would refuse the whole page.
  series.label = {{"model", IsUtf8(model.model) ? model.model : absl::CHexEscape(model.model)},
                  {"version", model.version}};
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

// The series that dashboards made for Triton read.
class TritonSeries {
 public:
  void Add(const ModelMetrics& model) {
    const Statistics statistics = StatisticsOf(model);
    const auto count = [&](MetricFamily& family, int64_t value) {
      AddSeries(family, model).counter.value = static_cast<double>(value);
    };
    count(success_, statistics.success.count);
    count(inferences_, statistics.inference_count);
    count(executions_, statistics.execution_count);
    count(request_, statistics.success.nanos / 1000);
    count(queue_, statistics.queue.nanos / 1000);
    count(input_, statistics.compute_input.nanos / 1000);
    count(infer_, statistics.compute_infer.nanos / 1000);
    count(output_, statistics.compute_output.nanos / 1000);
    if (model.cache.is_used) {
      count(hits_, statistics.cache_hit.count);
      count(misses_, statistics.cache_miss.count);
      count(hit_time_, statistics.cache_hit.nanos / 1000);
      count(miss_time_, statistics.cache_miss.nanos / 1000);
    }
    using enum Outcome;
    const auto failed = [&](Outcome outcome) { return model.RequestsButReturnedErrors(outcome); };
    for (const auto& [reason, value] :
         {std::pair{"REJECTED", failed(kRejected)},
          std::pair{"CANCELED", failed(kCancelled) + failed(kDeadline)},
          std::pair{"BACKEND", failed(kError)}, std::pair{"OTHER", failed(kInvalid)}}) {
      AddSeries(failure_, model, "reason", reason).counter.value = static_cast<double>(value);
    }
    AddSeries(pending_, model).gauge.value = static_cast<double>(model.queue_depth.value());
    AddSeries(load_, model).gauge.value =
        static_cast<double>(model.load_nanos.value()) / kNanosPerSecond;
  }

  void AppendTo(std::vector<MetricFamily>& families) const {
    families.insert(families.end(), {success_, failure_, inferences_, executions_, request_, queue_,
                                     input_, infer_, output_, pending_, load_});
    if (hits_.metric.empty()) return;
    families.insert(families.end(), {hits_, misses_, hit_time_, miss_time_});
  }

 private:
  static MetricFamily Duration(std::string_view name, std::string_view phase) {
    return {Cat("nv_inference_", name, "_duration_us"),
            Cat("Microseconds of successful requests in phase '", phase, "'."),
            MetricType::Counter};
  }

  MetricFamily success_{"nv_inference_request_success", "Requests that succeeded.",
                        MetricType::Counter};
  MetricFamily failure_{"nv_inference_request_failure", "Requests that failed, by reason.",
                        MetricType::Counter};
  MetricFamily inferences_{"nv_inference_count", "Rows of successful requests.",
                           MetricType::Counter};
  MetricFamily executions_{"nv_inference_exec_count", "Successful runs.", MetricType::Counter};
  MetricFamily request_ = Duration("request", "total");
  MetricFamily queue_ = Duration("queue", "queue");
  MetricFamily input_ = Duration("compute_input", "bind");
  MetricFamily infer_ = Duration("compute_infer", "compute");
  MetricFamily output_ = Duration("compute_output", "output");
  MetricFamily pending_{"nv_inference_pending_request_count", "Requests waiting for a worker.",
                        MetricType::Gauge};
  MetricFamily load_{"nv_model_load_duration_secs", "Time that loading and warming took.",
                     MetricType::Gauge};
  MetricFamily hits_{"nv_cache_num_hits_per_model", "Requests that the cache answered.",
                     MetricType::Counter};
  MetricFamily misses_{"nv_cache_num_misses_per_model", "Successful requests that it could not.",
                       MetricType::Counter};
  MetricFamily hit_time_{"nv_cache_hit_duration_per_model",
                         "Microseconds of answering from the cache.", MetricType::Counter};
  MetricFamily miss_time_{"nv_cache_miss_duration_per_model",
                          "Microseconds of adding to the cache.", MetricType::Counter};
};

class Page {
 public:
  explicit Page(size_t max_nodes) : max_nodes_(max_nodes) {}

  void Add(const ModelMetrics& model) {
    AddRequests(model);
    AddOps(model);
    if (max_nodes_ != 0) AddNodes(model);
    AddSeries(depth_, model).gauge.value = static_cast<double>(model.queue_depth.value());
    AddSeries(arena_, model).gauge.value = static_cast<double>(model.ArenaBytes());
    AddSeries(weights_, model).gauge.value = static_cast<double>(model.weight_bytes);
    AddSeries(longest_run_, model).gauge.value =
        static_cast<double>(model.LongestRunNanos()) / kNanosPerSecond;
    if (model.counts_tokens) AddTokens(model);
    triton_.Add(model);
  }

  std::vector<MetricFamily> Families() const {
    std::vector<MetricFamily> families = {requests_, durations_, op_seconds_, op_calls_,   rows_,
                                          depth_,    arena_,     weights_,    longest_run_};
    if (max_nodes_ != 0) families.insert(families.end(), {node_seconds_, node_calls_});
    if (!tokens_.metric.empty()) families.push_back(tokens_);
    triton_.AppendTo(families);
    return families;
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

  void AddTokens(const ModelMetrics& model) {
    double& sum = AddSeries(tokens_, model).counter.value;
    for (const WorkerCounters& worker : model.workers) {
      sum += static_cast<double>(worker.tokens.value());
    }
  }

  void AddOps(const ModelMetrics& model) {
    for (const auto& [op, totals] : model.OpTotals()) {
      AddSeries(op_seconds_, model, "op", op).counter.value =
          static_cast<double>(totals.nanos) / kNanosPerSecond;
      AddSeries(op_calls_, model, "op", op).counter.value = static_cast<double>(totals.calls);
    }
  }

  void AddNodes(const ModelMetrics& model) {
    constexpr size_t kMaxNameBytes = 160;
    std::vector<std::pair<size_t, StepTotals>> steps;
    for (size_t i = 0; i < model.steps.size(); ++i) steps.emplace_back(i, model.TotalsOf(i));
    std::ranges::sort(steps, {},
                      [](const auto& step) { return std::pair(-step.second.nanos, step.first); });
    steps.resize(std::min(steps.size(), max_nodes_));
    for (const auto& [step, totals] : steps) {
      // Names need be neither unique nor UTF-8, and Prometheus refuses a page for either.
      const std::vector<ClientMetric::Label> labels = {
          {"step", std::to_string(step)},
          {"node", absl::CHexEscape(model.steps[step].name.substr(0, kMaxNameBytes))}};
      for (const auto& [family, value] :
           {std::pair{&node_seconds_, static_cast<double>(totals.nanos) / kNanosPerSecond},
            std::pair{&node_calls_, static_cast<double>(totals.calls)}}) {
        ClientMetric& series = AddSeries(*family, model, "op", model.steps[step].op);
        series.label.insert(series.label.end(), labels.begin(), labels.end());
        series.counter.value = value;
      }
    }
  }

  const size_t max_nodes_;
  MetricFamily requests_{"stator_requests_total", "Inference requests, by how they ended.",
                         MetricType::Counter};
  MetricFamily durations_{"stator_request_duration_seconds",
                          "Time that successful requests spent in each phase.",
                          MetricType::Histogram};
  MetricFamily tokens_{"stator_tokens_total", "Tokens that a text model has run.",
                       MetricType::Counter};
  MetricFamily op_seconds_{"stator_op_seconds_total", "Time spent in the steps of each operator.",
                           MetricType::Counter};
  MetricFamily op_calls_{"stator_op_calls_total", "Steps run, by operator.", MetricType::Counter};
  MetricFamily node_seconds_{"stator_node_seconds_total",
                             "Time spent in each of the costliest steps.", MetricType::Counter};
  MetricFamily node_calls_{"stator_node_calls_total", "Runs of each of the costliest steps.",
                           MetricType::Counter};
  MetricFamily rows_{"stator_batch_rows", "Rows in each successful run.", MetricType::Histogram};
  MetricFamily depth_{"stator_queue_depth", "Requests waiting for a worker.", MetricType::Gauge};
  MetricFamily arena_{"stator_arena_bytes", "Working memory held, over all workers.",
                      MetricType::Gauge};
  MetricFamily weights_{"stator_weight_bytes", "Size of the one copy of the weights.",
                        MetricType::Gauge};
  MetricFamily longest_run_{"stator_longest_run_seconds", "Age of the oldest run in progress.",
                            MetricType::Gauge};
  TritonSeries triton_;
};

}  // namespace

void MetricsCollector::Add(const std::shared_ptr<const ModelMetrics>& metrics) {
  const std::lock_guard lock(mutex_);
  std::erase_if(models_, [&](const auto& entry) {
    const auto other = entry.lock();
    return !other || (other->model == metrics->model && other->version == metrics->version);
  });
  models_.push_back(metrics);
}

std::vector<MetricFamily> MetricsCollector::Collect() const {
  Page page(max_nodes_);
  const std::lock_guard lock(mutex_);
  for (const auto& entry : models_) {
    if (const auto model = entry.lock()) page.Add(*model);
  }
  return page.Families();
}

}  // namespace stator
