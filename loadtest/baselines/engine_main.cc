// Checks and times a peer as `stator bench` times Stator, and prints the same JSON keys.
#include <algorithm>
#include <exception>
#include <iostream>
#include <numeric>
#include <stdexcept>

#include "absl/strings/numbers.h"
#include "loadtest/baselines/engine.h"
#include "runtime/core/clock.h"
#include "runtime/core/strings.h"
#include "server/arrays/compare.h"

namespace stator::baselines {
namespace {

// Both peers plan their memory during the first run, and first use the plan in the second.
constexpr size_t kLeastUntimedRuns = 2;

template <class T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
  return *std::move(result);
}

PlainTensors ToPlain(const NamedTensors& tensors) {
  PlainTensors all;
  for (const auto& [name, tensor] : tensors) {
    const std::span<const int64_t> dims = tensor.shape().dims();
    PlainTensor& plain = all.emplace_back(
        PlainTensor{name, std::string(ToString(tensor.dtype())), {dims.begin(), dims.end()}});
    if (tensor.dtype() == DType::kString) {
      const StringsView strings(tensor.view());
      for (int64_t i = 0; i < strings.size(); ++i) plain.strings.emplace_back(strings[i]);
    } else {
      plain.bytes.assign(tensor.as<char>().begin(), tensor.as<char>().end());
    }
  }
  return all;
}

void Check(const PlainTensors& outputs, const NamedTensors& expected) {
  NamedTensors named;
  for (const PlainTensor& output : outputs) {
    const DType dtype = ParseDType(output.datatype);
    named.push_back({output.name.empty() ? expected.at(named.size()).name : output.name,
                     Tensor(dtype, OrThrow(Shape::Checked(output.shape)),
                            dtype == DType::kString ? PackStrings(output.strings) : output.bytes)});
  }
  const absl::Status status = CompareOutputs(named, expected, {});
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

void Bench(const std::string& model, int64_t iterations, std::span<const std::string> files) {
  std::vector<PlainTensors> requests;
  for (size_t i = 0; i < files.size(); i += 2) {
    requests.push_back(ToPlain(OrThrow(ReadNpz(files[i]))));
  }
  const std::unique_ptr<Engine> engine = MakeEngine(model, requests);
  for (size_t run = 0; run < std::max(requests.size(), kLeastUntimedRuns); ++run) {
    const size_t request = run % requests.size();
    engine->Run(request);
    Check(engine->Outputs(), OrThrow(ReadNpz(files[2 * request + 1])));
  }
  std::vector<int64_t> nanos(iterations);
  for (size_t i = 0; i < nanos.size(); ++i) {
    const size_t request = i % requests.size();
    const int64_t started = NowNanos();
    engine->Run(request);
    nanos[i] = NowNanos() - started;
  }
  std::ranges::sort(nanos);
  const double total = std::accumulate(nanos.begin(), nanos.end(), 0.0);
  std::cout << "{\"mean_us\": " << total / static_cast<double>(iterations) / 1e3
            << ", \"p50_us\": " << static_cast<double>(nanos[(nanos.size() - 1) / 2]) / 1e3
            << "}\n";
}

}  // namespace
}  // namespace stator::baselines

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  int64_t iterations = 0;
  if (argc < 5 || argc % 2 == 0 || !absl::SimpleAtoi(words[2], &iterations) || iterations < 1) {
    std::cerr << "usage: " << words[0] << " MODEL ITERATIONS IN.npz OUT.npz [IN.npz OUT.npz ...]\n";
    return 2;
  }
  try {
    stator::baselines::Bench(words[1], iterations, std::span(words).subspan(3));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
