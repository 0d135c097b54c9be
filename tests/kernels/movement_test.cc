#include <numeric>

#include "tests/kernels/kernel_test.h"

namespace stator::kernels {
namespace {

class MovementTest : public KernelTest {
 protected:
  template <class T>
  void CheckStridedCopy() {
    constexpr int64_t kOrigin = 1000;  // Leaves room for negative strides.
    std::vector<T> input(2 * kOrigin);
    std::iota(input.begin(), input.end(), T{0});
    StridedLayout layout;
    std::vector<int64_t> sources = {kOrigin};
    for (int64_t axis = Between(0, 4); axis > 0; --axis) {
      const int64_t size = Between(1, axis == 1 ? 37 : 4);
      const int64_t stride = Between(-2, 6);
      layout.Append(size, stride);
      std::vector<int64_t> longer;
      for (const int64_t source : sources) {
        for (int64_t i = 0; i < size; ++i) longer.push_back(source + i * stride);
      }
      sources = longer;
    }
    const int64_t first = Between(0, std::ssize(sources) - 1);
    std::vector<T> output(Between(0, std::ssize(sources) - first));
    set().find_strided_copy(sizeof(T))(layout, &input[kOrigin], output.data(), first,
                                       std::ssize(output));
    for (size_t i = 0; i < output.size(); ++i) ASSERT_EQ(output[i], input[sources[first + i]]);
  }
};
STATOR_ON_EVERY_SET(MovementTest);

TEST_P(MovementTest, AnyRangeOfAnyLayout) {
  for (int trial = 0; trial < 300; ++trial) {
    CheckStridedCopy<uint8_t>();
    CheckStridedCopy<uint16_t>();
    CheckStridedCopy<float>();
    CheckStridedCopy<int64_t>();
  }
}

TEST_P(MovementTest, TransposesOfEveryTail) {
  for (int64_t rows = 1; rows <= 35; ++rows) {
    for (int64_t columns = 1; columns <= 9; ++columns) {
      const std::vector<float> input = Random(rows * columns);
      StridedLayout layout;
      layout.Append(rows, 1);
      layout.Append(columns, rows);
      std::vector<float> output(input.size());
      set().find_strided_copy(sizeof(float))(layout, input.data(), output.data(), 0,
                                             rows * columns);
      for (int64_t i = 0; i < rows * columns; ++i) {
        ASSERT_EQ(output[i], input[i % columns * rows + i / columns]);
      }
    }
  }
}

TEST_P(MovementTest, GatherWrapsNegativeIndices) {
  for (int64_t width = 1; width <= 19; ++width) {
    const std::vector<float> table = Random(width * 2 * 5);
    const std::vector<int32_t> indices = {4, -5, -1, 2};
    std::vector<double> expected;
    for (const int row : {4, 0, 4, 2, 9, 5, 9, 7}) {
      expected.insert(expected.end(), table.begin() + row * width,
                      table.begin() + (row + 1) * width);
    }
    std::vector<float> output(expected.size());
    int64_t bad_index = 0;
    ASSERT_TRUE(set().find_gather(ElementType::kI32)(
        {{2, 5, width * 4}, table.data(), indices.data(), 4, output.data()}, bad_index));
    EXPECT_TRUE(AllClose(output, expected, 0, 0));
  }
}

TEST_P(MovementTest, GatherReportsAnIndexOutsideTheTable) {
  const std::vector<float> table = Random(5);
  for (const int64_t index : {int64_t{5}, int64_t{-6}, int64_t{1} << 32, INT64_MAX, INT64_MIN}) {
    float output = 0;
    int64_t bad_index = 0;
    EXPECT_FALSE(set().find_gather(ElementType::kI64)({{1, 5, 4}, table.data(), &index, 1, &output},
                                                      bad_index));
    EXPECT_EQ(bad_index, index);
  }
}

}  // namespace
}  // namespace stator::kernels
