#include "runtime/op/packed_weights.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/common/arithmetic.h"
#include "kernels/common/half.h"

namespace stator {
namespace {

absl::StatusOr<PackedWeights> PackNarrowed(PrepareContext& context, int input,
                                           std::string_view layout, WeightFormat format,
                                           size_t count,
                                           absl::FunctionRef<std::span<const float>()> source) {
  return PackWeights(context, input, layout, format, count * sizeof(uint16_t), [&](std::byte* to) {
    auto* narrow = reinterpret_cast<uint16_t*>(to);
    for (const float x : source()) {
      *narrow++ = format == WeightFormat::kF16 ? kernels::NarrowToF16(x) : kernels::NarrowToBF16(x);
    }
  });
}

}  // namespace

WeightFormat SmallestExactFormat(const Tensor& weights) {
  // Fewer stay in the L1 cache anyway.
  constexpr int64_t kLeastToNarrow = 4096;
  if (weights.dtype() != DType::kF32 || weights.shape().elements() < kLeastToNarrow) {
    return WeightFormat::kF32;
  }
  const auto all_survive = [&](auto round_trip) {
    return std::ranges::all_of(weights.as<float>(),
                               [&](float x) { return std::isfinite(x) && round_trip(x) == x; });
  };
  if (all_survive([](float x) { return kernels::WidenBF16(kernels::NarrowToBF16(x)); })) {
    return WeightFormat::kBF16;
  }
  return all_survive([](float x) { return kernels::WidenF16(kernels::NarrowToF16(x)); })
             ? WeightFormat::kF16
             : WeightFormat::kF32;
}

absl::StatusOr<PackedWeights> PackWeights(PrepareContext& context, int input,
                                          std::string_view layout, WeightFormat format,
                                          size_t bytes, absl::FunctionRef<void(std::byte*)> fill) {
  STATOR_ASSIGN_OR_RETURN(const float* stored,
                          context.Pack(input, Cat(layout, " as ", static_cast<int>(format)),
                                       kernels::CeilDiv(bytes, sizeof(float)),
                                       [&](float* to) { fill(reinterpret_cast<std::byte*>(to)); }));
  return PackedWeights(stored, format);
}

absl::StatusOr<PackedWeights> PackFloats(PrepareContext& context, int input,
                                         std::string_view layout, WeightFormat format, size_t count,
                                         absl::FunctionRef<void(float*)> fill) {
  if (format == WeightFormat::kF32) {
    STATOR_ASSIGN_OR_RETURN(
        PackedWeights packed,
        PackWeights(context, input, layout, format, count * sizeof(float),
                    [&](std::byte* to) { fill(reinterpret_cast<float*>(to)); }));
    packed.is_finite = std::ranges::all_of(std::span(static_cast<const float*>(packed.data), count),
                                           [](float x) { return std::isfinite(x); });
    return packed;
  }
  std::vector<float> wide;
  return PackNarrowed(context, input, layout, format, count, [&]() -> std::span<const float> {
    wide.resize(count);
    fill(wide.data());
    return wide;
  });
}

absl::StatusOr<PackedWeights> PackNarrowTable(PrepareContext& context, int input) {
  const Tensor* table = context.constant(input);
  const WeightFormat format = table != nullptr ? SmallestExactFormat(*table) : WeightFormat::kF32;
  if (format == WeightFormat::kF32) return PackedWeights();
  return PackNarrowed(context, input, "table", format, table->shape().elements(),
                      [table] { return table->as<float>(); });
}

}  // namespace stator
