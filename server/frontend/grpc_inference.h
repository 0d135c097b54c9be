#pragma once

#include "proto/inference.grpc.pb.h"
#include "server/frontend/grpc_call.h"
#include "server/frontend/grpc_health.h"
#include "server/repository/catalog.h"
#include "server/scheduler/scheduler.h"

namespace stator {

// The six RPCs of the Open Inference Protocol. Thread-safe.
class InferenceService {
 public:
  // All three must outlive the service.
  InferenceService(const Catalog& catalog, Scheduler& scheduler, const HealthService& health)
      : catalog_(catalog), scheduler_(scheduler), health_(health) {}

  grpc::Service* service() { return &service_; }
  void Listen(CallQueue queue);

  // Inference calls that came while the server was ready, until their replies have been sent.
  CallCounter& owed_replies() { return owed_replies_; }

 private:
  class InferCall;

  using Generated = inference::GRPCInferenceService;
  // ModelInfer arrives as bytes, so that we decide what is parsed and what a bad message is told.
  using Service = Generated::WithRawMethod_ModelInfer<Generated::AsyncService>;

  const Catalog& catalog_;
  Scheduler& scheduler_;
  const HealthService& health_;
  Service service_;
  CallCounter owed_replies_;
};

}  // namespace stator
