#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <utility>

#include "server/cli/commands.h"
#include "server/frontend/grpc_frontend.h"
#include "server/log.h"
#include "server/metrics/endpoint.h"
#include "server/repository/loader.h"
#include "server/scheduler/cpu_budget.h"

namespace stator {
namespace {

// Threads inherit the mask, so the signals stay pending for sigwait(). That also works as PID 1,
// where the kernel drops a signal that is left to its default action.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

std::string Address(const std::string& host, int port) {
  const bool is_bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  return is_bare_ipv6 ? Cat("[", host, "]:", port) : Cat(host, ":", port);
}

absl::StatusOr<std::vector<ModelSource>> FindModels(const ServeOptions& options) {
  RepositoryScan scan;
  if (!options.repository.empty()) {
    STATOR_ASSIGN_OR_RETURN(scan, ScanRepository(options.repository));
  }
  for (const std::string& warning : scan.warnings) LogWarning(warning);
  if (!options.model_file.empty()) scan.models.push_back(SourceOfFile(options.model_file));
  if (scan.models.empty()) {
    return Invalid("no models in ", options.repository, ": expected NAME/VERSION/model.onnx");
  }
  return std::move(scan.models);
}

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);

  const CpuBudget budget = DetectCpuBudget();
  const int workers = options.workers.value_or(budget.cores());
  const int cores = std::min(workers, budget.cores());
  LogInfo(Cat(workers, workers == 1 ? " worker" : " workers", "; the CPU budget is ", budget));

  STATOR_ASSIGN_OR_RETURN(const std::vector<ModelSource> sources, FindModels(options));
  STATOR_ASSIGN_OR_RETURN(auto models, LoadModels(sources, {workers, options.max_request_memory}));
  Catalog catalog;
  const auto collector = std::make_shared<MetricsCollector>();
  for (std::shared_ptr<ServedModel>& model : models) {
    collector->Add(model->metrics());
    catalog.Publish(std::move(model));
  }

  const std::unique_ptr<ThreadTeam> team = cores > 1 ? MakeTbbTeam(cores) : nullptr;
  Scheduler scheduler({.workers = workers, .queue = options.queue, .team = team.get()});
  STATOR_ASSIGN_OR_RETURN(
      const auto metrics,
      MetricsEndpoint::Start(Address(options.host, options.metrics_port), collector));
  // For small models the transport is most of the cost, so it needs threads in proportion.
  const GrpcOptions grpc{.address = Address(options.host, options.grpc_port),
                         .polling_threads = std::clamp(cores / 2, 1, 8)};
  STATOR_ASSIGN_OR_RETURN(auto frontend, GrpcFrontend::Start(grpc, catalog, scheduler));
  LogInfo(Cat("serving gRPC on ", Address(options.host, frontend->port()), " and metrics on ",
              Address(options.host, metrics->port())));

  int received = 0;
  sigwait(&stop_signals, &received);
  LogInfo(Cat(received == SIGTERM ? "SIGTERM" : "SIGINT", ": finishing admitted requests"));
  frontend.reset();
  LogInfo("stopped");
  return absl::OkStatus();
}

}  // namespace stator
