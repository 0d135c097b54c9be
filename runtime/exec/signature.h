#pragma once

#include <string>
#include <vector>

#include "runtime/core/dtype.h"
#include "runtime/core/shape.h"

namespace stator {

struct TensorSpec {
  std::string name;
  DType dtype = DType::kUndefined;
  Shape shape;  // A dimension that is not a number may be of any size.
  // Another name, by position, in a format whose own names Triton's clients do not use.
  std::string alias;
  std::vector<int64_t> maxima;  // Empty, or the largest size that each axis may have.

  // Dimensions with -1 for any size, as the Open Inference Protocol writes them. It has no form
  // for an unknown rank, which is given as [-1].
  std::vector<int64_t> WireShape() const {
    if (!shape.has_rank()) return {-1};
    std::vector<int64_t> dims;
    for (const Dim dim : shape.dims()) dims.push_back(dim.is_number() ? dim.bits() : -1);
    return dims;
  }
};

struct Signature {
  bool is_positional() const { return !outputs.empty() && !outputs.front().alias.empty(); }

  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
};

}  // namespace stator
