// Scalar arithmetic that is defined for every input. Requests choose the operands, so nothing here
// may trap or be undefined behaviour.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace stator::kernels {

template <std::integral T>
constexpr T CeilDiv(T a, std::type_identity_t<T> b) {
  return a / b + (a % b > 0 ? 1 : 0);
}

template <std::integral T>
constexpr T RoundUp(T a, std::type_identity_t<T> multiple) {
  return CeilDiv(a, multiple) * multiple;
}

// Integers are computed in this type, so that they wrap around.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
constexpr T Plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
constexpr T Minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <class T>
constexpr T Times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <class T>
constexpr bool IsNegative(T a) {
  if constexpr (std::is_unsigned_v<T>) return false;
  return a < T{0};
}

template <class T>
constexpr bool IsNotANumber(T a) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(a);
  return false;
}

// Rounds integers towards zero. An integer `b` must not be 0.
template <class T>
constexpr T Quotient(T a, T b) {
  if constexpr (std::signed_integral<T>) {
    if (b == -1) return Minus(T{0}, a);  // The lowest value divided by -1 traps.
  }
  return static_cast<T>(a / b);
}

// Has the sign of `a`. An integer `b` must not be 0.
template <class T>
constexpr T Remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return Minus(a, Times(Quotient(a, b), b));
  }
}

// Has the sign of `b`. An integer `b` must not be 0.
template <class T>
constexpr T Modulo(T a, T b) {
  const T rest = Remainder(a, b);
  return rest != 0 && IsNegative(rest) != IsNegative(b) ? Plus(rest, b) : rest;
}

template <class T>
constexpr T Power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    if (IsNegative(exponent) && Plus(base, T{1}) != 0 && base != 1) return 0;
    T result = 1;
    for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0; bits >>= 1) {
      if (bits & 1) result = Times(result, base);
      base = Times(base, base);
    }
    return result;
  }
}

// A NaN on either side wins.
template <class T>
constexpr T Larger(T a, T b) {
  return a < b || IsNotANumber(b) ? b : a;
}

template <class T>
constexpr T Smaller(T a, T b) {
  return b < a || IsNotANumber(b) ? b : a;
}

// The weight of a sample at `distance` in cubic convolution. `slope` is the curve's at 1.
constexpr double CubicWeight(double distance, double slope) {
  if (distance <= 1) return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
  return distance < 2 ? slope * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

// Floating point to integer saturates and turns NaN into 0; the rest is as in C++.
template <class To, class From>
constexpr To Convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (IsNotANumber(value)) return 0;
    if (value <= static_cast<From>(Limits::lowest())) return Limits::lowest();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

}  // namespace stator::kernels
