// The product of one row that has many zeros. Included once for each instruction set.
#if defined(STATOR_KERNELS_SIMD_ROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STATOR_KERNELS_SIMD_ROW_INL_H_
#undef STATOR_KERNELS_SIMD_ROW_INL_H_
#else
#define STATOR_KERNELS_SIMD_ROW_INL_H_
#endif

#include <bit>

#include "kernels/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {  // NOLINT(google-build-namespaces): as for the tiles.

// One row waits for its weights, and after a ReLU half of them meet a zero. This reads only the
// others. The weights are finite and FP32. Returns how many of `columns` it did: none if zeros are
// few, and otherwise whole strips.
template <int64_t kMaxDepth>
HWY_NOINLINE int64_t MultiplySkippingZeros(const Tile& corner, int64_t columns) {
  constexpr int kVectors = 8;
  constexpr int64_t kStripColumns = kVectors * kLanes;
  // The CPU cannot guess which rows come next. This far ahead, a core's miss buffers are full.
  constexpr int64_t kAhead = std::max<int64_t>(64 / kLanes, 4);
  constexpr int64_t kLineFloats = 64 / sizeof(float);
  const int64_t depth = corner.depth;
  const float* a = corner.a;
  if (columns < kStripColumns) return 0;
  int64_t zeros = 0;
  for (int64_t k = 0; k + kLanes <= depth; k += kLanes) {
    zeros += static_cast<int64_t>(hn::CountTrue(Floats(), hn::Eq(Whole::Load(a + k), Splat(0))));
  }
  // Fewer do not repay the listing of the others.
  if (zeros * 6 <= depth) return 0;

  int64_t rows[kMaxDepth + kAhead];
  int64_t count = 0;
  // Reading in order has the hardware fetch the skipped rows too. Several passes prevent that, but
  // for weights that are too many to be in a cache they only pay once nearly half are skipped.
  constexpr int64_t kMostCached = 1 << 18;
  const int64_t passes = depth * columns <= kMostCached || zeros * 7 >= depth * 3 ? 5 : 1;
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (int64_t k = pass; k < depth; k += passes) {
      rows[count] = k;
      count += std::bit_cast<uint32_t>(a[k]) << 1 != 0 ? 1 : 0;
    }
  }
  // Past the last row come the first of the next strip.
  for (int64_t i = 0; count > 0 && i < kAhead; ++i) {
    rows[count + i] = rows[i] + kVectors / kPanelVectors * depth;
  }
  const int64_t panel_size = depth * kPanelColumns;
  int64_t column = 0;
  for (; column + kStripColumns <= columns; column += kStripColumns) {
    const Tile tile = corner.Shifted<float>(column);
    const auto* b = static_cast<const float*>(tile.b);
    Vector sums[kVectors][1];
    STATOR_UNROLL
    for (auto& sum : sums) sum[0] = Splat(0);
    for (int64_t i = 0; i < count; ++i) {
      const Vector factor = Splat(a[rows[i]]);
      const int64_t later = rows[i + kAhead] * kPanelColumns;
      STATOR_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t inside = v % kPanelVectors * kLanes;
        const float* first_row = b + v / kPanelVectors * panel_size + inside;
        if (inside % kLineFloats == 0) __builtin_prefetch(first_row + later);
        sums[v][0] =
            hn::MulAdd(factor, Whole::Load(first_row + rows[i] * kPanelColumns), sums[v][0]);
      }
    }
    STATOR_UNROLL
    for (int v = 0; v < kVectors; ++v) FinishColumn(tile, sums[v], v * kLanes, Whole());
  }
  return column;
}

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
