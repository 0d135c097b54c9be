// Copies and gathers. Most loops are plain; the compiler widens them for each instruction set.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/movement.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

// Elements are moved as unsigned integers, whatever type they were written as.
template <class T>
struct __attribute__((may_alias)) Opaque {
  T bits;
};

template <class T>
HWY_INLINE void CopyLine(const T* HWY_RESTRICT from, int64_t stride, T* HWY_RESTRICT to,
                         int64_t count) {
  if (stride == 1) {
    std::memcpy(to, from, static_cast<size_t>(count) * sizeof(T));
  } else if (stride == 0) {
    const auto bits = from->bits;
    for (int64_t i = 0; i < count; ++i) to[i].bits = bits;
  } else {
    for (int64_t i = 0; i < count; ++i) to[i].bits = from[i * stride].bits;
  }
}

// Copies lines of the innermost axis. Only a step in the third axis from the inside divides.
template <class T>
void StridedCopy(const StridedLayout& layout, const void* input, void* output, int64_t first,
                 int64_t count) {
  const auto* from = static_cast<const T*>(input);
  auto* to = static_cast<T*>(output);
  if (count == 0) return;
  if (layout.rank <= 1) {
    const int64_t stride = layout.rank == 0 ? 0 : layout.strides[0];
    CopyLine(from + first * stride, stride, to, count);
    return;
  }
  const int64_t length = layout.sizes[layout.rank - 1];
  const int64_t stride = layout.strides[layout.rank - 1];
  const int64_t lines = layout.sizes[layout.rank - 2];
  const int64_t line_stride = layout.strides[layout.rank - 2];
  int64_t column = first % length;
  int64_t line = first / length % lines;
  for (int64_t plane = first - line * length - column; count > 0; plane += lines * length) {
    const T* plane_start = from + layout.Offset(plane);
    if (sizeof(T) == sizeof(float) && line_stride == 1 && stride > 1 && column == 0) {
      const int64_t whole_lines = std::min(lines - line, count / length);
      Transpose(reinterpret_cast<const float*>(plane_start + line), stride,
                reinterpret_cast<float*>(to), length, whole_lines, length);
      line += whole_lines;
      to += whole_lines * length;
      count -= whole_lines * length;
    }
    for (; line < lines && count > 0; ++line) {
      const int64_t run = std::min(length - column, count);
      CopyLine(plane_start + line * line_stride + column * stride, stride, to, run);
      to += run;
      count -= run;
      column = 0;
    }
    line = 0;
  }
}

StridedCopyFn FindStridedCopy(size_t element_size) {
  return VisitSize(element_size,
                   []<class T>(T) -> StridedCopyFn { return StridedCopy<Opaque<T>>; });
}

// Single elements are common, and too short to be worth a call.
HWY_INLINE void CopyBytes(const char* from, char* to, int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes > 0) {
    std::memcpy(to, from, static_cast<size_t>(bytes));
  }
}

void CopyRows(const RowCopy& copy) {
  for (int64_t row = 0; row < copy.rows; ++row) {
    CopyBytes(static_cast<const char*>(copy.input) + row * copy.input_stride,
              static_cast<char*>(copy.output) + row * copy.output_stride, copy.row_bytes);
  }
}

// `kBytes` is the size of a row, or 0 for any.
template <class Index, int64_t kBytes>
bool GatherRowsOf(const Gather& shared_gather, int64_t& bad_index) {
  const Gather gather = shared_gather;  // Stores to the output cannot alias a copy.
  const auto [outer, length, inner] = gather.table_split;
  const int64_t row_bytes = kBytes != 0 ? kBytes : inner;
  const auto* indices = static_cast<const Index*>(gather.indices);
  auto* to = static_cast<char*>(gather.output);
  for (int64_t o = 0; o < outer; ++o) {
    const char* table = static_cast<const char*>(gather.table) + o * length * row_bytes;
    for (int64_t i = 0; i < gather.index_count; ++i, to += row_bytes) {
      int64_t row = indices[i];
      const bool is_plain = static_cast<uint64_t>(row) < static_cast<uint64_t>(length);
      if (HWY_UNLIKELY(!is_plain) && !ResolveIndex(indices[i], length, row)) {
        bad_index = indices[i];
        return false;
      }
      CopyBytes(table + row * row_bytes, to, row_bytes);
    }
  }
  return true;
}

template <class Index>
bool GatherRows(const Gather& gather, int64_t& bad_index) {
  return gather.table_split.inner == 4 ? GatherRowsOf<Index, 4>(gather, bad_index)
                                       : GatherRowsOf<Index, 0>(gather, bad_index);
}

GatherFn FindGather(ElementType index_type) {
  if (index_type == ElementType::kI32) return GatherRows<int32_t>;
  return index_type == ElementType::kI64 ? GatherRows<int64_t> : nullptr;
}

void AddKernels(KernelSet& set) {
  set.find_strided_copy = FindStridedCopy;
  set.find_gather = FindGather;
  set.copy_rows = CopyRows;
}

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddMovementKernels(KernelSet& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
