#include <algorithm>

#include "kernels/common/half.h"
#include "tests/kernels/kernel_test.h"

namespace stator::kernels {
namespace {

class MatrixTest : public KernelTest {
 protected:
  // Rows of A and C have a gap after them, which must stay untouched.
  void CheckProduct(int64_t m, int64_t n, int64_t k, int64_t features,
                    WeightFormat format = WeightFormat::kF32) {
    SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", features " << features);
    const auto has = [&](int bit) { return (features >> bit & 1) != 0; };
    const int64_t gap = has(0) ? 3 : 0;
    const std::vector<float> a = Random(m * (k + gap));
    std::vector<float> b = Random(k * n);
    const auto narrow = format == WeightFormat::kF16 ? NarrowToF16 : NarrowToBF16;
    const auto widen = format == WeightFormat::kF16 ? WidenF16 : WidenBF16;
    if (format != WeightFormat::kF32) {
      for (float& weight : b) weight = widen(narrow(weight));
    }
    const std::vector<float> bias = Random(n);
    const std::vector<float> residual = Random(m * (n + gap));
    const MatrixView view = has(1) ? MatrixView{b.data(), 1, k} : MatrixView{b.data(), n, 1};
    std::vector<float> packed(k * set().matrix.PackedColumns(n), kNaN);
    set().matrix.pack(view, k, n, packed.data());
    std::vector<float> c(m * (n + gap), kNaN);
    Gemm gemm = {a.data(), k + gap, packed.data(), c.data(), n + gap, m, n, k};
    std::vector<uint16_t> halves;
    if (format != WeightFormat::kF32) {
      std::ranges::transform(packed, std::back_inserter(halves), narrow);
      gemm.b = {halves.data(), format};
    }
    if (has(2)) gemm.bias = bias.data();
    if (has(3)) gemm.residual = residual.data();
    if (has(4)) gemm.activation = {.low = -0.5F, .high = 1.5F};
    if (has(5)) gemm.activation.function = set().find_map(MapOp::kTanh, ElementType::kF32);
    const int64_t part = has(6) ? kGemmColumnGrain : n;
    for (int64_t first = 0; first < n; first += part) {
      set().matrix.gemm(gemm, first, std::min(n, first + part));
    }

    std::vector<double> expected(c.size(), kNaN);
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        double sum = (has(2) ? bias[j] : 0.0) + (has(3) ? residual[i * (n + gap) + j] : 0.0);
        for (int64_t p = 0; p < k; ++p) {
          sum += double{a[i * (k + gap) + p]} * b[p * view.row_stride + j * view.column_stride];
        }
        if (has(4)) sum = std::clamp(sum, -0.5, 1.5);
        expected[i * (n + gap) + j] = has(5) ? std::tanh(sum) : sum;
      }
    }
    ASSERT_TRUE(AllClose(c, expected, 1e-5, 5e-5));
  }
};
STATOR_ON_EVERY_SET(MatrixTest);

TEST_P(MatrixTest, EveryTailOfRowsAndColumns) {
  for (int64_t m = 1; m <= 14; ++m) {
    for (int64_t n = 1; n <= 70; ++n) CheckProduct(m, n, Between(0, 9), Between(0, 127));
  }
}

TEST_P(MatrixTest, AcrossCacheBlocks) {
  for (const int64_t m : {1, 2, 7, 145}) {
    for (const int64_t n : {1, 131, 270}) {
      for (const int64_t k : {385, 790}) CheckProduct(m, n, k, Between(0, 127));
    }
  }
}

TEST_P(MatrixTest, WideTilesForOneRowAndForMany) {
  for (int64_t n = 60; n <= 200; ++n) CheckProduct(1, n, 3, Between(0, 127));
  for (int64_t m = 19; m <= 31; ++m) CheckProduct(m, Between(60, 140), 3, Between(0, 127));
}

TEST_P(MatrixTest, OneRowWithAnyShareOfZeros) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t k = Between(1, trial % 2 == 0 ? 20 : 800);
    const int64_t n = trial % 4 == 1 ? 1400 : Between(30, 300);
    std::vector<float> a = Random(k);
    for (float& x : a) x *= Between(0, 9) < trial % 11 ? 0.0F : 1.0F;
    if (trial % 7 == 6) a[Between(0, k - 1)] = kNaN;
    const std::vector<float> b = Random(k * n);
    const std::vector<float> bias = Random(n);
    const std::vector<float> residual = Random(n);
    std::vector<float> packed(k * set().matrix.PackedColumns(n));
    set().matrix.pack({b.data(), n, 1}, k, n, packed.data());
    const PackedWeights weights = {packed.data(), WeightFormat::kF32, /*all_finite=*/true};
    std::vector<float> c(n, kNaN);
    const Gemm gemm = {a.data(), k, weights,     c.data(),        n,          1,
                       n,        k, bias.data(), residual.data(), {.low = -1}};
    const int64_t part = trial % 3 == 0 ? kGemmColumnGrain : n;
    for (int64_t first = 0; first < n; first += part) {
      set().matrix.gemm(gemm, first, std::min(n, first + part));
    }
    std::vector<double> expected(n);
    for (int64_t j = 0; j < n; ++j) {
      double sum = double{bias[j]} + residual[j];
      for (int64_t p = 0; p < k; ++p) sum += double{a[p]} * b[p * n + j];
      expected[j] = std::max(sum, -1.0);
    }
    ASSERT_TRUE(AllClose(c, expected, 1e-5, 5e-5)) << "trial " << trial;
  }
}

TEST_P(MatrixTest, OneColumnOfEveryShortDepth) {
  for (int64_t k = 0; k <= 140; ++k) CheckProduct(Between(1, 3), 1, k, Between(0, 127));
}

TEST_P(MatrixTest, WeightsInSixteenBits) {
  for (const WeightFormat format : {WeightFormat::kF16, WeightFormat::kBF16}) {
    for (const int64_t m : {1, 2, 3, 4, 5, 6, 13, 21}) {
      for (int64_t n = 2; n < 170; n += Between(1, 30)) {
        CheckProduct(m, n, Between(1, 5), Between(0, 127), format);
      }
    }
    for (const int64_t m : {1, 20}) CheckProduct(m, 67, 390, Between(0, 127), format);
  }
}

TEST_P(MatrixTest, EveryFiniteHalfIsWidenedExactly) {
  std::vector<uint16_t> halves;
  std::vector<double> expected;
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double size =
        std::ldexp((bits & 1023) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    halves.push_back(static_cast<uint16_t>(bits | (bits & 1) << 15));
    expected.push_back(bits % 2 == 0 ? size : -size);
  }
  // One row of a table, and then the same as a matrix of one row.
  const PackedWeights row = {halves.data(), WeightFormat::kF16};
  const int64_t n = std::ssize(halves);
  const int64_t id = 0;
  std::vector<float> wide(n - 1);
  set().pool_bag({BagOp::kSum, row, n - 1, &id, nullptr, 1, wide.data()});
  EXPECT_TRUE(AllClose(wide, {expected.begin(), expected.end() - 1}, 0, 0));
  const float one = 1;
  wide.assign(n, kNaN);
  set().matrix.gemm({&one, 1, row, wide.data(), n, 1, n, 1}, 0, n);
  EXPECT_TRUE(AllClose(wide, expected, 0, 0));
}

TEST_P(MatrixTest, NaNAndInfinityReachOnlyTheirOwnRows) {
  for (const int64_t n : {1, 5, 40}) {
    const std::vector<float> a = {kNaN, 1, kInf, 1, -kInf, 1, 2, 1};
    const std::vector<float> b(2 * n, 1);
    std::vector<float> packed(2 * set().matrix.PackedColumns(n));
    set().matrix.pack({b.data(), n, 1}, 2, n, packed.data());
    std::vector<float> c(4 * n);
    Gemm gemm = {a.data(), 2, packed.data(), c.data(), n, 4, n, 2};
    gemm.activation.low = 0;
    set().matrix.gemm(gemm, 0, n);
    std::vector<double> expected;
    for (const double row : {kNaN, kInf, 0.0F, 3.0F}) expected.insert(expected.end(), n, row);
    EXPECT_TRUE(AllClose(c, expected, 0, 0));
  }
}

std::vector<double> ReferenceAttention(const AttentionHead& head) {
  const auto at = [](MatrixView view, int64_t row, int64_t column) -> double {
    return view.data[row * view.row_stride + column * view.column_stride];
  };
  std::vector<double> out(head.queries * head.value_depth);
  for (int64_t q = 0; q < head.queries; ++q) {
    std::vector<double> scores(head.keys);
    for (int64_t k = 0; k < head.keys; ++k) {
      for (int64_t d = 0; d < head.depth; ++d)
        scores[k] += at(head.query, q, d) * at(head.key, d, k);
      scores[k] = scores[k] * head.scale + (head.mask.data != nullptr ? at(head.mask, q, k) : 0);
    }
    const std::vector<double> weights = ReferenceSoftmax(scores);
    for (int64_t k = 0; k < head.keys; ++k) {
      const double weight = head.zero_nan_rows && std::isnan(weights[k]) ? 0 : weights[k];
      for (int64_t d = 0; d < head.value_depth; ++d) {
        out[q * head.value_depth + d] += weight * at(head.value, k, d);
      }
    }
  }
  return out;
}

std::vector<float> Attend(const KernelSet& set, AttentionHead head) {
  std::vector<float> out(head.queries * head.value_depth, kNaN);
  head.out = out.data();
  head.out_stride = head.value_depth;
  std::vector<float> scratch(static_cast<size_t>(set.attention.scratch_size(set.matrix, head)),
                             kNaN);
  set.attention.run(set.matrix, head, scratch.data());
  return out;
}

TEST_P(MatrixTest, AttentionWithEveryKindOfMask) {
  for (int trial = 0; trial < 200; ++trial) {
    AttentionHead head = {.queries = Between(1, 55),
                          .keys = Between(0, 37),
                          .depth = Between(1, 19),
                          .value_depth = Between(1, 19),
                          .scale = 0.7F,
                          .zero_nan_rows = trial % 2 == 0};
    const std::vector<float> query = Random(head.queries * head.depth, 2);
    const std::vector<float> key = Random(head.keys * head.depth, 2);
    const std::vector<float> value = Random(head.keys * head.value_depth);
    std::vector<float> mask = Random(head.queries * std::max<int64_t>(head.keys, 1));
    for (float& entry : mask) entry = entry < 0 ? -kInf : entry;
    std::fill_n(mask.begin(), head.keys, -kInf);  // The first query sees nothing.
    head.query = {query.data(), head.depth, 1};
    head.key = {key.data(), 1, head.depth};
    head.value = {value.data(), head.value_depth, 1};
    if (trial % 5 != 0) head.mask = {mask.data(), head.keys * Between(0, 1), Between(0, 1)};
    ASSERT_TRUE(AllClose(Attend(set(), head), ReferenceAttention(head), 1e-5, 1e-5)) << trial;
  }
}

TEST_P(MatrixTest, AttentionWithMasksThatHideTheLastKeys) {
  for (int trial = 0; trial < 40; ++trial) {
    AttentionHead head = {.queries = Between(1, 110),
                          .keys = trial % 8 == 0 ? Between(400, 450) : Between(1, 110),
                          .depth = Between(1, 9),
                          .value_depth = Between(1, 19),
                          .zero_nan_rows = true};
    const std::vector<float> query = Random(head.queries * head.depth, 2);
    const std::vector<float> key = Random(head.keys * head.depth, 2);
    const std::vector<float> value = Random(head.keys * head.value_depth);
    std::vector<float> mask = Random(head.queries * head.keys);
    const float hidden = trial % 2 == 0 ? -kInf : std::numeric_limits<float>::lowest();
    for (int64_t q = 0; q < head.queries; ++q) {
      const int64_t seen = trial % 3 == 0 ? Between(0, head.keys) : q * (trial % 4 + 1) + 1;
      for (int64_t k = seen; k < head.keys; ++k) mask[q * head.keys + k] = hidden;
    }
    head.query = {query.data(), head.depth, 1};
    head.key = {key.data(), 1, head.depth};
    head.value = {value.data(), head.value_depth, 1};
    head.mask = {mask.data(), trial % 5 == 1 ? 0 : head.keys, 1};
    ASSERT_TRUE(AllClose(Attend(set(), head), ReferenceAttention(head), 1e-5, 1e-5)) << trial;
  }
}

}  // namespace
}  // namespace stator::kernels
