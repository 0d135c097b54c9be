// The parts of a support vector machine that are not matrix products. Each takes one row.
#pragma once

#include <cstdint>
#include <span>

namespace stator::kernels {

// From `row` [features] to each column of `points` [features, count], for float or double. It
// subtracts before it squares: the form with a product loses near points among large coordinates.
template <class T>
void SquaredDistances(const T* row, const T* points, int64_t features, int64_t count, T* distances);

// One classifier for each pair of classes, in the order (0, 1), (0, 2) ... (1, 2) and so on.
struct OneVsOne {
  std::span<const int64_t> class_starts;  // Each class's first support vector, then their count.
  const float* coefficients;              // [classes - 1, support vectors]
  const float* intercepts;                // [pairs]
};

// Writes each pair's margin, positive for its first class, and returns the class with most wins.
// `wins` is scratch for one number per class.
int64_t VoteOneVsOne(const OneVsOne& machine, const float* similarities, int64_t* wins,
                     float* margins);

// From the probability that each pair's first class wins to one probability for each class, by the
// second method of Wu, Lin and Weng (2004). `scratch` holds (classes + 2) * classes numbers.
void CouplePairs(const float* pairwise, int64_t classes, double* scratch, float* probabilities);

}  // namespace stator::kernels
