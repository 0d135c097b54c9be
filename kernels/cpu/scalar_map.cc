// Elementwise kernels as plain loops: integers, FP64, logic, and FP32 functions that are rare.
#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

#include "kernels/cpu/families.h"

namespace stator::kernels {
namespace {

// A boolean in memory. Any byte but 0 is true, so a client's odd byte is not undefined behaviour.
using Flag = uint8_t;

template <class Result, class T>
auto Stored(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<Flag>(value);
  } else {
    return static_cast<Result>(value);
  }
}

// `Function` holds no state, so its type alone says what to compute.
template <class T, class Function>
MapFn Unary(Function /*function*/) {
  return [](const MapArgs& args) {
    const auto* a = static_cast<const T*>(args.a);
    auto* out = static_cast<decltype(Stored<T>(Function()(*a)))*>(args.out);
    for (int64_t i = 0, end = args.count; i < end; ++i) out[i] = Stored<T>(Function()(a[i]));
    return true;
  };
}

template <class T, bool kDivides = false, class Function>
MapFn Binary(Function /*function*/) {
  return [](const MapArgs& args) {
    const auto* a = static_cast<const T*>(args.a);
    const auto* b = static_cast<const T*>(args.b);
    auto* out = static_cast<decltype(Stored<T>(Function()(*a, *b)))*>(args.out);
    for (int64_t i = 0, end = args.count; i < end; ++i) {
      if (kDivides && std::is_integral_v<T> && b[i] == 0) return false;
      out[i] = Stored<T>(Function()(a[i], b[i]));
    }
    return true;
  };
}

template <class T>
bool Clip(const MapArgs& args) {
  const auto* x = static_cast<const T*>(args.a);
  const auto* low = static_cast<const T*>(args.b);
  const auto* high = static_cast<const T*>(args.c);
  auto* out = static_cast<T*>(args.out);
  for (int64_t i = 0, end = args.count; i < end; ++i) {
    out[i] = std::min(std::max(x[i], low[i]), high[i]);
  }
  return true;
}

template <class T>
bool Where(const MapArgs& args) {
  const auto* condition = static_cast<const Flag*>(args.a);
  const auto* yes = static_cast<const T*>(args.b);
  const auto* no = static_cast<const T*>(args.c);
  auto* out = static_cast<T*>(args.out);
  for (int64_t i = 0, end = args.count; i < end; ++i) {
    const T if_true = yes[i];
    const T if_false = no[i];
    out[i] = condition[i] != 0 ? if_true : if_false;
  }
  return true;
}

template <class T>
bool IsInf(const MapArgs& args) {
  const auto* x = static_cast<const T*>(args.a);
  auto* out = static_cast<Flag*>(args.out);
  for (int64_t i = 0; i < args.count; ++i) {
    out[i] = std::isinf(x[i]) && (x[i] < 0 ? args.alpha : args.beta) != 0;
  }
  return true;
}

template <class T>
bool SortKey(const MapArgs& args) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const auto* x = static_cast<const T*>(args.a);
  auto* out = static_cast<uint64_t*>(args.out);
  for (int64_t i = 0, end = args.count; i < end; ++i) {
    if constexpr (std::is_floating_point_v<T>) {
      const auto bits = std::bit_cast<uint64_t>(x[i] == 0 ? 0.0 : static_cast<double>(x[i]));
      out[i] = std::isnan(x[i]) ? ~uint64_t{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
    } else {
      out[i] = std::is_signed_v<T> ? static_cast<uint64_t>(x[i]) ^ kSign : x[i];
    }
  }
  return true;
}

template <class Function>
MapFn WithCoefficients(Function /*function*/) {
  return [](const MapArgs& args) {
    const auto* x = static_cast<const double*>(args.a);
    auto* out = static_cast<double*>(args.out);
    for (int64_t i = 0; i < args.count; ++i) out[i] = Function()(x[i], args.alpha, args.beta);
    return true;
  };
}

// For FP32 all of these have a SIMD form.
MapFn FindDoubleActivation(MapOp op) {
  using enum MapOp;
  switch (op) {
    case kElu:
      return WithCoefficients(
          [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x) : x; });
    case kGelu:
      return Unary<double>([](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); });
    case kGeluTanh:
      return Unary<double>([](double x) {
        const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
        return x / 2 * (1 + std::tanh(inner));
      });
    case kHardSigmoid:
      return WithCoefficients(
          [](double x, double alpha, double beta) { return std::clamp(alpha * x + beta, 0., 1.); });
    case kHardSwish:
      return Unary<double>([](double x) { return x * std::clamp(x / 6 + 0.5, 0., 1.); });
    case kLeakyRelu:
      return WithCoefficients([](double x, double alpha, double) { return x < 0 ? alpha * x : x; });
    case kSilu:
      return Unary<double>([](double x) { return x / (1 + std::exp(-x)); });
    default:
      return nullptr;
  }
}

// Bits do not depend on the sign, so `T` is unsigned.
template <class T>
MapFn FindBitMap(MapOp op) {
  using enum MapOp;
  constexpr T kBits = std::numeric_limits<T>::digits;
  switch (op) {
    case kBitAnd:
      return Binary<T>(std::bit_and<T>());
    case kBitOr:
      return Binary<T>(std::bit_or<T>());
    case kBitXor:
      return Binary<T>(std::bit_xor<T>());
    case kShiftLeft:
      return Binary<T>([](T a, T b) { return b < kBits ? uint64_t{a} << b : 0; });
    case kShiftRight:
      return Binary<T>([](T a, T b) { return b < kBits ? uint64_t{a} >> b : 0; });
    default:
      return nullptr;
  }
}

template <class T>
MapFn FindFloatingPointMap(MapOp op) {
  using enum MapOp;
  switch (op) {
    case kAcos:
      return Unary<T>([](T x) { return std::acos(x); });
    case kAcosh:
      return Unary<T>([](T x) { return std::acosh(x); });
    case kAsin:
      return Unary<T>([](T x) { return std::asin(x); });
    case kAsinh:
      return Unary<T>([](T x) { return std::asinh(x); });
    case kAtan:
      return Unary<T>([](T x) { return std::atan(x); });
    case kAtanh:
      return Unary<T>([](T x) { return std::atanh(x); });
    case kCeil:
      return Unary<T>([](T x) { return std::ceil(x); });
    case kCos:
      return Unary<T>([](T x) { return std::cos(x); });
    case kCosh:
      return Unary<T>([](T x) { return std::cosh(x); });
    case kErf:
      return Unary<T>([](T x) { return std::erf(x); });
    case kExp:
      return Unary<T>([](T x) { return std::exp(x); });
    case kFloor:
      return Unary<T>([](T x) { return std::floor(x); });
    case kIsInf:
      return IsInf<T>;
    case kIsNaN:
      return Unary<T>([](T x) { return std::isnan(x); });
    case kLog:
      return Unary<T>([](T x) { return std::log(x); });
    case kReciprocal:
      return Unary<T>([](T x) { return 1 / x; });
    case kRound:
      return Unary<T>([](T x) { return std::nearbyint(x); });
    case kSigmoid:
      return Unary<T>([](T x) { return 1 / (1 + std::exp(-x)); });
    case kSin:
      return Unary<T>([](T x) { return std::sin(x); });
    case kSinh:
      return Unary<T>([](T x) { return std::sinh(x); });
    case kSoftplus:
      return Unary<T>([](T x) { return Larger(x, T{0}) + std::log1p(std::exp(-std::abs(x))); });
    case kSqrt:
      return Unary<T>([](T x) { return std::sqrt(x); });
    case kTan:
      return Unary<T>([](T x) { return std::tan(x); });
    case kTanh:
      return Unary<T>([](T x) { return std::tanh(x); });
    default:
      return std::is_same_v<T, double> ? FindDoubleActivation(op) : nullptr;
  }
}

template <class T>
MapFn FindNumericMap(MapOp op) {
  using enum MapOp;
  switch (op) {
    case kAbs:
      return Unary<T>([](T x) { return IsNegative(x) ? Minus(T{0}, x) : x; });
    case kNeg:
      return Unary<T>([](T x) { return Times(x, static_cast<T>(-1)); });
    case kRelu:
      return Unary<T>([](T x) { return Larger(x, T{0}); });
    case kSign:
      return Unary<T>([](T x) { return IsNegative(x) ? static_cast<T>(-1) : x > 0 ? T{1} : x; });
    case kSortKey:
      return SortKey<T>;
    case kPRelu:
      return Binary<T>([](T x, T slope) { return IsNegative(x) ? Times(x, slope) : x; });
    case kAdd:
      return Binary<T>([](T a, T b) { return Plus(a, b); });
    case kSub:
      return Binary<T>([](T a, T b) { return Minus(a, b); });
    case kMul:
      return Binary<T>([](T a, T b) { return Times(a, b); });
    case kDiv:
      return Binary<T, true>([](T a, T b) { return Quotient(a, b); });
    case kFmod:
      return Binary<T, true>([](T a, T b) { return Remainder(a, b); });
    case kMod:
      return Binary<T, true>([](T a, T b) { return Modulo(a, b); });
    case kPow:
      return Binary<T>([](T a, T b) { return Power(a, b); });
    case kMax:
      return Binary<T>([](T a, T b) { return Larger(a, b); });
    case kMin:
      return Binary<T>([](T a, T b) { return Smaller(a, b); });
    case kEqual:
      return Binary<T>(std::equal_to<T>());
    case kGreater:
      return Binary<T>(std::greater<T>());
    case kGreaterOrEqual:
      return Binary<T>(std::greater_equal<T>());
    case kLess:
      return Binary<T>(std::less<T>());
    case kLessOrEqual:
      return Binary<T>(std::less_equal<T>());
    case kClip:
      return Clip<T>;
    case kWhere:
      return Where<T>;
    default:
      if constexpr (std::is_floating_point_v<T>) {
        return FindFloatingPointMap<T>(op);
      } else {
        const bool is_shift = op == kShiftLeft || op == kShiftRight;
        return is_shift && std::is_signed_v<T> ? nullptr : FindBitMap<std::make_unsigned_t<T>>(op);
      }
  }
}

MapFn FindLogicMap(MapOp op) {
  using enum MapOp;
  switch (op) {
    case kNot:
      return Unary<Flag>([](Flag x) { return x == 0; });
    case kAnd:
      return Binary<Flag>([](Flag a, Flag b) { return a != 0 && b != 0; });
    case kOr:
      return Binary<Flag>([](Flag a, Flag b) { return a != 0 || b != 0; });
    case kXor:
      return Binary<Flag>([](Flag a, Flag b) { return (a != 0) != (b != 0); });
    case kEqual:
      return Binary<Flag>([](Flag a, Flag b) { return (a != 0) == (b != 0); });
    case kWhere:
      return Where<Flag>;
    default:
      return nullptr;
  }
}

}  // namespace

MapFn FindScalarMap(MapOp op, ElementType type) {
  if (type == ElementType::kBool) return FindLogicMap(op);
  return VisitNumeric(type, [op]<class T>(T) { return FindNumericMap<T>(op); });
}

}  // namespace stator::kernels
