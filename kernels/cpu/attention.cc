// Scaled dot-product attention, a block of queries at a time, so that scores never leave the cache.
// The keys that a mask hides at the end of a row, as a causal one does, are left out.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/cpu/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

// The scores of this many queries against 512 keys take 96 KiB, well within an L2 cache.
constexpr int64_t kBlockQueries = 48;

double ScratchSize(const MatrixKernels& matrix, const AttentionHead& head) {
  const auto area = [](int64_t rows, int64_t columns) {
    return static_cast<double>(rows) * static_cast<double>(columns);
  };
  return area(head.depth, matrix.PackedColumns(head.keys)) +
         area(head.keys, matrix.PackedColumns(head.value_depth)) +
         area(std::min(kBlockQueries, head.queries), RoundUp(head.keys, kLanes));
}

// How many keys, from the first, can have any weight: whole vectors of them, or all. If the mask
// hides every key, it depends on its numbers what they weigh.
int64_t KeysInView(const AttentionHead& head, int64_t query) {
  if (head.mask.data == nullptr || head.mask.column_stride == 0) return head.keys;
  const float* mask = head.mask.data + query * head.mask.row_stride;
  const Vector lowest = Splat(std::numeric_limits<float>::lowest());
  const auto is_hidden = [=](int64_t i, auto lanes) STATOR_INLINE_LAMBDA {
    return hn::AllTrue(Floats(), hn::Le(lanes.Keep(lanes.Load(mask + i), lowest), lowest));
  };
  int64_t end = head.keys - head.keys % kLanes;
  if (end < head.keys && !is_hidden(end, Part{head.keys - end})) return head.keys;
  while (end > 0 && is_hidden(end - kLanes, Whole())) end -= kLanes;
  return end > 0 ? end : head.keys;
}

// Returns what the weights remain to be multiplied by: their results are fewer than they. The row
// has room for whole vectors, since reading one back that was stored in parts stalls.
float ScoresToWeights(const AttentionHead& head, int64_t query, int64_t keys, float* scores) {
  const float* mask = head.mask.data;
  if (mask != nullptr) mask += query * head.mask.row_stride;
  const bool dense_mask = mask != nullptr && head.mask.column_stride != 0;
  const Vector uniform_mask = Splat(mask != nullptr && !dense_mask ? *mask : 0);
  const Vector scale = Splat(head.scale);
  const Vector maximum = MaximumOver(keys, [=](int64_t i, auto lanes) STATOR_INLINE_LAMBDA {
    const Vector bias = dense_mask ? lanes.Load(mask + i) : uniform_mask;
    const Vector score =
        lanes.Keep(hn::MulAdd(Whole::Load(scores + i), scale, bias), Splat(-kInfinity));
    Whole::Store(score, scores + i);
    return score;
  });
  const float sum = ExponentiateRow(scores, scores, RoundUp(keys, kLanes), maximum);
  if (!head.zero_nan_rows || !std::isnan(sum)) return 1 / sum;
  std::fill_n(scores, keys, 0.0F);
  return 1;
}

void Attend(const MatrixKernels& matrix, const AttentionHead& head, float* scratch) {
  float* keys = scratch;
  const int64_t columns = matrix.PackedColumns(head.keys);
  float* values = keys + head.depth * columns;
  float* scores = values + head.keys * matrix.PackedColumns(head.value_depth);
  matrix.pack(head.key, head.depth, head.keys, keys);
  int64_t packed_values = 0;
  for (int64_t first = 0; first < head.queries; first += kBlockQueries) {
    const int64_t rows = std::min(kBlockQueries, head.queries - first);
    int64_t in_view[kBlockQueries];
    int64_t most = 0;
    for (int64_t r = 0; r < rows; ++r) {
      in_view[r] = r > 0 && head.mask.row_stride == 0 ? most : KeysInView(head, first + r);
      most = std::max(most, in_view[r]);
    }
    // Their layout depends on their number.
    if (std::exchange(packed_values, most) != most) {
      matrix.pack(head.value, most, head.value_depth, values);
    }
    const int64_t stride = RoundUp(most, kLanes);
    float factors[kBlockQueries] = {};
    if (most > 0) {
      matrix.gemm({.a = head.query.data + first * head.query.row_stride,
                   .a_stride = head.query.row_stride,
                   .b = keys,
                   .c = scores,
                   .c_stride = stride,
                   .m = rows,
                   .n = columns,
                   .k = head.depth},
                  0, std::min(columns, stride));
      for (int64_t r = 0; r < rows; ++r) {
        float* row = scores + r * stride;
        factors[r] = ScoresToWeights(head, first + r, in_view[r], row);
        std::fill(row + in_view[r], row + most, 0.0F);
      }
    }
    matrix.gemm({.a = scores,
                 .a_stride = stride,
                 .b = values,
                 .c = head.out + first * head.out_stride,
                 .c_stride = head.out_stride,
                 .m = rows,
                 .n = head.value_depth,
                 .k = most},
                0, head.value_depth);
    for (int64_t r = 0; r < rows; ++r) {
      ScaleRow(head.out + (first + r) * head.out_stride, head.value_depth, factors[r]);
    }
  }
}

void AddKernels(KernelSet& set) { set.attention = {.scratch_size = ScratchSize, .run = Attend}; }

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddAttentionKernels(KernelSet& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
