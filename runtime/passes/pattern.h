// Patterns over the nodes that produce a value. They capture into the caller's variables, which
// only mean something after a match and must outlive the pattern.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "runtime/graph/graph.h"

namespace stator::rules {

using Pattern = std::function<bool(Value*)>;

Pattern Any(Value*& capture);
// The value that an earlier part of the pattern captured, or the same constant.
Pattern Same(Value* const& captured);
// An FP32 constant of rank 0: any, or one that rounds to `expected`.
Pattern AnyScalar(float& capture);
Pattern Scalar(double expected);

// The output of a node whose first inputs match. The two of an Add or Mul match in either order.
Pattern From(std::string_view type, std::vector<Pattern> inputs = {});
// Also captures the value.
Pattern As(Value*& capture, Pattern pattern);
// Also requires that nothing else uses the value, so that fusing it computes nothing twice.
Pattern Sole(Pattern pattern);
Pattern Either(std::vector<Pattern> alternatives);

// The producer of `value`, if it has this type.
Node* Producer(const Value* value, std::string_view type);

}  // namespace stator::rules
