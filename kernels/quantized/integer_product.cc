// Exact products of 8-bit integers.
//
// A is taken as UINT8 and B as INT8; the other types are shifted by 128, along with their zero
// points. Zero points stay out of the inner loop, since
//   sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * sum(a - za).
// A panel of B starts with its columns' sums. Then come groups of rows, as many as one instruction
// multiplies into a lane, with each column's part of a group side by side.
//
// Where BoundedDot exists, the weights that could overflow it are taken out of the panels and
// multiplied one by one. A matrix with too many of them is packed for WidenedDot instead.
#include <algorithm>
#include <cstring>

#include "kernels/quantized/families.h"
#include "kernels/quantized/outliers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/integer_product.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/quantized/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kWordBytes = sizeof(int32_t);
constexpr int64_t kPanelHeadBytes = kPanelColumns * kWordBytes;
constexpr int32_t kSignShift = 128;

template <class Dot>
constexpr int64_t kGroup = kWordBytes / int64_t{sizeof(typename Dot::Element)};

template <class Dot>
constexpr bool kIsBounded = std::is_same_v<Dot, BoundedDot>;

// The groups that one MulAdd() takes, and the rows of B in them.
template <class Dot>
constexpr int kStepGroups = kIsBounded<Dot> ? 2 : 1;
template <class Dot>
constexpr int64_t kStep = kStepGroups<Dot> * kGroup<Dot>;

template <class Dot>
int64_t PanelSize(int64_t k) {
  return kPanelHeadBytes + RoundUp(RoundUp(k, kStep<Dot>) * kPanelColumns, kWordBytes);
}

template <class Dot>
int64_t PackedSize(int64_t k, int64_t n) {
  return CeilDiv(n, kPanelColumns) * PanelSize<Dot>(k);
}

template <class Dot>
void Pack(ByteMatrix b, int64_t k, int64_t n, std::byte* packed) {
  constexpr int64_t kDepth = kGroup<Dot>;
  const int flip = b.is_signed ? 0 : kSignShift;
  std::memset(packed, 0, PackedSize<Dot>(k, n));
  for (int64_t column = 0; column < n; column += kPanelColumns, packed += PanelSize<Dot>(k)) {
    const int64_t columns = std::min(kPanelColumns, n - column);
    uint32_t sums[kPanelColumns] = {};
    for (int64_t row = 0; row < k; ++row) {
      const uint8_t* from = b.data + row * b.row_stride + column * b.column_stride;
      auto* to = reinterpret_cast<int8_t*>(packed + kPanelHeadBytes) +
                 row / kDepth * kDepth * kPanelColumns + row % kDepth;
      for (int64_t i = 0; i < columns; ++i) {
        const auto weight = static_cast<int8_t>(from[i * b.column_stride] ^ flip);
        to[i * kDepth] = weight;
        sums[i] += static_cast<uint32_t>(int32_t{weight});
      }
    }
    std::memcpy(packed, sums, sizeof(sums));
  }
}

// Scratch has sum(a - za) for each row of A, and then the rows in whole steps.
template <class Dot>
int64_t ScratchForRow(int64_t k) {
  return (1 + CeilDiv(k, kStep<Dot>) * kStepGroups<Dot>)*kWordBytes;
}

int32_t UnsignedZero(const IntegerProduct& product) {
  return product.a_zero + (product.a_is_signed ? kSignShift : 0);
}

bool HasWeightZeros(const IntegerProduct& product) {
  const auto [zeros, varies] = product.b_zero;
  return varies || (zeros != nullptr ? *zeros : 0) != (product.b_is_signed ? 0 : kSignShift);
}

HWY_INLINE uint32_t SumOfBytes(const uint8_t* bytes, int64_t count, uint8_t flip) {
  uint32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<uint8_t>(bytes[i] ^ flip);
  return sum;
}

struct Rows {
  const std::byte* data;
  int64_t stride;
  const std::byte* sums;  // Null if every zb is 0.
};

template <class Dot>
Rows PrepareRows(const IntegerProduct& product, std::byte* scratch) {
  using Element = typename Dot::Element;
  const int64_t k = product.k;
  const uint8_t flip = product.a_is_signed ? kSignShift : 0;
  const std::byte* sums = HasWeightZeros(product) ? scratch : nullptr;
  for (int64_t row = 0; sums != nullptr && row < product.m; ++row) {
    const uint32_t sum =
        SumOfBytes(product.a + row * k, k, flip) - static_cast<uint32_t>(k * UnsignedZero(product));
    std::memcpy(scratch + row * kWordBytes, &sum, sizeof(sum));
  }
  if (sizeof(Element) == 1 && flip == Dot::kOffset && k % kStep<Dot> == 0) {
    return {reinterpret_cast<const std::byte*>(product.a), k, sums};
  }
  std::byte* copy = scratch + product.m * kWordBytes;
  const int64_t stride = ScratchForRow<Dot>(k) - kWordBytes;
  for (int64_t row = 0; row < product.m; ++row) {
    const uint8_t* HWY_RESTRICT from = product.a + row * k;
    auto* HWY_RESTRICT to = reinterpret_cast<Element*>(copy + row * stride);
    // What fills up the last step meets weights of 0.
    constexpr int64_t kStepBytes = kStepGroups<Dot> * kWordBytes;
    if (k > 0) std::memset(copy + (row + 1) * stride - kStepBytes, 0, kStepBytes);
    if (sizeof(Element) == 1 && flip == Dot::kOffset) {
      std::memcpy(to, from, k);
    } else {
      for (int64_t i = 0; i < k; ++i) to[i] = static_cast<Element>((from[i] ^ flip) - Dot::kOffset);
    }
  }
  return {copy, stride, sums};
}

HWY_INLINE WordVector SplatWord(const std::byte* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(Words(), word);
}

struct Tile {
  Rows a;
  int32_t a_zero;  // As the rows hold it.
  const std::byte* panel;
  int64_t panel_size;
  int64_t steps;
  // The tiles that share panels each fetch a part of the next ones from memory.
  const char* prefetch;
  int64_t prefetch_step;
};

// Between the rows of a tile's sums, whose width is at most this.
constexpr int64_t kSumsStride = 2 * kPanelColumns;

template <class Dot, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const Tile& tile, int64_t row, int32_t* HWY_RESTRICT out) {
  WordVector sums[kRows][kVectors];
  STATOR_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(Words());
  const auto* b = As<int8_t>(tile.panel + kPanelHeadBytes);
  const std::byte* a = tile.a.data + row * tile.a.stride;
  const char* prefetch = tile.prefetch;
  constexpr int64_t kGroupBytes = kPanelColumns * kGroup<Dot>;
  for (int64_t step = 0; step < tile.steps; ++step) {
    __builtin_prefetch(prefetch, 0, 2);
    WordVector weights[kVectors][kStepGroups<Dot>];
    STATOR_UNROLL
    for (int i = 0; i < kVectors * kStepGroups<Dot>; ++i) {
      const int v = i % kVectors;
      weights[v][i / kVectors] =
          Dot::Load(b + i / kVectors * kGroupBytes + v / kPanelVectors * tile.panel_size +
                    v % kPanelVectors * kLanes * kGroup<Dot>);
    }
    STATOR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const std::byte* words = a + r * tile.a.stride;
      STATOR_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (kIsBounded<Dot>) {
          sums[r][v] = Dot::MulAdd(SplatWord(words), weights[v][0], SplatWord(words + kWordBytes),
                                   weights[v][1], sums[r][v]);
        } else {
          sums[r][v] = Dot::MulAdd(SplatWord(words), weights[v][0], sums[r][v]);
        }
      }
    }
    a += kStepGroups<Dot> * kWordBytes;
    b += kStepGroups<Dot> * kGroupBytes;
    prefetch += tile.prefetch_step;
  }
  STATOR_UNROLL
  for (int r = 0; r < kRows; ++r) {
    STATOR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      hn::Store(sums[r][v], Words(), out + r * kSumsStride + v * kLanes);
    }
  }
}

[[maybe_unused]] void AddOutliers(std::span<const Outlier> outliers, const Rows& a, int64_t row,
                                  int64_t rows, int32_t* sums) {
  const int64_t stride = a.stride;
  for (const Outlier outlier : outliers) {
    const auto* factor = As<uint8_t>(a.data + row * stride + outlier.row);
    for (int64_t r = 0; r < rows; ++r) {
      int32_t& sum = sums[r * kSumsStride + outlier.column];
      sum = static_cast<int32_t>(int64_t{sum} + int64_t{factor[r * stride]} * outlier.weight);
    }
  }
}

// Takes the zero points out of the `sums` of some tiles, and writes the result.
HWY_NOINLINE void FinishRows(const IntegerProduct& product, const Tile& tile, const int32_t* sums,
                             int64_t row, int64_t rows, int64_t first, int64_t end) {
  ForEachVector(end - first, [&](int64_t i, auto lanes) STATOR_INLINE_LAMBDA {
    const int64_t column = first + i;
    WordVector b_zero = hn::Set(Words(), product.b_is_signed ? 0 : -kSignShift);
    if (const auto [zeros, varies] = product.b_zero; varies) {
      const Vector bits = lanes.Load(reinterpret_cast<const float*>(zeros + column));
      b_zero = hn::Add(b_zero, hn::BitCast(Words(), bits));
    } else if (zeros != nullptr) {
      b_zero = hn::Add(b_zero, hn::Set(Words(), *zeros));
    }
    const auto* head = As<int32_t>(tile.panel + i / kPanelColumns * tile.panel_size);
    const WordVector column_term =
        hn::Mul(hn::LoadU(Words(), head + i % kPanelColumns), hn::Set(Words(), tile.a_zero));
    const auto exact = [&, row_sums = tile.a.sums](int64_t r) STATOR_INLINE_LAMBDA {
      const WordVector sum = hn::Sub(hn::Load(Words(), sums + r * kSumsStride + i), column_term);
      if (row_sums == nullptr) return sum;
      return hn::Sub(sum, hn::Mul(b_zero, SplatWord(row_sums + (row + r) * kWordBytes)));
    };
    const int64_t place = row * product.n + column;
    if (product.scale.data == nullptr) {
      for (int64_t r = 0; r < rows; ++r) {
        lanes.Store(hn::BitCast(Floats(), exact(r)), product.result.c + place + r * product.n);
      }
      return;
    }
    const Vector scale =
        product.scale.varies ? lanes.Load(product.scale.data + column) : Splat(*product.scale.data);
    FinishColumn(product.result, place, column, product.n, rows, lanes,
                 [&](int64_t r) STATOR_INLINE_LAMBDA {
                   return hn::Mul(hn::ConvertTo(Floats(), exact(r)), scale);
                 });
  });
}

// Outliers follow the panels, which are never larger for another Dot.
template <class Bounded>
OutlierList OutliersOf(int64_t k, int64_t n) {
  return {PackedSize<Bounded>(k, n), CeilDiv(n, kPanelColumns), kPanelColumns, k};
}

template <class Dot>
void Multiply(const IntegerProduct& product, int64_t first, int64_t end, std::byte* scratch) {
  // Two panels at once take fewer loads, given the registers, and tiles to share the prefetching.
  constexpr bool kCanPair = kVectorRegisters >= 32 && kGroup<Dot> == kWordBytes && !kIsBounded<Dot>;
  // Its second group takes the registers of two rows.
  constexpr int kMostRows = kIsBounded<Dot> && kVectorRegisters < 32 ? 4 : kTileRows;
  // Finishing costs less for several tiles at once.
  constexpr int64_t kFinishedRows = 24;
  const int64_t tiles = CeilDiv(product.m, kMostRows);
  const int64_t panel_size = PanelSize<Dot>(product.k);
  Tile tile = {.a = PrepareRows<Dot>(product, scratch),
               .a_zero = UnsignedZero(product) - Dot::kOffset,
               .panel = product.b.bytes() + first / kPanelColumns * panel_size,
               .panel_size = panel_size,
               .steps = CeilDiv(product.k, kStep<Dot>)};
  HWY_ALIGN int32_t sums[kFinishedRows * kSumsStride];
  for (int64_t column = first; column < end;) {
    const int64_t panels = kCanPair && tiles >= 4 && end - column > kPanelColumns ? 2 : 1;
    const int64_t next = std::min(end, column + panels * kPanelColumns);
    tile.prefetch = As<char>(tile.panel + panels * panel_size);
    tile.prefetch_step = CeilDiv(panels * kPanelColumns * kStep<Dot>, tiles);
    int64_t finished = 0;
    ForEachTile<kMostRows>(product.m, [&](int64_t row, auto rows) STATOR_INLINE_LAMBDA {
      constexpr int kRows = decltype(rows)::value;
      int32_t* out = sums + (row - finished) * kSumsStride;
      for (int r = 0; r < kRows; ++r) {
        __builtin_prefetch(product.result.c + (row + r) * product.n + column);
      }
      if (panels == 1) {
        MultiplyTile<Dot, kRows, kPanelVectors>(tile, row, out);
      } else if constexpr (kCanPair && kRows >= 4) {  // Four tiles are never lower.
        MultiplyTile<Dot, kRows, 2 * kPanelVectors>(tile, row, out);
      }
      tile.prefetch += tile.steps * tile.prefetch_step;
      const int64_t waiting = row + kRows - finished;
      if (row + kRows < product.m && waiting + kMostRows <= kFinishedRows) return;
      if constexpr (kIsBounded<Dot>) {
        const OutlierList list = OutliersOf<Dot>(product.k, product.n);
        AddOutliers(list.OfPanel(product.b.bytes(), column / kPanelColumns), tile.a, finished,
                    waiting, sums);
      }
      FinishRows(product, tile, sums, finished, waiting, column, next);
      finished += waiting;
    });
    tile.panel += panels * panel_size;
    column = next;
  }
  ApplyFunction(product.result, product.m, product.n, first, end);
}

template <class Dot>
constexpr IntegerKernels kKernels = {kGroup<Dot>, PackedSize<Dot>, Pack<Dot>, ScratchForRow<Dot>,
                                     Multiply<Dot>};

template <class Bounded>
int64_t EitherSize(int64_t k, int64_t n) {
  return OutliersOf<Bounded>(k, n).end();
}

template <class Bounded>
int64_t EitherScratch(int64_t k) {
  return std::max(ScratchForRow<Bounded>(k), ScratchForRow<WidenedDot>(k));
}

template <class Bounded>
void PackEither(ByteMatrix b, int64_t k, int64_t n, std::byte* packed) {
  const OutlierList list = OutliersOf<Bounded>(k, n);
  if (!list.Find(b, n, packed)) return Pack<WidenedDot>(b, k, n, packed);
  Pack<Bounded>(b, k, n, packed);  // Its column sums include the outliers.
  constexpr int64_t kDepth = kGroup<Bounded>;
  for (int64_t panel = 0; panel * kPanelColumns < n; ++panel) {
    std::byte* weights = packed + panel * PanelSize<Bounded>(k) + kPanelHeadBytes;
    for (const auto [row, column, weight] : list.OfPanel(packed, panel)) {
      weights[(row / kDepth * kPanelColumns + column) * kDepth + row % kDepth] = {};
    }
  }
}

template <class Bounded>
void MultiplyEither(const IntegerProduct& product, int64_t first, int64_t end, std::byte* scratch) {
  const bool is_bounded = OutliersOf<Bounded>(product.k, product.n).WereFound(product.b.bytes());
  (is_bounded ? Multiply<Bounded> : Multiply<WidenedDot>)(product, first, end, scratch);
}

// For the CPUs without an instruction for four bytes.
template <class Bounded>
IntegerKernels PlainKernels() {
  IntegerKernels kernels = kKernels<WidenedDot>;
  if constexpr (!std::is_void_v<Bounded>) {
    kernels.packed_size = EitherSize<Bounded>;
    kernels.pack = PackEither<Bounded>;
    kernels.scratch_for_row = EitherScratch<Bounded>;
    kernels.multiply = MultiplyEither<Bounded>;
  }
  return kernels;
}

template <class Dot>
void AddIfAvailable(const QuantizedKernels& set, std::vector<QuantizedKernels>& sets) {
  if constexpr (!std::is_void_v<Dot>) {
    if (!Dot::IsAvailable()) return;
    sets.push_back(set);
    sets.back().name += Dot::kSuffix;
    sets.back().integers = kKernels<Dot>;
  }
}

void AddSets(QuantizedKernels set, std::vector<QuantizedKernels>& sets) {
  AddIfAvailable<ByteDot>(set, sets);
  set.integers = PlainKernels<BoundedDot>();
  sets.push_back(std::move(set));
}

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddSets);
void AddWithIntegerKernels(const QuantizedKernels& set, std::vector<QuantizedKernels>& sets) {
  HWY_DYNAMIC_DISPATCH(AddSets)(set, sets);
}
}  // namespace stator::kernels
#endif
