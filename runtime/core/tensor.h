#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/dtype.h"
#include "runtime/core/shape.h"

namespace stator {

// A value that someone else owns. Every value is one block of bytes with no pointers in it, so
// whatever plans, copies or carries values treats them all alike: plain tensors (row-major),
// string tensors (strings.h) and sequences (sequence.h).
struct ValueView {
  Type type;
  Shape shape;
  size_t bytes = 0;
  const void* data = nullptr;

  template <class T>
  std::span<const T> as() const {
    return {static_cast<const T*>(data), bytes / sizeof(T)};
  }
};

// A tensor that owns its bytes on the heap: a constant during load, or the contents of a file.
class Tensor {
 public:
  // `bytes` is in the layout that `dtype` calls for. A string, so that it can be taken from a
  // protobuf message without a copy.
  Tensor(DType dtype, const Shape& shape, std::string bytes)
      : dtype_(dtype), shape_(shape), bytes_(std::move(bytes)) {}
  explicit Tensor(const ValueView& view)
      : Tensor(view.type.dtype, view.shape, {view.as<char>().begin(), view.as<char>().end()}) {}

  template <class T>
  static Tensor Of(DType dtype, const Shape& shape, const std::vector<T>& elements) {
    return Tensor({{dtype}, shape, elements.size() * sizeof(T), elements.data()});
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // Valid until the tensor is moved or destroyed.
  ValueView view() const { return {{dtype_}, shape_, bytes_.size(), bytes_.data()}; }

  template <class T>
  std::span<const T> as() const {
    return view().as<T>();
  }

 private:
  DType dtype_;
  Shape shape_;
  std::string bytes_;
};

using SharedTensor = std::shared_ptr<const Tensor>;

inline SharedTensor Share(Tensor tensor) {
  return std::make_shared<const Tensor>(std::move(tensor));
}

}  // namespace stator
