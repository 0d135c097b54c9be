// The part of a matrix product that fits the registers. Included once for each instruction set.
#if defined(STATOR_KERNELS_SIMD_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STATOR_KERNELS_SIMD_TILE_INL_H_
#undef STATOR_KERNELS_SIMD_TILE_INL_H_
#else
#define STATOR_KERNELS_SIMD_TILE_INL_H_
#endif

#include <array>
#include <utility>

#include "kernels/common/map.h"
#include "kernels/simd/weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {  // NOLINT(google-build-namespaces): the quantised products have tiles of their own.

inline constexpr int64_t kPanelVectors = 2;
inline constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
// 6 x 2 sums, 2 vectors of B and a broadcast of A fill AVX2's 16 registers.
inline constexpr int64_t kTileRows = 6;

// c = clamp(a * b + bias + addend), for as many rows and columns as fit the registers.
struct Tile {
  // The tile `columns` further right, for weights of the type `Stored`.
  template <class Stored>
  Tile Shifted(int64_t columns) const {
    Tile tile = *this;
    tile.b = static_cast<const Stored*>(b) + columns * depth;
    tile.c += columns;
    if (bias != nullptr) tile.bias += columns;
    if (addend != nullptr) tile.addend += columns;
    return tile;
  }

  const float* a;
  int64_t a_stride;
  const void* b;
  int64_t depth;
  float* c;
  int64_t c_stride;
  const float* bias;
  const float* addend;      // The residual, or the sums of the blocks before this one.
  const Activation* clamp;  // Null for none.
  int64_t tail;             // The columns of the last vector, if it is not whole.
  // The tiles that share a panel each fetch a part of the next one from memory.
  const char* prefetch;
  int64_t prefetch_step;
};

template <int kRows, class Lanes>
HWY_INLINE void FinishColumn(const Tile& tile, Vector (&sums)[kRows], int64_t column, Lanes lanes) {
  if (tile.bias != nullptr) {
    const Vector bias = lanes.Load(tile.bias + column);
    STATOR_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r] = hn::Add(sums[r], bias);
  }
  if (tile.addend != nullptr) {
    STATOR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      sums[r] = hn::Add(sums[r], lanes.Load(tile.addend + r * tile.c_stride + column));
    }
  }
  if (tile.clamp != nullptr) {
    STATOR_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r] = Clamped(sums[r], tile.clamp->low, tile.clamp->high);
  }
  STATOR_UNROLL
  for (int r = 0; r < kRows; ++r) lanes.Store(sums[r], tile.c + r * tile.c_stride + column);
}

template <class Stored, int kRows, int kVectors, bool kHasTail>
HWY_INLINE void MultiplyTile(const Tile& tile) {
  Vector sums[kVectors][kRows];
  STATOR_UNROLL
  for (int r = 0; r < kRows; ++r) {
    __builtin_prefetch(tile.c + r * tile.c_stride);
    STATOR_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v][r] = Splat(0);
  }
  const int64_t panel_size = tile.depth * kPanelColumns;
  const auto* b = static_cast<const Stored*>(tile.b);
  const char* prefetch = tile.prefetch;
#pragma GCC unroll 2
  for (int64_t k = 0; k < tile.depth; ++k, b += kPanelColumns, prefetch += tile.prefetch_step) {
    if (kVectors == kPanelVectors || kRows > 2) {
      __builtin_prefetch(prefetch, 0, 2);
    } else if (kVectors > kPanelVectors) {
      // A low, wide tile reads several panels at once. Where two share a page, the hardware does
      // not follow both.
      constexpr int64_t kAhead = 512 / sizeof(Stored);
      STATOR_UNROLL
      for (int v = 0; v < kVectors; v += kPanelVectors) {
        __builtin_prefetch(b + v / kPanelVectors * panel_size + kAhead);
      }
    }
    Vector weights[kVectors];
    STATOR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      weights[v] =
          LoadWeights(b + v / kPanelVectors * panel_size + v % kPanelVectors * kLanes, Whole());
    }
    STATOR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector a = Splat(tile.a[r * tile.a_stride + k]);
      STATOR_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v][r] = hn::MulAdd(a, weights[v], sums[v][r]);
    }
  }
  STATOR_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    if (kHasTail && v == kVectors - 1) {
      FinishColumn(tile, sums[v], v * kLanes, Part{tile.tail});
    } else {
      FinishColumn(tile, sums[v], v * kLanes, Whole());
    }
  }
}

// Does `count` tiles, one below the other, and leaves `next` at the tile that follows them.
template <class Stored, int kRows, int kVectors, bool kHasTail>
void MultiplyTiles(Tile& next, int64_t count) {
  Tile tile = next;  // Stores to C cannot alias a copy.
  for (; count > 0; --count) {
    MultiplyTile<Stored, kRows, kVectors, kHasTail>(tile);
    tile.a += kRows * tile.a_stride;
    tile.c += kRows * tile.c_stride;
    if (tile.addend != nullptr) tile.addend += kRows * tile.c_stride;
    tile.prefetch += tile.depth * tile.prefetch_step;
  }
  next.a = tile.a;
  next.c = tile.c;
  next.addend = tile.addend;
  next.prefetch = tile.prefetch;
}

using TilesFn = void (*)(Tile&, int64_t);
using TilesByRows = std::array<TilesFn, kTileRows>;

// Null for other heights than kLeast to kMost.
template <class Stored, int kVectors, bool kHasTail, int kLeast = 1, int kMost = kTileRows>
inline constexpr TilesByRows kTiles = []<int... kAbove>(std::integer_sequence<int, kAbove...>) {
  TilesByRows tiles = {};
  ((tiles[kLeast + kAbove - 1] = MultiplyTiles<Stored, kLeast + kAbove, kVectors, kHasTail>), ...);
  return tiles;
}(std::make_integer_sequence<int, kMost - kLeast + 1>());

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
