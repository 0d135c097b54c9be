// FP32 products over weights in blocks of 4 or 8 bits. For a few rows the weights are widened in
// registers; for more, into a piece of a panel that stays in the L1 cache.
//
// A panel is a series of blocks. Each holds its columns' scales, their zeros, and then their codes,
// in one 32-bit word for each column and each run of 8 or 4 rows.
#include <algorithm>
#include <cstring>

#include "kernels/quantized/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/block_product.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/quantized/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kWordBits = 32;
constexpr int64_t kRowBytes = kPanelColumns * sizeof(float);  // Of scales, or of words.
// A widened piece takes up to 16 KiB. Sums start afresh in each, which also keeps them accurate.
constexpr int64_t kPieceDepth = kLanes > 8 ? 128 : 256;
constexpr int kFewRows = 3;

struct Layout {
  explicit Layout(const BlockFormat& format)
      : codes(kRowBytes + (format.has_real_zeros ? kRowBytes : RoundUp<int64_t>(kPanelColumns, 4))),
        block(codes + format.block_size * format.bits / kWordBits * kRowBytes),
        panel(block * format.blocks()) {}

  int64_t codes;  // Where they start within a block.
  int64_t block;
  int64_t panel;
};

int64_t PackedSize(const BlockFormat& format) {
  return CeilDiv(format.n, kPanelColumns) * Layout(format).panel;
}

uint8_t ZeroCode(const BlockFormat& format, const BlockSource& source, int64_t column,
                 int64_t block) {
  if (source.zeros == nullptr) return format.codebook != nullptr ? 0 : 1 << (format.bits - 1);
  const uint8_t* zeros = static_cast<const uint8_t*>(source.zeros) + column * format.zero_bytes();
  return format.bits == 8 ? zeros[block] : zeros[block / 2] >> block % 2 * 4 & 0xF;
}

void Pack(const BlockFormat& format, const BlockSource& source, std::byte* packed) {
  const Layout layout(format);
  const int64_t words = format.block_size * format.bits / kWordBits;
  std::memset(packed, 0, PackedSize(format));
  for (int64_t column = 0, at = 0; column < format.n; ++column) {
    const int64_t lane = column % kPanelColumns;
    for (int64_t block = 0; block < format.blocks(); ++block, ++at) {
      std::byte* to = packed + column / kPanelColumns * layout.panel + block * layout.block;
      std::memcpy(to + lane * 4, source.scales + at, 4);
      if (format.has_real_zeros) {
        std::memcpy(to + kRowBytes + lane * 4, static_cast<const float*>(source.zeros) + at, 4);
      } else {
        to[kRowBytes + lane] = std::byte{ZeroCode(format, source, column, block)};
      }
      for (int64_t i = 0; i < words; ++i) {
        uint32_t word = 0;
        std::memcpy(&word, source.codes + (at * words + i) * 4, 4);
        if (source.high_code_first) word = (word & 0x0F0F0F0F) << 4 | (word >> 4 & 0x0F0F0F0F);
        std::memcpy(to + layout.codes + i * kRowBytes + lane * 4, &word, 4);
      }
    }
  }
}

// Each way to decode gives the number that the lowest code of each word stands for.
template <int kCodeBits>
struct WholeNumbers {
  static constexpr int kBits = kCodeBits;

  static HWY_INLINE Vector Decode(WordVector words, const float* /*codebook*/) {
    return hn::ConvertTo(Floats(), hn::And(words, hn::Set(Words(), (1 << kBits) - 1)));
  }
};

struct Codebook {
  static constexpr int kBits = 4;

  static HWY_INLINE Vector Decode(WordVector words, const float* codebook) {
    const WordVector codes = hn::And(words, hn::Set(Words(), 0xF));
    if constexpr (kLanes == 16) {
      return hn::TableLookupLanes(Whole::Load(codebook), hn::IndicesFromVec(Floats(), codes));
    }
    return hn::GatherIndex(Floats(), codebook, codes);
  }
};

// The rows [begin, end) of a panel.
struct Piece {
  const BlockFormat& format;
  const Layout& layout;
  const std::byte* panel;
  int64_t begin;
  int64_t end;
};

// Calls `use(row, left, right)` with each row's weights, up to the end of a word.
template <class Codes, class Use>
HWY_INLINE void ForEachWidenedRow(const Piece& piece, Use use) {
  constexpr int kWordRows = kWordBits / Codes::kBits;
  const BlockFormat format = piece.format;
  const Layout layout = piece.layout;
  const int64_t end = piece.end;
  const std::byte* block = piece.panel + piece.begin / format.block_size * layout.block;
  for (int64_t row = piece.begin; row < end; block += layout.block) {
    Vector scales[kPanelVectors];
    Vector offsets[kPanelVectors];
    STATOR_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      const hn::Rebind<uint8_t, Floats> bytes;
      const std::byte* zeros = block + kRowBytes;
      const Vector zero =
          format.has_real_zeros
              ? Whole::Load(As<float>(zeros) + v * kLanes)
              : hn::ConvertTo(Floats(), hn::PromoteTo(Words(), hn::LoadU(bytes, As<uint8_t>(zeros) +
                                                                                    v * kLanes)));
      scales[v] = Whole::Load(As<float>(block) + v * kLanes);
      offsets[v] = hn::Mul(hn::Neg(zero), scales[v]);
    }
    const int64_t within = row & (format.block_size - 1);
    const auto* words = As<int32_t>(block + layout.codes + within / kWordRows * kRowBytes);
    const int64_t block_end = std::min(end, row - within + format.block_size);
    for (; row < block_end; row += kWordRows, words += kPanelColumns) {
      for (int64_t line = 0; line < kRowBytes; line += 64) {
        __builtin_prefetch(reinterpret_cast<const char*>(words) + layout.panel + line, 0, 2);
      }
      WordVector left = hn::LoadU(Words(), words);
      WordVector right = hn::LoadU(Words(), words + kLanes);
      STATOR_UNROLL
      for (int i = 0; i < kWordRows; ++i) {
        use(row + i, hn::MulAdd(Codes::Decode(left, format.codebook), scales[0], offsets[0]),
            hn::MulAdd(Codes::Decode(right, format.codebook), scales[1], offsets[1]));
        left = hn::ShiftRight<Codes::kBits>(left);
        right = hn::ShiftRight<Codes::kBits>(right);
      }
    }
  }
}

// Adds a tile's products to `totals`. `for_each_row` hands its argument the rows of weights.
template <int kRows, class ForEachRow>
HWY_INLINE void AddTile(const float* a, int64_t a_stride, float* totals, ForEachRow for_each_row) {
  Vector sums[kRows][kPanelVectors];
  STATOR_UNROLL
  for (int r = 0; r < kRows; ++r) sums[r][0] = sums[r][1] = Splat(0);
  for_each_row([&](int64_t k, Vector left, Vector right) STATOR_INLINE_LAMBDA {
    STATOR_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector factor = Splat(a[r * a_stride + k]);
      sums[r][0] = hn::MulAdd(factor, left, sums[r][0]);
      sums[r][1] = hn::MulAdd(factor, right, sums[r][1]);
    }
  });
  STATOR_UNROLL
  for (int i = 0; i < kRows * kPanelVectors; ++i) {
    float* total = totals + i * kLanes;
    Whole::Store(hn::Add(Whole::Load(total), sums[i / kPanelVectors][i % kPanelVectors]), total);
  }
}

template <class Codes, int kRows>
HWY_NOINLINE void AddFromCodes(const float* a, const Piece& piece, float* totals) {
  AddTile<kRows>(a, piece.format.k, totals,
                 [&](auto use) STATOR_INLINE_LAMBDA { ForEachWidenedRow<Codes>(piece, use); });
}

template <int kRows>
HWY_NOINLINE void AddFromWidened(const float* a, int64_t a_stride, const float* b, int64_t depth,
                                 float* totals) {
  AddTile<kRows>(a, a_stride, totals, [&](auto use) STATOR_INLINE_LAMBDA {
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, b += kPanelColumns) {
      use(k, Whole::Load(b), Whole::Load(b + kLanes));
    }
  });
}

template <class Codes>
void AddPiece(const BlockProduct& product, const Piece& piece, float* totals) {
  const int64_t k = product.format.k;
  // A last word that is not full would read beyond the rows of A.
  if (product.m <= kFewRows && piece.end % (kWordBits / Codes::kBits) == 0) {
    return WithRows<kFewRows>(product.m, [&](auto rows) STATOR_INLINE_LAMBDA {
      AddFromCodes<Codes, decltype(rows)::value>(product.a, piece, totals);
    });
  }
  HWY_ALIGN float widened[kPieceDepth * kPanelColumns];
  const int64_t begin = piece.begin;
  ForEachWidenedRow<Codes>(piece, [&](int64_t row, Vector left, Vector right) STATOR_INLINE_LAMBDA {
    Whole::Store(left, widened + (row - begin) * kPanelColumns);
    Whole::Store(right, widened + (row - begin) * kPanelColumns + kLanes);
  });
  ForEachTile(product.m, [&](int64_t row, auto rows) STATOR_INLINE_LAMBDA {
    AddFromWidened<decltype(rows)::value>(product.a + row * k + begin, k, widened,
                                          piece.end - begin, totals + row * kPanelColumns);
  });
}

void Multiply(const BlockProduct& product, int64_t first, int64_t end) {
  const BlockFormat& format = product.format;
  const Layout layout(format);
  const auto add_piece = format.codebook != nullptr ? AddPiece<Codebook>
                         : format.bits == 4         ? AddPiece<WholeNumbers<4>>
                                                    : AddPiece<WholeNumbers<8>>;
  // Panels take each piece of A in turn, since many whole rows of it may not fit the L2 cache.
  constexpr int64_t kGroupColumns = 4 * kPanelColumns;
  const int64_t group_columns = product.m <= kFewRows ? kPanelColumns : kGroupColumns;
  HWY_ALIGN float totals[kMaxQuantizedRows * kGroupColumns];  // Panel after panel.
  for (int64_t column = first; column < end; column += group_columns) {
    const int64_t columns = std::min(group_columns, end - column);
    std::fill_n(totals, product.m * RoundUp(columns, kPanelColumns), 0.0F);
    for (int64_t k = 0; k < format.k; k += kPieceDepth) {
      for (int64_t i = 0; i < columns; i += kPanelColumns) {
        const std::byte* panel = product.b.bytes() + (column + i) / kPanelColumns * layout.panel;
        add_piece(product, {format, layout, panel, k, std::min(format.k, k + kPieceDepth)},
                  totals + i * product.m);
      }
    }
    ForEachVector(columns, [&](int64_t i, auto lanes) STATOR_INLINE_LAMBDA {
      const float* sums =
          totals + i / kPanelColumns * kPanelColumns * product.m + i % kPanelColumns;
      FinishColumn(product.result, column + i, column + i, format.n, product.m, lanes,
                   [&](int64_t r)
                       STATOR_INLINE_LAMBDA { return Whole::Load(sums + r * kPanelColumns); });
    });
  }
  ApplyFunction(product.result, product.m, format.n, first, end);
}

void AddKernels(QuantizedKernels& set) { set.blocks = {PackedSize, Pack, Multiply}; }

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddBlockKernels(QuantizedKernels& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
