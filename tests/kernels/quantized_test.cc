#include <algorithm>
#include <array>
#include <bit>

#include "kernels/quantized/quantized_kernels.h"
#include "tests/kernels/kernel_test.h"

namespace stator::kernels {
namespace {

class QuantizedTest : public ::testing::TestWithParam<const QuantizedKernels*> {
 protected:
  static const QuantizedKernels& set() { return *GetParam(); }

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  template <class T>
  std::vector<T> Draw(int64_t count, int low, int high, float unit = 1) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(static_cast<float>(Between(low, high)) * unit);
    return values;
  }

  // In two calls where there are enough columns.
  template <class Multiply>
  static void OverColumns(int64_t n, Multiply multiply) {
    multiply(0, std::min(n, kGemmColumnGrain));
    if (n > kGemmColumnGrain) multiply(kGemmColumnGrain, n);
  }

  // Fills in the packed operand, and runs.
  static void Multiply(IntegerProduct product, ByteMatrix b) {
    const IntegerKernels& integers = set().integers;
    std::vector<std::byte> packed(integers.packed_size(product.k, product.n));
    integers.pack(b, product.k, product.n, packed.data());
    std::vector<std::byte> scratch(product.m * integers.scratch_for_row(product.k));
    product.b = {packed.data(), WeightFormat::kBytes};
    product.b_is_signed = b.is_signed;
    OverColumns(product.n, [&](int64_t first, int64_t end) {
      integers.multiply(product, first, end, scratch.data());
    });
  }

  void CheckBlocks(BlockFormat format, int64_t m, bool has_zeros);

 private:
  std::mt19937 random_{8};
};

INSTANTIATE_TEST_SUITE_P(Cpu, QuantizedTest, ::testing::ValuesIn([] {
                           std::vector<const QuantizedKernels*> sets;
                           for (const auto& each : AllQuantizedKernels()) sets.push_back(&each);
                           return sets;
                         }()),
                         [](const auto& each) { return each.param->name; });

int32_t ValueOfByte(uint8_t byte, bool is_signed) {
  return is_signed ? int32_t{static_cast<int8_t>(byte)} : int32_t{byte};
}

std::vector<int32_t> AsIntegers(const std::vector<float>& c) {
  std::vector<int32_t> sums(c.size());
  std::ranges::transform(c, sums.begin(), [](float bits) { return std::bit_cast<int32_t>(bits); });
  return sums;
}

TEST_P(QuantizedTest, IntegerSumsAreExactOverEveryTail) {
  for (int64_t k = 0; k <= 200; k += k < 70 ? 1 : 29) {
    const int64_t m = k == 5 ? kMaxQuantizedRows : 1 + k * 7 % (k % 2 == 0 ? 27 : 52);
    const int64_t n = k % 9 == 0 ? Between(129, 170) : Between(1, 66);
    const bool a_is_signed = (k & 1) != 0;
    const bool b_is_signed = Between(0, 1) == 1;
    const bool is_transposed = Between(0, 1) == 1;
    const auto a = Draw<uint8_t>(m * k, 0, 255);
    const auto b = Draw<uint8_t>(k * n, 0, 255);
    const ByteMatrix view = {b.data(), b_is_signed, is_transposed ? 1 : n, is_transposed ? k : 1};
    const int32_t a_zero = ValueOfByte(Draw<uint8_t>(1, 0, 255)[0], a_is_signed);
    const auto b_zeros = Draw<int32_t>(k % 3 == 0 ? n : 1, -128, 255);
    std::vector<int32_t> expected(m * n);
    for (int64_t i = 0; i < m * n * k; ++i) {
      const int64_t column = i / k % n;
      const uint8_t weight = b[i % k * view.row_stride + column * view.column_stride];
      expected[i / k] += (ValueOfByte(a[i / k / n * k + i % k], a_is_signed) - a_zero) *
                         (ValueOfByte(weight, b_is_signed) - b_zeros[column % b_zeros.size()]);
    }
    std::vector<float> c(m * n, 7);
    Multiply({.a = a.data(),
              .a_is_signed = a_is_signed,
              .a_zero = a_zero,
              .b_zero = {b_zeros.data(), b_zeros.size() > 1},
              .m = m,
              .n = n,
              .k = k,
              .result = {c.data()}},
             view);
    ASSERT_EQ(AsIntegers(c), expected) << "depth " << k;
  }
}

// Any two of these products overflow 16 bits, and the last sum overflows 32.
TEST_P(QuantizedTest, TheLargestProductsNeverSaturate) {
  for (const int64_t k : {2, 4096, 70'000}) {
    for (const int32_t weight : {-128, 127}) {
      const int64_t m = weight < 0 ? 7 : 1;
      const std::vector<uint8_t> a(m * k, 255);
      const std::vector<uint8_t> b(k, static_cast<uint8_t>(weight));
      std::vector<float> c(m);
      Multiply({.a = a.data(), .m = m, .n = 1, .k = k, .result = {c.data()}}, {b.data(), true, 1});
      EXPECT_EQ(std::bit_cast<int32_t>(c.back()), static_cast<int32_t>(k * 255 * weight));
    }
  }
}

// Small weights may be added up in 16 bits, but not the runs of large ones among them.
TEST_P(QuantizedTest, SmallWeightsWithOutliersAreExact) {
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t m = Between(1, 55);
    const int64_t k = trial % 2 == 0 ? 8 * Between(1, 30) : Between(1, 240);
    const int64_t n = trial % 7 == 0 ? Between(129, 170) : Between(1, 50);
    const bool b_is_signed = trial % 3 != 0;
    // The largest factors bring any four weights of 32 to the brink.
    const auto a = Draw<uint8_t>(m * k, trial % 4 < 2 ? 255 : 0, 255);
    auto weights = Draw<int32_t>(k * n, trial % 5 == 0 ? 32 : -32, trial % 5 == 1 ? -32 : 32);
    for (int64_t run = Between(0, k * n / 300); run > 0; --run) {
      const auto large = static_cast<int32_t>(std::array{-128, -33, 33, 127}[Between(0, 3)]);
      const int64_t first = Between(0, k * n - 1);
      std::fill_n(&weights[first], std::min(Between(1, 8), k * n - first), large);
    }
    std::vector<uint8_t> b(k * n);
    std::ranges::transform(weights, b.begin(), [&](int32_t weight) {
      return static_cast<uint8_t>(weight + (b_is_signed ? 0 : 128));
    });
    std::vector<int32_t> expected(m * n);
    for (int64_t i = 0; i < m * n * k; ++i) {
      expected[i / k] += (a[i / k / n * k + i % k] - 9) * ValueOfByte(b[i % (n * k)], b_is_signed);
    }
    std::vector<float> c(m * n);
    Multiply({.a = a.data(), .a_zero = 9, .m = m, .n = n, .k = k, .result = {c.data()}},
             {b.data(), b_is_signed, 1, k, trial % 11 == 0});
    ASSERT_EQ(AsIntegers(c), expected) << m << " x " << k << " x " << n;
  }
}

TEST_P(QuantizedTest, IntegerEpilogue) {
  constexpr int64_t kM = 7;
  constexpr int64_t kK = 9;
  for (const int64_t n : {1, 37, 150}) {
    const auto a = Draw<uint8_t>(kM * kK, 0, 20);
    const auto b = Draw<uint8_t>(kK * n, 0, 20);
    const auto scales = Draw<float>(n == 37 ? 1 : n, -99, 99, 1e-4F);
    const auto bias = Draw<float>(n, -99, 99, 0.01F);
    const auto residual = Draw<float>(kM * n, -99, 99, 0.01F);
    std::vector<double> expected(kM * n);
    for (int64_t i = 0; i < kM * n; ++i) {
      double sum = 0;
      for (int64_t j = 0; j < kK; ++j) sum += (a[i / n * kK + j] - 3) * b[j * n + i % n];
      sum = sum * scales[i % scales.size()] + bias[i % n] + residual[i];
      expected[i] = -std::clamp(sum, -4.0, 5.0);
    }
    std::vector<float> c(kM * n);
    const Activation activation = {-4, 5,
                                   BestCpuKernels().find_map(MapOp::kNeg, ElementType::kF32)};
    Multiply({.a = a.data(),
              .a_zero = 3,
              .scale = {scales.data(), scales.size() > 1},
              .m = kM,
              .n = n,
              .k = kK,
              .result = {c.data(), bias.data(), residual.data(), activation}},
             {b.data(), false, n});
    EXPECT_TRUE(AllClose(c, expected, 1e-6, 1e-6)) << n << " columns";
  }
}

void QuantizedTest::CheckBlocks(BlockFormat format, int64_t m, bool has_zeros) {
  const int64_t k = format.k;
  const int64_t n = format.n;
  const int64_t column_bytes = format.blocks() * format.block_size * format.bits / 8;
  const bool high_first = format.codebook != nullptr;
  const auto codes = Draw<uint8_t>(n * column_bytes, 0, 255);
  const auto scales = Draw<float>(n * format.blocks(), -99, 99, format.bits == 4 ? 1e-3F : 1e-4F);
  const auto zero_codes = Draw<uint8_t>(n * format.zero_bytes(), 0, 255);
  const auto real_zeros = Draw<float>(n * format.blocks(), 0, 150, 0.1F);
  const auto a = Draw<float>(m * k, -99, 99, 0.01F);
  const auto bias = Draw<float>(n, -99, 99, 0.01F);
  const auto code_at = [&](const uint8_t* bytes, int64_t i, bool swapped) {
    return format.bits == 8 ? bytes[i] : bytes[i / 2] >> ((i % 2 == 1) != swapped ? 4 : 0) & 15;
  };
  std::vector<double> expected(m * n);
  for (int64_t i = 0; i < n * k; ++i) {
    const int64_t column = i / k;
    const int64_t block = i % k / format.block_size;
    const int code = code_at(&codes[column * column_bytes], i % k, high_first);
    double zero = 1 << (format.bits - 1);
    if (has_zeros) zero = code_at(&zero_codes[column * format.zero_bytes()], block, false);
    if (format.has_real_zeros) zero = real_zeros[column * format.blocks() + block];
    const double weight = (format.codebook != nullptr ? format.codebook[code] : code - zero) *
                          scales[column * format.blocks() + block];
    for (int64_t row = 0; row < m; ++row) expected[row * n + column] += a[row * k + i % k] * weight;
  }
  for (int64_t i = 0; i < m * n; ++i) expected[i] += bias[i % n];

  BlockSource source = {codes.data(), high_first, scales.data()};
  if (has_zeros) source.zeros = zero_codes.data();
  if (format.has_real_zeros) source.zeros = real_zeros.data();
  std::vector<std::byte> packed(set().blocks.packed_size(format));
  set().blocks.pack(format, source, packed.data());
  std::vector<float> c(m * n, kNaN);
  OverColumns(n, [&](int64_t first, int64_t end) {
    set().blocks.multiply(
        {a.data(), {packed.data(), WeightFormat::kBlocks}, format, m, {c.data(), bias.data()}},
        first, end);
  });
  EXPECT_TRUE(AllClose(c, expected, 1e-5, 1e-5))
      << m << " x " << k << " x " << n << ", " << format.bits << " bits in " << format.block_size;
}

TEST_P(QuantizedTest, BlocksOfEveryFormat) {
  const auto codebook = Draw<float>(16, -99, 99, 0.01F);
  for (int trial = 0; trial < 90; ++trial) {
    const int kind = trial % 5;
    const BlockFormat format = {.k = Between(0, 1) == 0 ? 8 * Between(1, 40) : Between(1, 300),
                                .n = trial % 11 == 0 ? Between(129, 140) : Between(1, 40),
                                .bits = kind < 2 || trial % 2 == 0 ? 4 : 8,
                                .block_size = 8 << Between(0, 5),
                                .has_real_zeros = kind == 2,
                                .codebook = kind == 0 ? codebook.data() : nullptr};
    CheckBlocks(format, 1 + trial % 9, kind == 1 || kind == 3);
  }
  CheckBlocks({.k = 40, .n = 3, .block_size = 16}, kMaxQuantizedRows, true);
}

TEST_P(QuantizedTest, DynamicQuantizationFollowsTheFormula) {
  for (int count = 0; count <= 70; ++count) {
    // Where the range is 255, halves are ties.
    auto values = Draw<float>(count, count % 3 == 0 ? 0 : -200, count % 3 == 1 ? 0 : 310, 0.5F);
    if (count % 6 == 2) values.insert(values.end(), {-100, 155});
    float low = 0;
    float high = 0;
    for (const float x : values) std::tie(low, high) = std::minmax({low, high, x});
    const float scale = low == high ? 1 : (high - low) / 255;
    const float zero = std::rint(-low / scale);
    std::vector<uint8_t> expected(values.size());
    std::ranges::transform(values, expected.begin(), [&](float x) {
      return static_cast<uint8_t>(std::clamp(std::rint(x / scale) + zero, 0.0F, 255.0F));
    });
    std::vector<uint8_t> bytes(values.size());
    const ByteScale chosen = set().quantize(values.data(), std::ssize(values), bytes.data());
    EXPECT_EQ(chosen.scale, scale);
    EXPECT_EQ(chosen.zero, zero);
    EXPECT_EQ(bytes, expected);
  }
}

TEST_P(QuantizedTest, BytesAreRecoveredFromTheirRealValues) {
  for (const ByteScale grid : {ByteScale{0.0137F, 0}, {3e-30F, 77}, {7e30F, 255}}) {
    const auto expected = Draw<uint8_t>(Between(600, 700), 0, 255);
    std::vector<float> values(expected.size());
    std::ranges::transform(expected, values.begin(), [&](int byte) {
      return static_cast<float>(byte - grid.zero) * grid.scale;
    });
    std::vector<uint8_t> bytes(values.size());
    set().recover_bytes(values.data(), std::ssize(values), grid, bytes.data());
    EXPECT_EQ(bytes, expected);
  }
}

TEST_P(QuantizedTest, NanAndInfinityShowInTheScale) {
  for (int place = 0; place < 35; ++place) {
    for (const float odd : {kNaN, kInf, -kInf}) {
      std::vector<float> values(35, 1);
      std::vector<uint8_t> bytes(values.size());
      values[place] = odd;
      const float scale = set().quantize(values.data(), 35, bytes.data()).scale;
      EXPECT_TRUE(AllClose({scale}, {std::abs(odd)}, 0, 0));
    }
  }
}

}  // namespace
}  // namespace stator::kernels
