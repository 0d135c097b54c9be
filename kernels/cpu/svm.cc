#include "kernels/cpu/svm.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stator::kernels {

template <class T>
void SquaredDistances(const T* row, const T* points, int64_t features, int64_t count,
                      T* distances) {
  std::fill_n(distances, count, T{0});
  for (int64_t feature = 0; feature < features; ++feature, points += count) {
    const T coordinate = row[feature];
    for (int64_t i = 0; i < count; ++i) {
      distances[i] += (coordinate - points[i]) * (coordinate - points[i]);
    }
  }
}

template void SquaredDistances(const float*, const float*, int64_t, int64_t, float*);
template void SquaredDistances(const double*, const double*, int64_t, int64_t, double*);

int64_t VoteOneVsOne(const OneVsOne& machine, const float* similarities, int64_t* wins,
                     float* margins) {
  const std::span<const int64_t> starts = machine.class_starts;
  const int64_t classes = std::ssize(starts) - 1;
  // A class's vectors have one row of coefficients for each of the other classes.
  const auto support = [&](int64_t own, int64_t other) {
    const float* row = machine.coefficients + (other > own ? other - 1 : other) * starts.back();
    return std::transform_reduce(row + starts[own], row + starts[own + 1],
                                 similarities + starts[own], 0.0, std::plus<>(),
                                 std::multiplies<double>());
  };
  std::fill_n(wins, classes, 0);
  for (int64_t a = 0, pair = 0; a < classes; ++a) {
    for (int64_t b = a + 1; b < classes; ++b, ++pair) {
      const double margin = support(a, b) + support(b, a) + machine.intercepts[pair];
      margins[pair] = static_cast<float>(margin);
      ++wins[margin > 0 ? a : b];
    }
  }
  return std::max_element(wins, wins + classes) - wins;
}

// Minimises p'Qp over probabilities p, one coordinate at a time. The limits are LIBSVM's: it stops
// well short of the minimum, so other limits would give other answers than the trained model's.
void CouplePairs(const float* pairwise, int64_t classes, double* scratch, float* probabilities) {
  constexpr double kLeastProbability = 1e-7;
  const int64_t max_sweeps = std::max<int64_t>(100, classes);
  const double tolerance = 0.005 / static_cast<double>(classes);

  const std::span<double> p(scratch, classes);
  const std::span<double> gradient(scratch + classes, classes);  // Qp
  const auto q = [&](int64_t a) { return std::span(scratch + (a + 2) * classes, classes); };
  const auto dot_p = [&](std::span<const double> vector) {
    return std::inner_product(p.begin(), p.end(), vector.begin(), 0.0);
  };
  std::fill_n(q(0).data(), classes * classes, 0.0);
  for (int64_t a = 0; a < classes; ++a) {
    for (int64_t b = a + 1; b < classes; ++b) {
      const double a_wins =
          std::clamp<double>(*pairwise++, kLeastProbability, 1 - kLeastProbability);
      q(a)[a] += (1 - a_wins) * (1 - a_wins);
      q(b)[b] += a_wins * a_wins;
      q(a)[b] = q(b)[a] = -a_wins * (1 - a_wins);
    }
  }

  std::ranges::fill(p, 1 / static_cast<double>(classes));
  for (int64_t sweep = 0; sweep < max_sweeps; ++sweep) {
    for (int64_t a = 0; a < classes; ++a) gradient[a] = dot_p(q(a));
    const double objective = dot_p(gradient);
    const auto is_settled = [&](double slope) { return std::abs(slope - objective) < tolerance; };
    if (std::ranges::all_of(gradient, is_settled)) break;
    for (int64_t a = 0; a < classes; ++a) {
      const double step = (dot_p(gradient) - gradient[a]) / q(a)[a];
      p[a] += step;
      for (int64_t b = 0; b < classes; ++b) {
        p[b] /= 1 + step;
        gradient[b] = (gradient[b] + step * q(a)[b]) / (1 + step);
      }
    }
  }
  std::ranges::transform(p, probabilities, [](double value) { return static_cast<float>(value); });
}

}  // namespace stator::kernels
