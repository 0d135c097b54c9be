// Checking a model's outputs against those that were expected.
#pragma once

#include <cstdint>
#include <string>

#include "server/arrays/npz.h"

namespace stator {

// A number matches if |got - expected| <= absolute + relative * |expected|.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 2e-4;
};

// Each expected tensor must be among `outputs`, with the same shape. Floating-point types are
// compared with each other within the tolerance, and NaN matches NaN; other types must be equal.
// The error lists every tensor that differs. Expecting nothing is an error too.
absl::Status CompareOutputs(const NamedTensors& outputs, const NamedTensors& expected,
                            const Tolerance& tolerance);

// One element, by its row-major index, for people to read.
std::string ElementText(const Tensor& tensor, int64_t index);

}  // namespace stator
