// The command line: flags in, an exit status out.
#include <exception>
#include <iostream>
#include <limits>
#include <regex>
#include <string>

#include "CLI/CLI.hpp"
#include "server/cli/commands.h"

namespace stator {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kMaxThreads = 1024;

void AddBytes(CLI::App& command, const std::string& name, size_t& bytes, const std::string& help) {
  command.add_option(name, bytes, help + "; takes units, as in 512MiB or 2GB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(int64_t{1}, std::numeric_limits<int64_t>::max()).description(""))
      ->type_name("BYTES")
      ->capture_default_str();
}

void AddRuntimeFlags(CLI::App& command, std::string& device, size_t& max_request_memory) {
  const auto check = [](const std::string& text) {
    return std::regex_match(text, std::regex("auto|cpu|cuda(:[0-9]{1,4})?"))
               ? ""
               : "expected auto, cpu, cuda or cuda:N";
  };
  command.add_option("--device", device, "auto, cpu or cuda[:N]; this build has only the CPU")
      ->check(check)
      ->capture_default_str();
  AddBytes(command, "--max-request-memory", max_request_memory, "Working memory of one request");
}

CLI::App* AddLocalCommand(CLI::App& app, const std::string& name, const std::string& help,
                          LocalOptions& options, std::string& device) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("MODEL", options.file, "An ONNX file")->required();
  command->add_option("--threads", options.threads, "Cores that large steps may use")
      ->check(CLI::Range(1, kMaxThreads))
      ->capture_default_str();
  AddRuntimeFlags(*command, device, options.max_request_memory);
  return command;
}

CLI::App* AddServe(CLI::App& app, ServeOptions& options, std::string& device) {
  CLI::App* command = app.add_subcommand("serve", "Serve models over gRPC");
  const CLI::Range port(0, 65535);
  command->add_option("MODEL_FILE", options.model_file, "An ONNX file to serve");
  command->add_option("--model-repository", options.repository, "Holds NAME/VERSION/model.onnx")
      ->type_name("DIR");
  command->add_option("--host", options.host, "The address to listen on")->capture_default_str();
  command->add_option("--grpc-port", options.grpc_port, "0 picks a free port")
      ->check(port)
      ->capture_default_str();
  command->add_option("--http-port", "Reserved: there is no HTTP frontend, so nothing listens here")
      ->type_name("INT")
      ->check(port)
      ->default_str("8000");
  command->add_option("--metrics-port", options.metrics_port, "For /metrics; 0 picks a free port")
      ->check(port)
      ->capture_default_str();
  command->add_option("--workers", options.workers, "Default: the cores that this process may use")
      ->check(CLI::Range(1, kMaxThreads));
  AddRuntimeFlags(*command, device, options.max_request_memory);
  command->add_option("--max-queue-size", options.queue.max_size, "Waiting requests, per model")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  AddBytes(*command, "--max-queue-bytes", options.queue.max_bytes, "Waiting bytes, per model");
  command->callback([&options] {
    if (options.model_file.empty() && options.repository.empty()) {
      throw CLI::RequiredError("MODEL_FILE or --model-repository");
    }
  });
  return command;
}

CLI::App* AddRun(CLI::App& app, RunOptions& options, std::string& device) {
  CLI::App* command = AddLocalCommand(app, "run", "Run a model once", options.model, device);
  command->add_option("--inputs", options.inputs, "An .npz keyed by input name")->required();
  command->add_option("--outputs", options.outputs, "An .npz to write the outputs to");
  command->add_option("--expect", options.expect, "An .npz that the outputs must match");
  command->add_option("--rtol", options.tolerance.relative, "Relative tolerance of --expect")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  command->add_option("--atol", options.tolerance.absolute, "Absolute tolerance of --expect")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  return command;
}

CLI::App* AddBench(CLI::App& app, BenchOptions& options, std::string& device) {
  CLI::App* command =
      AddLocalCommand(app, "bench", "Time a model, without transport", options.model, device);
  command->add_option("--inputs", options.inputs, ".npz files to cycle through; default: zeros");
  command->add_option("--iterations", options.iterations, "Timed requests, after the first")
      ->check(CLI::Range(1, 100'000'000))
      ->capture_default_str();
  command->add_flag("--profile", options.profile, "Also show the mean time of each step");
  command->add_flag("--json", options.json, "Print JSON");
  return command;
}

int Main(int argc, char** argv) {
  CLI::App app("Stator: an inference server for ONNX models", "stator");
  app.set_version_flag("--version", "stator " STATOR_VERSION);
  app.require_subcommand(1);
  std::string device = "auto";
  ServeOptions serve;
  RunOptions run;
  BenchOptions bench;
  InspectOptions inspect;
  const CLI::App* serve_command = AddServe(app, serve, device);
  const CLI::App* run_command = AddRun(app, run, device);
  const CLI::App* bench_command = AddBench(app, bench, device);
  AddLocalCommand(app, "inspect", "Show what a model loads as, or why it is refused", inspect.model,
                  device)
      ->add_flag("--json", inspect.json, "Print JSON");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }

  const absl::Status status = [&] {
    if (device.starts_with("cuda")) {
      return absl::UnimplementedError("this build has no CUDA back end; use --device cpu");
    }
    if (serve_command->parsed()) return Serve(serve);
    if (run_command->parsed()) return RunOnce(run, std::cout);
    if (bench_command->parsed()) return Bench(bench, std::cout);
    return Inspect(inspect, std::cout);
  }();
  if (status.ok()) return 0;
  std::cerr << "stator: " << status.message() << '\n';
  return kFailed;
}

}  // namespace
}  // namespace stator

// Read by jemalloc. Without its thread, what a load or a large request freed stays resident for as
// long as the server is idle.
extern "C" {
const char* malloc_conf = "background_thread:true,max_background_threads:1";
}

int main(int argc, char** argv) {
  try {
    return stator::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "stator: " << error.what() << '\n';
    return stator::kFailed;
  }
}
