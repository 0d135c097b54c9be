// Any bytes as an ONNX file.
#include "tests/fuzz/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stator::LoadAndExercise({reinterpret_cast<const char*>(data), size});
  return 0;
}
