// The weights that keep a matrix from being multiplied in 16-bit sums.
//
// Of each eight rows, such a sum takes the rows 0, 1, 4 and 5, or 2, 3, 6 and 7. With factors up to
// 255 it is exact if its positive weights come to at most 128, and its negative ones too. Weights
// of 7 bits, or with one scale for a whole matrix, hardly ever exceed that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/quantized/quantized_kernels.h"

namespace stator::kernels {

struct Outlier {
  uint16_t row;
  uint8_t column;  // Within its panel.
  int8_t weight;
};

// Describes a part of a packed matrix: how many outliers precede each panel, and then the outliers.
class OutlierList {
 public:
  // The list starts `offset` bytes into the packed matrix, which has `k` rows.
  OutlierList(int64_t offset, int64_t panels, int64_t panel_columns, int64_t k)
      : offset_(offset), panels_(panels), panel_columns_(panel_columns), k_(k) {}

  // Where its room ends.
  int64_t end() const;

  // Writes the list for `b`, taken as INT8. False if the outliers are too many to be worth it.
  bool Find(ByteMatrix b, int64_t n, std::byte* packed) const;

  // What Find() returned. Only then is there a list.
  bool WereFound(const std::byte* packed) const { return Starts(packed)[0] == 0; }

  std::span<const Outlier> OfPanel(const std::byte* packed, int64_t panel) const {
    const int32_t* starts = Starts(packed);
    const auto* all = reinterpret_cast<const Outlier*>(starts + panels_ + 1);
    return {all + starts[panel], all + starts[panel + 1]};
  }

 private:
  const int32_t* Starts(const std::byte* packed) const {
    return reinterpret_cast<const int32_t*>(packed + offset_);
  }
  int64_t Capacity() const;

  int64_t offset_;
  int64_t panels_;
  int64_t panel_columns_;
  int64_t k_;
};

}  // namespace stator::kernels
