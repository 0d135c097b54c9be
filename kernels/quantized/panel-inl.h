// What the quantised products share: tiles over panels of weights, and the way out of them.
// Included once for each instruction set.
#if defined(STATOR_KERNELS_QUANTIZED_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STATOR_KERNELS_QUANTIZED_PANEL_INL_H_
#undef STATOR_KERNELS_QUANTIZED_PANEL_INL_H_
#else
#define STATOR_KERNELS_QUANTIZED_PANEL_INL_H_
#endif

#include <type_traits>

#include "kernels/common/arithmetic.h"
#include "kernels/quantized/quantized_kernels.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {

using Words = hn::RebindToSigned<Floats>;
using WordVector = hn::Vec<Words>;

// 6 x 2 sums and their operands fill AVX2's 16 registers.
inline constexpr int kTileRows = 6;
inline constexpr int kPanelVectors = 2;
inline constexpr int64_t kPanelColumns = kPanelVectors * kLanes;

template <class T>
HWY_INLINE const T* As(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

// Calls `body(rows)` with `count`, which is 1 to kMost, as a constant.
template <int kMost, class Body>
HWY_INLINE void WithRows(int64_t count, Body body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return WithRows<kMost - 1>(count, body);
  }
  body(std::integral_constant<int, kMost>());
}

// Calls `body(row, rows)` for tiles of nearly equal height, since a last one of one or two rows
// would run at a fraction of the speed. `rows` is a constant.
template <int kMostRows = kTileRows, class Body>
HWY_INLINE void ForEachTile(int64_t count, Body body) {
  const int64_t tiles = CeilDiv(count, kMostRows);
  const int64_t short_rows = count / tiles;
  const int64_t tall_tiles = count % tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t height = short_rows + (tile < tall_tiles ? 1 : 0);
    WithRows<kMostRows>(height, [&](auto rows) STATOR_INLINE_LAMBDA { body(row, rows); });
    row += height;
  }
}

// Writes `product(r)` for the rows [0, rows) from `place` on, with all but the result's function.
template <class Lanes, class Product>
HWY_INLINE void FinishColumn(const ProductResult& result, int64_t place, int64_t column, int64_t n,
                             int64_t rows, Lanes lanes, Product product) {
  const Vector bias = result.bias != nullptr ? lanes.Load(result.bias + column) : Splat(-0.0F);
  const Activation activation = result.activation;
  const float* residual = result.residual;
  float* c = result.c;
  for (int64_t r = 0; r < rows; ++r, place += n) {
    Vector value = hn::Add(product(r), bias);
    if (residual != nullptr) value = hn::Add(value, lanes.Load(residual + place));
    if (activation.clamps()) value = Clamped(value, activation.low, activation.high);
    lanes.Store(value, c + place);
  }
}

HWY_INLINE void ApplyFunction(const ProductResult& result, int64_t m, int64_t n, int64_t first,
                              int64_t end) {
  if (end - first == n) return result.activation.ApplyFunction(result.c, m * n);
  for (int64_t r = 0; r < m; ++r) {
    result.activation.ApplyFunction(result.c + r * n + first, end - first);
  }
}

}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
