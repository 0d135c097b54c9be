// Matrix products of the types other than FP32. Only quantised models need speed here.
#include "kernels/cpu/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dot_products.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void PlainProducts(const DotProducts& task) {
  const auto* a = static_cast<const T*>(task.a);
  const auto* b = static_cast<const T*>(task.b);
  auto* c = static_cast<T*>(task.c);
  for (int64_t row = 0; row < task.m; ++row) {
    for (int64_t column = 0; column < task.n; ++column) {
      T sum = 0;
      for (int64_t i = 0; i < task.k; ++i) {
        sum = Plus(sum, Times(a[row * task.k + i], b[column * task.k + i]));
      }
      *c++ = sum;
    }
  }
}

template <int kRows, int kColumns>
HWY_INLINE void QuantizedTile(const DotProducts& task, int64_t row, int64_t column) {
  const hn::ScalableTag<int16_t> narrow;
  const hn::ScalableTag<int32_t> wide;
  // Highway's one-lane form would overflow a signed integer where the others wrap.
  constexpr int64_t kStep = hn::MaxLanes(narrow);
  const int64_t whole = kStep > 1 ? task.k / kStep * kStep : 0;
  const int16_t* a = static_cast<const int16_t*>(task.a) + row * task.k;
  const int16_t* b = static_cast<const int16_t*>(task.b) + column * task.k;
  hn::Vec<decltype(wide)> sums[kRows * kColumns];
  hn::Vec<decltype(wide)> spills[kRows * kColumns];  // Stay zero, and vanish, on x86.
  STATOR_UNROLL
  for (int t = 0; t < kRows * kColumns; ++t) sums[t] = spills[t] = hn::Zero(wide);
  for (int64_t i = 0; i < whole; i += kStep) {
    STATOR_UNROLL
    for (int t = 0; t < kRows * kColumns; ++t) {
      sums[t] = hn::ReorderWidenMulAccumulate(
          wide, hn::LoadU(narrow, a + t / kColumns * task.k + i),
          hn::LoadU(narrow, b + t % kColumns * task.k + i), sums[t], spills[t]);
    }
  }
  auto* c = static_cast<int32_t*>(task.c) + row * task.n + column;
  STATOR_UNROLL
  for (int t = 0; t < kRows * kColumns; ++t) {
    int32_t sum = hn::GetLane(hn::SumOfLanes(wide, hn::Add(sums[t], spills[t])));
    for (int64_t i = whole; i < task.k; ++i) {
      sum = Plus(sum, a[t / kColumns * task.k + i] * b[t % kColumns * task.k + i]);
    }
    c[t / kColumns * task.n + t % kColumns] = sum;
  }
}

template <int kColumns>
void QuantizedStrip(const DotProducts& task, int64_t column) {
  // 4 x 2 sums and their 6 operands fit AVX2's 16 registers.
  constexpr int kRows = 4;
  int64_t row = 0;
  for (; row + kRows <= task.m; row += kRows) QuantizedTile<kRows, kColumns>(task, row, column);
  for (; row < task.m; ++row) QuantizedTile<1, kColumns>(task, row, column);
}

void QuantizedProducts(const DotProducts& task) {
  int64_t column = 0;
  for (; column + 2 <= task.n; column += 2) QuantizedStrip<2>(task, column);
  if (column < task.n) QuantizedStrip<1>(task, column);
}

DotProductsFn FindDotProducts(ElementType type) {
  using enum ElementType;
  if (type == kI16) return QuantizedProducts;
  // The low bits of a sum of products do not depend on the sign.
  if (type == kI32 || type == kU32) return PlainProducts<uint32_t>;
  if (type == kI64 || type == kU64) return PlainProducts<uint64_t>;
  return type == kF64 ? PlainProducts<double> : nullptr;
}

void AddKernels(KernelSet& set) { set.find_dot_products = FindDotProducts; }

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddDotProductKernels(KernelSet& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
