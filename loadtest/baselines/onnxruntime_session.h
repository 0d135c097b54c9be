// ONNX Runtime, as both of its baselines use it. Errors are exceptions.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "onnxruntime_cxx_api.h"

namespace stator::baselines {

struct OnnxType {
  std::string_view datatype;  // The protocol's name.
  ONNXTensorElementDataType code;
};

inline constexpr std::array<OnnxType, 6> kOnnxTypes = {
    {{"FP32", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT},
     {"INT64", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
     {"INT32", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
     {"FP64", ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE},
     {"BOOL", ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL},
     {"BYTES", ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING}}};

inline ONNXTensorElementDataType OnnxCode(std::string_view datatype) {
  for (const OnnxType& type : kOnnxTypes) {
    if (type.datatype == datatype) return type.code;
  }
  throw std::invalid_argument("this baseline has no datatype " + std::string(datatype));
}

inline std::string Datatype(ONNXTensorElementDataType code) {
  for (const OnnxType& type : kOnnxTypes) {
    if (type.code == code) return std::string(type.datatype);
  }
  throw std::invalid_argument("this baseline has no ONNX type " + std::to_string(code));
}

// A model on the calling thread alone, with all graph optimisations.
class OnnxSession {
 public:
  explicit OnnxSession(const std::string& model) {
    env_.DisableTelemetryEvents();
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
    options.SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    session_ = Ort::Session(env_, model.c_str(), options);
    names_ = session_.GetOutputNames();
    for (const std::string& name : names_) output_names_.push_back(name.c_str());
  }

  // Does not copy `bytes`.
  Ort::Value View(std::string_view datatype, std::span<const int64_t> shape,
                  const std::string& bytes) const {
    return Ort::Value::CreateTensor(cpu_, const_cast<char*>(bytes.data()), bytes.size(),
                                    shape.data(), shape.size(), OnnxCode(datatype));
  }

  std::vector<Ort::Value> Run(std::span<const char* const> names,
                              std::span<const Ort::Value> inputs) {
    return session_.Run(run_options_, names.data(), inputs.data(), inputs.size(),
                        output_names_.data(), output_names_.size());
  }

  const std::string& output_name(size_t index) const { return names_[index]; }

 private:
  Ort::Env env_{ORT_LOGGING_LEVEL_ERROR};
  Ort::MemoryInfo cpu_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::RunOptions run_options_;
  Ort::Session session_{nullptr};
  std::vector<std::string> names_;
  std::vector<const char*> output_names_;
};

}  // namespace stator::baselines
