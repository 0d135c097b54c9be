#include "kernels/quantized/outliers.h"

#include <algorithm>
#include <array>

#include "kernels/common/arithmetic.h"

namespace stator::kernels {
namespace {

constexpr int kMostTotal = INT16_MAX / UINT8_MAX;

using Quad = std::array<int, 4>;

// The index of the largest weight of a sign whose total is too large, or -1.
int FindExcess(const Quad& weights) {
  int positive = 0;
  int total = 0;
  for (const int weight : weights) {
    positive += std::max(weight, 0);
    total += weight;
  }
  if (std::max(positive, positive - total) <= kMostTotal) return -1;
  const auto* largest =
      positive > kMostTotal ? std::ranges::max_element(weights) : std::ranges::min_element(weights);
  return static_cast<int>(largest - weights.data());
}

// The row of the weight `i` of a column's sum number `quad`.
int64_t RowOf(int64_t quad, int64_t i) { return quad / 2 * 8 + quad % 2 * 2 + i / 2 * 4 + i % 2; }

}  // namespace

// An outlier costs what 16-bit sums save on about half this many weights.
int64_t OutlierList::Capacity() const {
  constexpr int64_t kWeightsForEach = 128;
  if (k_ > UINT16_MAX) return 0;
  return std::min<int64_t>(panels_ * panel_columns_ * k_ / kWeightsForEach, INT32_MAX);
}

// Whole cache lines, so that the matrices of a batch lie alike.
int64_t OutlierList::end() const {
  static_assert(sizeof(Outlier) == sizeof(int32_t));
  return offset_ + RoundUp<int64_t>((panels_ + 1 + Capacity()) * int64_t{sizeof(int32_t)}, 64);
}

bool OutlierList::Find(ByteMatrix b, int64_t n, std::byte* packed) const {
  std::fill(packed + offset_, packed + end(), std::byte{0});
  auto* starts = reinterpret_cast<int32_t*>(packed + offset_);
  auto* outliers = reinterpret_cast<Outlier*>(starts + panels_ + 1);
  starts[0] = -1;
  if (b.is_used_once) return false;
  const int flip = b.is_signed ? 0 : 128;
  const int64_t capacity = Capacity();
  const int64_t quads = 2 * CeilDiv<int64_t>(k_, 8);
  int32_t count = 0;
  for (int64_t panel = 0; panel < panels_; starts[++panel] = count) {
    const int64_t columns = std::min(panel_columns_, n - panel * panel_columns_);
    for (int64_t quad = 0; quad < quads; ++quad) {
      for (int64_t column = 0; column < columns; ++column) {
        const uint8_t* from = b.data + (panel * panel_columns_ + column) * b.column_stride;
        Quad weights = {};
        for (int i = 0; i < 4 && RowOf(quad, i) < k_; ++i) {
          weights[i] = int{static_cast<int8_t>(from[RowOf(quad, i) * b.row_stride] ^ flip)};
        }
        for (int i = FindExcess(weights); i >= 0; weights[i] = 0, i = FindExcess(weights)) {
          if (count == capacity) return false;
          outliers[count++] = {static_cast<uint16_t>(RowOf(quad, i)), static_cast<uint8_t>(column),
                               static_cast<int8_t>(weights[i])};
        }
      }
    }
  }
  starts[0] = 0;
  return true;
}

}  // namespace stator::kernels
