#include "loadtest/baselines/engine.h"
#include "loadtest/baselines/onnxruntime_session.h"

namespace stator::baselines {
namespace {

PlainTensor FromTensor(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  PlainTensor plain{.datatype = Datatype(info.GetElementType()), .shape = info.GetShape()};
  if (plain.datatype == "BYTES") {
    for (size_t i = 0; i < info.GetElementCount(); ++i) {
      plain.strings.push_back(value.GetStringTensorElement(i));
    }
  } else {
    plain.bytes.assign(static_cast<const char*>(value.GetTensorRawData()),
                       value.GetTensorSizeInBytes());
  }
  return plain;
}

// ZipMap gives a map from label to probability for each row. This makes a matrix of them.
PlainTensor FromMaps(const Ort::Value& maps) {
  constexpr int kValues = 1;
  const Ort::AllocatorWithDefaultOptions allocator;
  const auto rows = static_cast<int>(maps.GetCount());
  PlainTensor matrix;
  for (int index = 0; index < rows; ++index) {
    const PlainTensor row =
        FromTensor(maps.GetValue(index, allocator).GetValue(kValues, allocator));
    matrix.datatype = row.datatype;
    matrix.shape = {rows, row.shape.at(0)};
    matrix.bytes += row.bytes;
  }
  return matrix;
}

class OnnxEngine final : public Engine {
 public:
  OnnxEngine(const std::string& model, const std::vector<PlainTensors>& requests)
      : session_(model) {
    for (const PlainTensors& tensors : requests) {
      Request& request = requests_.emplace_back();
      for (const PlainTensor& tensor : tensors) {
        request.names.push_back(tensor.name.c_str());
        request.values.push_back(ToValue(tensor));
      }
    }
  }

  void Run(size_t request) override {
    outputs_.clear();
    outputs_ = session_.Run(requests_[request].names, requests_[request].values);
  }

  PlainTensors Outputs() const override {
    PlainTensors all;
    for (const Ort::Value& output : outputs_) {
      all.push_back(output.IsTensor() ? FromTensor(output) : FromMaps(output));
      all.back().name = session_.output_name(all.size() - 1);
    }
    return all;
  }

 private:
  struct Request {
    std::vector<const char*> names;
    std::vector<Ort::Value> values;
  };

  Ort::Value ToValue(const PlainTensor& tensor) const {
    if (tensor.datatype != "BYTES")
      return session_.View(tensor.datatype, tensor.shape, tensor.bytes);
    Ort::Value value =
        Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.shape.data(),
                                 tensor.shape.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
    for (size_t i = 0; i < tensor.strings.size(); ++i) {
      value.FillStringTensorElement(tensor.strings[i].c_str(), i);
    }
    return value;
  }

  OnnxSession session_;
  std::vector<Request> requests_;
  std::vector<Ort::Value> outputs_;
};

}  // namespace

std::unique_ptr<Engine> MakeEngine(const std::string& model, std::vector<PlainTensors>& requests) {
  return std::make_unique<OnnxEngine>(model, requests);
}

}  // namespace stator::baselines
