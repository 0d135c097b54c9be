// Any bytes, as an .npz and as the .npy within one, which mutations seldom reach past its checksum.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "server/arrays/compare.h"
#include "server/arrays/npy.h"
#include "server/arrays/npz.h"

namespace stator {
namespace {

// Reads every element, and holds the tensor to the size that its shape claims.
void Check(const Tensor& tensor) {
  if (!tensor.shape().IsValid()) std::abort();
  const ValueView view = tensor.view();
  if (view.type.is_plain() && view.bytes != view.shape.elements() * ElementSize(tensor.dtype())) {
    std::abort();
  }
  if (!CompareOutputs({{"", tensor}}, {{"", tensor}}, {0, 0}).ok()) std::abort();
}

}  // namespace
}  // namespace stator

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  if (const auto tensor = stator::DecodeNpy(bytes); tensor.ok()) stator::Check(*tensor);

  static const int file = memfd_create("npz", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), size, 0) != std::ssize(bytes)) {
    std::abort();
  }
  if (const auto tensors = stator::ReadNpz(stator::Cat("/proc/self/fd/", file)); tensors.ok()) {
    for (const auto& [name, tensor] : *tensors) stator::Check(tensor);
  }
  return 0;
}
