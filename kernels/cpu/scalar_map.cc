// Elementwise kernels as plain loops: integers, FP64, logic, and FP32 functions that are rare.
#include <cmath>
#include <functional>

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
MapFn FindFloatingPointMap(MapOp op) {
  using enum MapOp;
  switch (op) {
    case kCeil:
      return Unary<T>([](T x) { return std::ceil(x); });
    case kCos:
      return Unary<T>([](T x) { return std::cos(x); });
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
    case kSoftplus:
      return Unary<T>([](T x) { return Larger(x, T{0}) + std::log1p(std::exp(-std::abs(x))); });
    case kSqrt:
      return Unary<T>([](T x) { return std::sqrt(x); });
    case kTanh:
      return Unary<T>([](T x) { return std::tanh(x); });
    default:
      return nullptr;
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
      if constexpr (std::is_floating_point_v<T>) return FindFloatingPointMap<T>(op);
      return nullptr;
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
