// Kernel tests run once for each instruction set that this CPU has. References are plain loops in
// double precision. Buffers have their exact size, so a sanitizer sees any access beyond one.
#pragma once

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "kernels/cpu/cpu_kernels.h"

namespace stator::kernels {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

class KernelTest : public ::testing::TestWithParam<const KernelSet*> {
 protected:
  static const KernelSet& set() { return *GetParam(); }

  std::vector<float> Random(int64_t count, float scale = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution(-scale, scale)(random_);
    return values;
  }

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

 private:
  std::mt19937 random_{20261225};
};

// NaN must meet NaN, and an infinity the same infinity.
inline ::testing::AssertionResult AllClose(const std::vector<float>& actual,
                                           const std::vector<double>& expected, double relative,
                                           double absolute) {
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "sizes differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto want = static_cast<float>(expected[i]);
    const bool close = std::isfinite(want) ? std::abs(actual[i] - expected[i]) <=
                                                 absolute + relative * std::abs(expected[i])
                       : std::isnan(want) ? std::isnan(actual[i])
                                          : actual[i] == want;
    if (!close) {
      return ::testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << expected[i];
    }
  }
  return ::testing::AssertionSuccess();
}

inline std::vector<double> ReferenceSoftmax(std::vector<double> row) {
  double maximum = -kInf;
  for (const double x : row) maximum = std::fmax(maximum, x);
  double sum = 0;
  for (double& x : row) sum += x = std::exp(x - maximum);
  for (double& x : row) x /= sum;
  return row;
}

inline std::vector<const KernelSet*> EverySet() {
  std::vector<const KernelSet*> sets;
  for (const KernelSet& set : AllCpuKernels()) sets.push_back(&set);
  return sets;
}

#define STATOR_ON_EVERY_SET(Suite)                                      \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, ::testing::ValuesIn(EverySet()), \
                           [](const auto& each) { return std::string(each.param->name); })

}  // namespace stator::kernels
