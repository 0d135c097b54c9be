// Matrix products over a packed right-hand side.
//
// B is cut into blocks of rows, and each block into panels two vectors wide. Panels lie one after
// another in the order of their use, so a product streams through B once per block of rows of A.
#include <algorithm>
#include <array>

#include "kernels/cpu/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matrix.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/simd/row-inl.h"
#include "kernels/simd/tile-inl.h"
#include "kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

// A panel of this depth takes 24 KiB with AVX2, and so stays in a 32 KiB L1 cache while A passes
// by. Wider ones stream from the L2 cache, which costs less than adding up more blocks.
constexpr int64_t kMaxBlockDepth = 384;
// A block of A with this many rows takes up to 216 KiB, under half of a 512 KiB L2 cache.
constexpr int64_t kMaxBlockRows = 144;

// The size of the parts when `total` is cut evenly into as few as `limit` allows.
int64_t EvenPart(int64_t total, int64_t limit) {
  return total <= limit ? total : CeilDiv(total, CeilDiv(total, limit));
}

void PackPanel(const float* source, MatrixView b, int64_t depth, int64_t columns, float* panel) {
  if (columns == kPanelColumns && b.column_stride == 1) {
    for (int64_t row = 0; row < depth; ++row) {
      for (int64_t i = 0; i < kPanelColumns; i += kLanes) {
        Whole::Store(Whole::Load(source + row * b.row_stride + i), panel + row * kPanelColumns + i);
      }
    }
    return;
  }
  if (columns < kPanelColumns) std::fill_n(panel, depth * kPanelColumns, 0.0F);
  if (b.row_stride == 1) {
    return Transpose(source, b.column_stride, panel, kPanelColumns, depth, columns);
  }
  for (int64_t column = 0; column < columns; ++column) {
    const float* from = source + column * b.column_stride;
    for (int64_t row = 0; row < depth; ++row) {
      panel[row * kPanelColumns + column] = from[row * b.row_stride];
    }
  }
}

void Pack(MatrixView b, int64_t k, int64_t n, float* packed) {
  if (n == 1) {
    for (int64_t row = 0; row < k; ++row) packed[row] = b.data[row * b.row_stride];
    return;
  }
  const int64_t block_depth = EvenPart(k, kMaxBlockDepth);
  for (int64_t row = 0; row < k; row += block_depth) {
    const int64_t depth = std::min(block_depth, k - row);
    for (int64_t column = 0; column < n; column += kPanelColumns) {
      PackPanel(b.data + row * b.row_stride + column * b.column_stride, b, depth,
                std::min(kPanelColumns, n - column), packed);
      packed += depth * kPanelColumns;
    }
  }
}

// Rows are spread evenly, since a last tile of one or two would run at a fraction of the speed.
struct RowSpread {
  template <int64_t kMaxRows>
  static RowSpread Of(int64_t rows) {
    const int64_t tiles = CeilDiv(rows, kMaxRows);
    if (tiles == 1) return {1, rows, 0};
    return {tiles, rows / tiles, rows % tiles};
  }

  int64_t tiles;
  int64_t short_rows;
  int64_t tall_tiles;  // With one row more.
};

// From here on there are four tiles, of five or six rows, to share the fetching of the next panels.
constexpr int64_t kManyRows = 20;

struct Strip {
  const TilesByRows& tiles;
  int64_t columns;
  int64_t most_rows = kTileRows;
};

// Two FMA units with a latency of four need eight independent sums, so one row takes four panels.
template <class Stored, int kVectors = 8>
Strip ChooseStripForRow(int64_t columns) {
  constexpr bool kMayEndAnywhere = std::is_same_v<Stored, float>;
  if constexpr (kVectors > (kMayEndAnywhere ? 1 : kPanelVectors)) {
    constexpr int kNext = kVectors - (kMayEndAnywhere ? 1 : kPanelVectors);
    if (columns <= kNext * kLanes) return ChooseStripForRow<Stored, kNext>(columns);
  }
  if (columns >= kVectors * kLanes)
    return {kTiles<Stored, kVectors, false, 1, 1>, kVectors * kLanes};
  return {kTiles<Stored, kVectors, kMayEndAnywhere, 1, 1>, columns};
}

// For 16-bit weights, `columns` are whole panels and the rows are few.
template <class Stored>
Strip ChooseStrip(int64_t rows, int64_t columns) {
  if (rows == 1) {
    const bool would_leave_one = CeilDiv(columns, kPanelColumns) == 5;
    return ChooseStripForRow<Stored>(would_leave_one ? 3 * kPanelColumns : columns);
  }
  if (rows == 2 && columns >= 4 * kLanes) return {kTiles<Stored, 4, false, 2, 2>, 4 * kLanes};
  if constexpr (std::is_same_v<Stored, float>) {
    if constexpr (kVectorRegisters >= 32) {
      if (rows >= kManyRows && columns >= 4 * kLanes)
        return {kTiles<float, 4, false, 5>, 4 * kLanes};
    }
    // A last single vector would have too few sums, so it joins the panel before it.
    if (columns == 3 * kLanes) return {kTiles<float, 3, false, 1, 4>, columns, 4};
    if (columns < kLanes) return {kTiles<float, 1, true>, columns};
    if (columns == kLanes) return {kTiles<float, 1, false>, columns};
    if (columns < kPanelColumns) return {kTiles<float, 2, true>, columns};
  }
  return {kTiles<Stored, 2, false>, kPanelColumns};
}

// Covers `rows` x `columns` of C with one block of B. `corner` describes the first tile, and may
// say where the next weights lie, if that is not after these.
template <class Stored>
void MultiplyStrips(const Tile& corner, int64_t rows, int64_t columns) {
  RowSpread spread = RowSpread::Of<kTileRows>(rows);
  const int64_t step_for_panel = CeilDiv<int64_t>(kPanelColumns * sizeof(Stored), spread.tiles);
  for (int64_t column = 0; column < columns;) {
    const Strip strip = ChooseStrip<Stored>(rows, columns - column);
    if (strip.most_rows != kTileRows) spread = RowSpread::Of<4>(rows);
    const int64_t panels = CeilDiv(strip.columns, kPanelColumns);
    Tile tile = corner.Shifted<Stored>(column);
    tile.tail = strip.columns % kLanes;
    if (tile.prefetch == nullptr) {
      tile.prefetch =
          static_cast<const char*>(tile.b) + panels * kPanelColumns * tile.depth * sizeof(Stored);
    }
    tile.prefetch_step = panels * step_for_panel;
    if (spread.tall_tiles > 0) strip.tiles[spread.short_rows](tile, spread.tall_tiles);
    strip.tiles[spread.short_rows - 1](tile, spread.tiles - spread.tall_tiles);
    column += strip.columns;
  }
}

// A few rows wait for memory, and widen 16-bit weights in registers. Many rows would do that again
// for each tile, so they widen a strip once.
template <class Stored>
HWY_NOINLINE void MultiplyNarrowBlock(const Tile& corner, int64_t rows, int64_t columns) {
  constexpr int64_t kStripColumns = (kVectorRegisters >= 32 ? 2 : 1) * kPanelColumns;
  int64_t column = rows < kManyRows ? columns - columns % kPanelColumns : 0;
  MultiplyStrips<Stored>(corner, rows, column);
  HWY_ALIGN float wide[kMaxBlockDepth * kStripColumns];
  for (; column < columns; column += kStripColumns) {
    Tile tile = corner.Shifted<Stored>(column);
    const int64_t width = std::min(kStripColumns, columns - column);
    const int64_t count = RoundUp(width, kPanelColumns) * tile.depth;
    const auto* narrow = static_cast<const Stored*>(tile.b);
    for (int64_t i = 0; i < count; i += kLanes) {
      Whole::Store(LoadWeights(narrow + i, Whole()), wide + i);
    }
    tile.b = wide;
    tile.prefetch = reinterpret_cast<const char*>(narrow + count);
    MultiplyStrips<float>(tile, rows, width);
  }
}

HWY_INLINE void MultiplyBlock(Tile& corner, PackedWeights b, int64_t rows, int64_t columns) {
  corner.b = b.data;
  WithStoredType(b, [&]<class Stored>(const Stored* /*typed*/) HWY_ATTR {
    if constexpr (std::is_same_v<Stored, float>) {
      const int64_t done =
          rows == 1 && b.is_finite ? MultiplySkippingZeros<kMaxBlockDepth>(corner, columns) : 0;
      MultiplyStrips<float>(corner.Shifted<float>(done), rows, columns - done);
    } else {
      MultiplyNarrowBlock<Stored>(corner, rows, columns);
    }
  });
}

HWY_INLINE void ApplyFunction(const Gemm& gemm, float* c, int64_t rows, int64_t columns) {
  if (gemm.activation.function == nullptr) return;
  if (columns == gemm.c_stride) {
    gemm.activation.ApplyFunction(c, rows * columns);
    return;
  }
  for (int64_t r = 0; r < rows; ++r) gemm.activation.ApplyFunction(c + r * gemm.c_stride, columns);
}

HWY_NOINLINE void ApplyFunctionToColumn(const Gemm& gemm) {
  ApplyFunction(gemm, gemm.c, gemm.m, 1);
}

// Up to this length, setting up several chains of sums costs more than waiting for one.
constexpr int64_t kMaxShortDepth = 8 * kLanes;

// One column would leave a tile nearly empty, so it is done as dot products.
template <bool kIsShort>
HWY_NOINLINE void MultiplyByVector(const Gemm& gemm) {
  const auto* b = static_cast<const float*>(gemm.b.data);
  for (int64_t row = 0; row < gemm.m; ++row) {
    const float* a = gemm.a + row * gemm.a_stride;
    const auto term = [a, b](int64_t i, auto lanes) STATOR_INLINE_LAMBDA {
      return hn::Mul(lanes.Load(a + i), lanes.Load(b + i));
    };
    Vector sums = Splat(0);
    if constexpr (kIsShort) {
      const int64_t whole = gemm.k & -kLanes;
      if (whole < gemm.k) sums = term(whole, Part{gemm.k - whole});
      for (int64_t i = 0; i < whole; i += kLanes) sums = hn::Add(sums, term(i, Whole()));
    }
    float sum = kIsShort ? hn::GetLane(hn::SumOfLanes(Floats(), sums)) : SumOver(gemm.k, term);
    if (gemm.bias != nullptr) sum += gemm.bias[0];
    if (gemm.residual != nullptr) sum += gemm.residual[row * gemm.c_stride];
    gemm.c[row * gemm.c_stride] =
        std::min(std::max(sum, gemm.activation.low), gemm.activation.high);
  }
  if (gemm.activation.function != nullptr) ApplyFunctionToColumn(gemm);
}

HWY_NOINLINE void MultiplyByMatrix(const Gemm& gemm, int64_t first, int64_t end) {
  const int64_t packed_columns = RoundUp(gemm.n, kPanelColumns);
  const int64_t block_depth = EvenPart(gemm.k, kMaxBlockDepth);
  const int64_t block_rows = EvenPart(gemm.m, kMaxBlockRows);
  for (int64_t row = 0; row < gemm.m; row += block_rows) {
    const int64_t rows = std::min(block_rows, gemm.m - row);
    const int64_t offset = row * gemm.c_stride + first;
    Tile tile = {};
    tile.a_stride = gemm.a_stride;
    tile.c = gemm.c + offset;
    tile.c_stride = gemm.c_stride;
    if (gemm.bias != nullptr) tile.bias = gemm.bias + first;
    if (gemm.residual != nullptr) tile.addend = gemm.residual + offset;
    int64_t k = 0;
    do {  // An empty product still writes its bias and residual.
      tile.depth = std::min(block_depth, gemm.k - k);
      tile.a = gemm.a + row * gemm.a_stride + k;
      const PackedWeights b = gemm.b + (k * packed_columns + first * tile.depth);
      k += tile.depth;
      if (k == gemm.k && gemm.activation.clamps()) tile.clamp = &gemm.activation;
      MultiplyBlock(tile, b, rows, end - first);
      tile.bias = nullptr;
      tile.addend = tile.c;
    } while (k < gemm.k);
    ApplyFunction(gemm, tile.c, rows, end - first);
  }
}

// The longest sum whose blocks can be added up in FP32 without drifting.
constexpr int64_t kMaxShallowDepth = kMaxBlockDepth * 4 * kMaxChain;

// The totals of a patch of C this high take 48 KiB of the stack.
constexpr int64_t kPatchRows = 48;

// Adds up the blocks in FP64 instead.
void MultiplyDeepPatch(const Gemm& gemm, int64_t row, int64_t column, int64_t end) {
  const int64_t rows = std::min(kPatchRows, gemm.m - row);
  const int64_t columns = std::min(kGemmColumnGrain, end - column);
  double totals[kPatchRows * kGemmColumnGrain];
  float block[kPatchRows * kGemmColumnGrain];
  const int64_t block_depth = EvenPart(gemm.k, kMaxBlockDepth);
  std::fill_n(totals, rows * columns, 0.0);
  Tile tile = {.a_stride = gemm.a_stride, .c = block, .c_stride = columns};
  for (int64_t k = 0; k < gemm.k; k += block_depth) {
    tile.depth = std::min(block_depth, gemm.k - k);
    tile.a = gemm.a + row * gemm.a_stride + k;
    MultiplyBlock(tile, gemm.b + (k * RoundUp(gemm.n, kPanelColumns) + column * tile.depth), rows,
                  columns);
    for (int64_t i = 0; i < rows * columns; ++i) totals[i] += block[i];
  }
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t place = (row + i / columns) * gemm.c_stride + column + i % columns;
    auto sum = static_cast<float>(totals[i]);
    if (gemm.bias != nullptr) sum += gemm.bias[column + i % columns];
    if (gemm.residual != nullptr) sum += gemm.residual[place];
    gemm.c[place] = Smaller(Larger(sum, gemm.activation.low), gemm.activation.high);
  }
  ApplyFunction(gemm, gemm.c + row * gemm.c_stride + column, rows, columns);
}

HWY_NOINLINE void MultiplyDeep(const Gemm& gemm, int64_t first, int64_t end) {
  for (int64_t column = first; column < end; column += kGemmColumnGrain) {
    for (int64_t row = 0; row < gemm.m; row += kPatchRows)
      MultiplyDeepPatch(gemm, row, column, end);
  }
}

// None is inlined, so that a dot product does not pay for another's stack frame.
void Multiply(const Gemm& gemm, int64_t first, int64_t end) {
  if (gemm.n == 1) {
    return gemm.k <= kMaxShortDepth ? MultiplyByVector<true>(gemm) : MultiplyByVector<false>(gemm);
  }
  (gemm.k <= kMaxShallowDepth ? MultiplyByMatrix : MultiplyDeep)(gemm, first, end);
}

void AddKernels(KernelSet& set) {
  static_assert(kGemmColumnGrain % (8 * kLanes) == 0);
  set.matrix = {.panel_columns = kPanelColumns, .pack = Pack, .gemm = Multiply};
}

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddMatrixKernels(KernelSet& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
