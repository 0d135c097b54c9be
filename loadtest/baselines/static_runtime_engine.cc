// PyTorch's Static Runtime, on a frozen TorchScript file. The one file with libtorch's headers.
#include <stdexcept>

#include "ATen/Parallel.h"
#include "ATen/ops/from_blob.h"
#include "c10/core/InferenceMode.h"
#include "loadtest/baselines/engine.h"
#include "torch/csrc/jit/runtime/static/impl.h"
#include "torch/csrc/jit/serialization/import.h"

namespace stator::baselines {
namespace {

at::Tensor ToTorch(PlainTensor& plain) {
  if (plain.datatype != "FP32" && plain.datatype != "INT64") {
    throw std::invalid_argument("this baseline has no datatype " + plain.datatype);
  }
  const at::ScalarType type = plain.datatype == "FP32" ? at::kFloat : at::kLong;
  // A copy, so that it is aligned as PyTorch's own tensors are.
  return at::from_blob(plain.bytes.data(), plain.shape, at::TensorOptions(type)).clone();
}

PlainTensor FromTorch(const c10::IValue& value) {
  const at::Tensor tensor = value.toTensor().contiguous();
  if (tensor.scalar_type() != at::kFloat && tensor.scalar_type() != at::kLong) {
    throw std::invalid_argument("this baseline has no output of type " + tensor.toString());
  }
  return {.datatype = tensor.scalar_type() == at::kFloat ? "FP32" : "INT64",
          .shape = tensor.sizes().vec(),
          .bytes = {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()}};
}

class StaticEngine final : public Engine {
 public:
  StaticEngine(const std::string& model, std::vector<PlainTensors>& requests)
      : module_(torch::jit::load(model), /*is_frozen=*/true), runtime_(module_) {
    for (PlainTensors& tensors : requests) {
      std::vector<c10::IValue>& arguments = requests_.emplace_back();
      for (PlainTensor& tensor : tensors) arguments.emplace_back(ToTorch(tensor));
    }
  }

  void Run(size_t request) override {
    result_ = {};
    result_ = runtime_(requests_[request]);
  }

  PlainTensors Outputs() const override {
    if (!result_.isTuple()) return {FromTorch(result_)};
    PlainTensors all;
    for (const c10::IValue& output : result_.toTupleRef().elements()) {
      all.push_back(FromTorch(output));
    }
    return all;
  }

 private:
  torch::jit::StaticModule module_;
  torch::jit::StaticRuntime runtime_;
  c10::InferenceMode no_autograd_;
  std::vector<std::vector<c10::IValue>> requests_;
  c10::IValue result_;
};

}  // namespace

std::unique_ptr<Engine> MakeEngine(const std::string& model, std::vector<PlainTensors>& requests) {
  at::set_num_threads(1);
  return std::make_unique<StaticEngine>(model, requests);
}

}  // namespace stator::baselines
