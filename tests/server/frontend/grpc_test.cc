// A real server and client on loopback, and the metrics that their traffic leaves.
#include <future>
#include <limits>

#include "gmock/gmock.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/impl/codegen/client_unary_call.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "prometheus/text_serializer.h"
#include "proto/health.grpc.pb.h"
#include "proto/inference.grpc.pb.h"
#include "server/frontend/grpc_frontend.h"
#include "server/metrics/endpoint.h"
#include "tests/server/fixtures.h"

namespace stator {
namespace {

using grpc::health::v1::Health;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using inference::ModelInferRequest;
using inference::ModelInferResponse;
using testing::ElementsAre;
using testing::HasSubstr;
using Stub = inference::GRPCInferenceService::Stub;

std::string BytesOf(const Tensor& tensor) {
  return {tensor.as<char>().begin(), tensor.as<char>().end()};
}

ModelInferRequest RequestFor(const std::string& model, const Tensor& x) {
  ModelInferRequest request;
  request.set_model_name(model);
  auto& input = *request.add_inputs();
  input.set_name("x");
  input.set_datatype(Cat(x.dtype()));
  for (const int64_t dim : x.shape().dims()) input.add_shape(dim);
  request.add_raw_input_contents(BytesOf(x));
  return request;
}

class GrpcTest : public testing::Test {
 protected:
  void SetUp() override { Start({.polling_threads = 2}); }

  void Start(const GrpcOptions& options) {
    frontend_.reset();
    scheduler_.emplace(SchedulerOptions{.queue = {.max_size = 1}});
    model_ = Publish("m", DoublingModule());
    frontend_ = GrpcFrontend::Start(options, catalog_, *scheduler_).value();
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel_ = grpc::CreateCustomChannel(Cat("ipv4:127.0.0.1:", frontend_->port()),
                                         grpc::InsecureChannelCredentials(), arguments);
    stub_ = inference::GRPCInferenceService::NewStub(channel_);
  }

  void TearDown() override { gate_.Open(); }

  std::shared_ptr<ServedModel> Publish(const std::string& name,
                                       std::shared_ptr<const Module> module) {
    auto model = std::make_shared<ServedModel>(name, "3", std::move(module), ServingOptions());
    collector_->Add(model->metrics());
    catalog_.Publish(model);
    return model;
  }

  template <class Request, class Response>
  Response Ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
               const Request& request = {}, grpc::StatusCode expected = grpc::OK) {
    grpc::ClientContext context;
    Response response;
    const grpc::Status status = (*stub_.*method)(&context, request, &response);
    EXPECT_EQ(status.error_code(), expected) << status.error_message();
    last_error_ = status.error_message();
    return response;
  }

  std::future<grpc::StatusCode> InferLater(grpc::ClientContext& context,
                                           const ModelInferRequest& request) {
    return std::async(std::launch::async, [this, &context, request] {
      ModelInferResponse response;
      return stub_->ModelInfer(&context, request, &response).error_code();
    });
  }

  void OccupyWorker() {
    blocker_.SubmitTo(*scheduler_, model_);
    gate_.WaitForArrivals(1);
  }

  std::string Page() const { return prometheus::TextSerializer().Serialize(collector_->Collect()); }

  // The value of a series of model "m", or NaN if there is none.
  double Metric(const std::string& name, const std::string& labels = "") const {
    const std::string series =
        Cat("\n", name, R"({model="m",version="3")", labels.empty() ? "" : ",", labels, "} ");
    const std::string page = Page();
    const size_t at = page.find(series);
    return at == std::string::npos ? std::numeric_limits<double>::quiet_NaN()
                                   : std::stod(page.substr(at + series.size(), 32));
  }

  double Requests(std::string_view outcome) const {
    return Metric("stator_requests_total", Cat("outcome=\"", outcome, "\""));
  }

  void ExpectStillServes() {
    gate_.Open();
    EXPECT_THAT(Ask(&Stub::ModelInfer, good_).raw_output_contents(),
                ElementsAre(BytesOf(Row(2, 4)), BytesOf(Row(-1, -2))));
    EXPECT_EQ(Metric("stator_queue_depth"), 0);
  }

  const ModelInferRequest good_ = RequestFor("m", Row(1, 2));
  Gate gate_;
  TestCall blocker_{Row(), &gate_};
  Catalog catalog_;
  std::shared_ptr<MetricsCollector> collector_ = std::make_shared<MetricsCollector>();
  std::shared_ptr<ServedModel> model_;
  std::optional<Scheduler> scheduler_;
  std::unique_ptr<GrpcFrontend> frontend_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
  std::string last_error_;
};

TEST_F(GrpcTest, DescribesItselfAndItsModelsWhileWorkersAreBusy) {
  OccupyWorker();
  EXPECT_TRUE(Ask(&Stub::ServerLive).live());
  EXPECT_TRUE(Ask(&Stub::ServerReady).ready());
  EXPECT_EQ(Ask(&Stub::ServerMetadata).name(), "stator");
  inference::ModelReadyRequest ready;
  ready.set_name("m");
  EXPECT_TRUE(Ask(&Stub::ModelReady, ready).ready());
  ready.set_version("4");
  EXPECT_FALSE(Ask(&Stub::ModelReady, ready).ready());
  inference::ModelMetadataRequest request;
  Ask(&Stub::ModelMetadata, request, grpc::NOT_FOUND);
  request.set_name("m");
  const auto metadata = Ask(&Stub::ModelMetadata, request);
  EXPECT_THAT(metadata.versions(), ElementsAre("3"));
  ASSERT_EQ(metadata.inputs_size(), 1);
  EXPECT_EQ(metadata.inputs(0).datatype(), "FP32");
  EXPECT_THAT(metadata.inputs(0).shape(), ElementsAre(-1, 2));
  EXPECT_EQ(metadata.outputs_size(), 2);
}

TEST_F(GrpcTest, EchoesTheIdAndReturnsOnlyWhatWasRequested) {
  ModelInferRequest request = good_;
  request.set_id("seven");
  request.add_outputs()->set_name("negated");
  const ModelInferResponse response = Ask(&Stub::ModelInfer, request);
  EXPECT_EQ(response.id(), "seven");
  EXPECT_EQ(response.model_version(), "3");
  ASSERT_EQ(response.outputs_size(), 1);
  EXPECT_THAT(response.outputs(0).shape(), ElementsAre(1, 2));
  EXPECT_THAT(response.raw_output_contents(), ElementsAre(BytesOf(Row(-1, -2))));
  EXPECT_TRUE(response.parameters().empty());
}

TEST_F(GrpcTest, CarriesMessagesBeyondTheDefaultLimit) {
  constexpr int64_t kBytes = int64_t{9} << 20;
  Publish("echo", EchoModule(DType::kU8));
  const Tensor large(DType::kU8, {kBytes}, std::string(kBytes, 'z'));
  const ModelInferResponse response = Ask(&Stub::ModelInfer, RequestFor("echo", large));
  ASSERT_EQ(response.raw_output_contents_size(), 1);
  EXPECT_TRUE(response.raw_output_contents(0) == BytesOf(large));
}

TEST_F(GrpcTest, ReturnsAProfileWhosePhasesAddUp) {
  ModelInferRequest request = good_;
  (*request.mutable_parameters())["profile"].set_bool_param(true);
  const auto profile = nlohmann::ordered_json::parse(
      Ask(&Stub::ModelInfer, request).parameters().at("profile").string_param());
  EXPECT_EQ(profile.begin().key(), "phases");
  const auto phase = [&](const char* name) { return profile["phases"].at(name).get<int64_t>(); };
  EXPECT_EQ(phase("queue_ns") + phase("bind_ns") + phase("compute_ns") + phase("output_ns"),
            phase("total_ns"));
  ASSERT_EQ(profile["steps"].size(), 2);
  int64_t steps = 0;
  for (const auto& step : profile["steps"]) steps += step.at("ns").get<int64_t>();
  EXPECT_EQ(steps, phase("compute_ns"));
  EXPECT_EQ(profile["steps"][0].at("name"), "n0");
  EXPECT_EQ(profile["steps"][0].at("input_shapes")[0].dump(), "[1,2]");
}

TEST_F(GrpcTest, BadRequestsAreExplainedAndCounted) {
  Ask(&Stub::ModelInfer, RequestFor("absent", Row()), grpc::NOT_FOUND);
  ModelInferRequest request = good_;
  request.mutable_inputs(0)->set_name(std::string(100'000, '%'));
  Ask(&Stub::ModelInfer, request, grpc::INVALID_ARGUMENT);
  EXPECT_THAT(last_error_, HasSubstr("model 'm': unknown input '%%%"));
  request = good_;
  (*request.mutable_parameters())["sequence_id"].set_int64_param(1);
  Ask(&Stub::ModelInfer, request, grpc::UNIMPLEMENTED);
  ExpectStillServes();
  EXPECT_EQ(Requests("invalid"), 2);
  EXPECT_THAT(Page(), testing::Not(HasSubstr("absent")));
}

TEST_F(GrpcTest, BytesThatAreNoMessageAreAnInvalidArgument) {
  const grpc::Slice junk(std::string("\x0a\x7f"));
  grpc::ByteBuffer reply;
  grpc::ClientContext context;
  const grpc::Status status = grpc::internal::BlockingUnaryCall(
      channel_.get(),
      {"/inference.GRPCInferenceService/ModelInfer", grpc::internal::RpcMethod::NORMAL_RPC},
      &context, grpc::ByteBuffer(&junk, 1), &reply);
  EXPECT_EQ(status.error_code(), grpc::INVALID_ARGUMENT);
  ExpectStillServes();
}

TEST_F(GrpcTest, AFullQueueRefusesUntilAClientCancels) {
  OccupyWorker();
  grpc::ClientContext context;
  auto waiting = InferLater(context, good_);
  EXPECT_TRUE(Eventually([&] { return Metric("stator_queue_depth") == 1; }));
  Ask(&Stub::ModelInfer, good_, grpc::UNAVAILABLE);
  context.TryCancel();
  EXPECT_EQ(waiting.get(), grpc::CANCELLED);
  EXPECT_TRUE(Eventually([&] { return Requests("cancelled") == 1; }));
  ExpectStillServes();
  EXPECT_EQ(Requests("rejected"), 1);
}

TEST_F(GrpcTest, ADeadlineEndsAWaitingRequest) {
  EXPECT_TRUE(Ask(&Stub::ServerLive).live());  // Connects, so that the deadline is not spent on it.
  OccupyWorker();
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
  EXPECT_EQ(InferLater(context, good_).get(), grpc::DEADLINE_EXCEEDED);
  EXPECT_TRUE(Eventually([&] { return Requests("deadline") == 1; }));
  ExpectStillServes();
}

TEST_F(GrpcTest, ShutdownReportsNotReadyAndThenDrains) {
  const auto health = Health::NewStub(channel_);
  grpc::ClientContext watch_context;
  const auto watch = health->Watch(&watch_context, {});
  HealthCheckResponse status;
  EXPECT_TRUE(watch->Read(&status));
  EXPECT_EQ(status.status(), HealthCheckResponse::SERVING);
  OccupyWorker();
  grpc::ClientContext context;
  auto admitted = InferLater(context, good_);
  EXPECT_TRUE(Eventually([&] { return Metric("stator_queue_depth") == 1; }));

  const auto shutdown = std::async(std::launch::async, [&] { frontend_.reset(); });
  EXPECT_TRUE(watch->Read(&status));
  EXPECT_EQ(status.status(), HealthCheckResponse::NOT_SERVING);
  EXPECT_TRUE(watch->Finish().ok());
  EXPECT_FALSE(Ask(&Stub::ServerReady).ready());
  Ask(&Stub::ModelInfer, good_, grpc::UNAVAILABLE);
  EXPECT_THAT(last_error_, HasSubstr("shutting down"));
  gate_.Open();
  EXPECT_EQ(admitted.get(), grpc::OK);
}

TEST_F(GrpcTest, ShutdownCancelsARequestThatWouldNeverEnd) {
  Start({.drain_timeout = std::chrono::milliseconds(1)});
  const auto loop = Publish("loop", LoopModule());
  OccupyWorker();
  grpc::ClientContext context;
  const auto forever = Tensor::Of<int64_t>(DType::kI64, {}, {std::numeric_limits<int64_t>::max()});
  auto endless = InferLater(context, RequestFor("loop", forever));
  EXPECT_TRUE(Eventually([&] { return loop->metrics()->queue_depth.value() == 1; }));
  gate_.Open();
  frontend_.reset();
  EXPECT_NE(endless.get(), grpc::OK);
  EXPECT_EQ(loop->metrics()->Requests(Outcome::kCancelled), 1);
}

TEST_F(GrpcTest, HealthKnowsItsServicesAndOutlivesAWatcher) {
  const auto health = Health::NewStub(channel_);
  HealthCheckRequest request;
  HealthCheckResponse response;
  grpc::ClientContext known;
  EXPECT_TRUE(health->Check(&known, request, &response).ok());
  EXPECT_EQ(response.status(), HealthCheckResponse::SERVING);
  request.set_service("other");
  grpc::ClientContext unknown;
  EXPECT_EQ(health->Check(&unknown, request, &response).error_code(), grpc::NOT_FOUND);
  grpc::ClientContext watching;
  const auto watch = health->Watch(&watching, request);
  EXPECT_TRUE(watch->Read(&response));
  EXPECT_EQ(response.status(), HealthCheckResponse::SERVICE_UNKNOWN);
  watching.TryCancel();
  EXPECT_EQ(watch->Finish().error_code(), grpc::CANCELLED);
  ExpectStillServes();
}

TEST_F(GrpcTest, APortInUseIsAnError) {
  const std::string grpc_address = Cat("127.0.0.1:", frontend_->port());
  EXPECT_THAT(GrpcFrontend::Start({grpc_address}, catalog_, *scheduler_).status().ToString(),
              HasSubstr("in use"));
  const auto metrics = MetricsEndpoint::Start("127.0.0.1:0", collector_).value();
  const std::string metrics_address = Cat("127.0.0.1:", metrics->port());
  EXPECT_THAT(MetricsEndpoint::Start(metrics_address, collector_).status().ToString(),
              HasSubstr("in use"));
  ExpectStillServes();
}

TEST_F(GrpcTest, SeriesStartAtZeroAndFollowRequests) {
  const std::string op = Cat("op=\"", model_->module().step(0).label, "\"");
  for (const std::string_view outcome : kOutcomeNames) EXPECT_EQ(Requests(outcome), 0);
  EXPECT_EQ(Metric("stator_op_calls_total", op), 0);
  EXPECT_EQ(Metric("stator_request_duration_seconds_bucket", R"(phase="total",le="+Inf")"), 0);
  ExpectStillServes();
  Ask(&Stub::ModelInfer, RequestFor("m", Tensor::Of(DType::kF32, {3, 2}, std::vector<float>(6))));
  EXPECT_EQ(Requests("ok"), 2);
  EXPECT_EQ(Metric("stator_op_calls_total", op), 2);
  EXPECT_GT(Metric("stator_op_seconds_total", op), 0);
  for (const char* phase : {"total", "queue", "bind", "compute", "output"}) {
    EXPECT_EQ(Metric("stator_request_duration_seconds_count", Cat("phase=\"", phase, "\"")), 2);
  }
  EXPECT_EQ(Metric("stator_batch_rows_sum"), 4);
  EXPECT_EQ(Metric("stator_batch_rows_bucket", R"(le="1")"), 1);
  EXPECT_EQ(Metric("stator_batch_rows_bucket", R"(le="4")"), 2);
  EXPECT_GT(Metric("stator_arena_bytes"), 0);
  EXPECT_EQ(Metric("stator_weight_bytes"), model_->module().weight_bytes());
}

TEST(MetricsTest, SumsOverWorkersAndForgetsAModelThatIsGone) {
  MetricsCollector collector;
  auto metrics = std::make_shared<ModelMetrics>("m", "1", *DoublingModule(), 3);
  collector.Add(metrics);
  for (WorkerCounters& worker : metrics->workers) worker.RecordSuccess({.total = 10'000}, 5000);
  const auto page = [&] { return prometheus::TextSerializer().Serialize(collector.Collect()); };
  EXPECT_THAT(page(), HasSubstr(R"(phase="total",le="1e-05"} 3)"));
  EXPECT_THAT(page(), HasSubstr(R"(rows_bucket{model="m",version="1",le="1024"} 0)"));
  EXPECT_THAT(page(), HasSubstr(R"(rows_bucket{model="m",version="1",le="+Inf"} 3)"));
  metrics.reset();
  EXPECT_THAT(page(), testing::Not(HasSubstr("model=")));
}

}  // namespace
}  // namespace stator
