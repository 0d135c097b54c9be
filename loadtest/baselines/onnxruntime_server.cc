// ONNX Runtime behind the bare server. It runs on the polling thread, with no queue or metrics.
#include <iostream>

#include "loadtest/baselines/bare_server.h"
#include "loadtest/baselines/onnxruntime_session.h"

namespace stator::baselines {
namespace {

void Infer(OnnxSession& session, const inference::ModelInferRequest& request,
           inference::ModelInferResponse& response) {
  if (request.raw_input_contents_size() != request.inputs_size()) {
    throw std::invalid_argument("this baseline takes only raw contents");
  }
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs;
  names.reserve(request.inputs_size());
  inputs.reserve(request.inputs_size());
  for (int i = 0; i < request.inputs_size(); ++i) {
    const auto& input = request.inputs(i);
    names.push_back(input.name().c_str());
    inputs.push_back(session.View(input.datatype(),
                                  {input.shape().data(), size_t(input.shape_size())},
                                  request.raw_input_contents(i)));
  }
  const std::vector<Ort::Value> outputs = session.Run(names, inputs);
  response.set_model_name(request.model_name());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto info = outputs[i].GetTensorTypeAndShapeInfo();
    auto& output = *response.add_outputs();
    output.set_name(session.output_name(i));
    output.set_datatype(Datatype(info.GetElementType()));
    for (const int64_t dim : info.GetShape()) output.add_shape(dim);
    response.add_raw_output_contents(outputs[i].GetTensorRawData(),
                                     outputs[i].GetTensorSizeInBytes());
  }
}

}  // namespace
}  // namespace stator::baselines

int main(int argc, char** argv) {
  namespace baselines = stator::baselines;
  if (argc != 2) {
    std::cerr << "usage: onnxruntime-server MODEL\n";
    return 2;
  }
  try {
    baselines::OnnxSession session(argv[1]);
    return baselines::ServeBare(
        [&](const auto& request, auto& response) { baselines::Infer(session, request, response); });
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
