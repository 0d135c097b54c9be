// FP32 elementwise kernels.

#include "kernels/cpu/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/map.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

struct Attributes {
  float alpha;
  float beta;
};

template <MapOp kOp>
HWY_INLINE Vector ApplyUnary(Vector x, Attributes with) {
  using enum MapOp;
  if constexpr (kOp == kAbs) return hn::Abs(x);
  if constexpr (kOp == kCos) return Sine</*kCosine=*/true>(x);
  if constexpr (kOp == kErf) return Erf(x);
  if constexpr (kOp == kExp) return Exp(x);
  if constexpr (kOp == kGelu) return Gelu(x);
  if constexpr (kOp == kGeluTanh) return GeluTanh(x);
  if constexpr (kOp == kNeg) return hn::Neg(x);
  if constexpr (kOp == kReciprocal) return hn::Div(Splat(1), x);
  if constexpr (kOp == kRelu) return AtLeast(x, Splat(0));
  if constexpr (kOp == kRound) return hn::Round(x);
  if constexpr (kOp == kSigmoid) return Sigmoid(x);
  if constexpr (kOp == kSilu) return hn::Mul(x, Sigmoid(x));
  if constexpr (kOp == kSin) return Sine</*kCosine=*/false>(x);
  if constexpr (kOp == kSqrt) return hn::Sqrt(x);
  if constexpr (kOp == kTanh) return Tanh(x);
  if constexpr (kOp == kHardSigmoid) return Clamped(Polynomial(x, with.alpha, with.beta), 0, 1);
  if constexpr (kOp == kHardSwish) return hn::Mul(x, Clamped(Polynomial(x, 1.0F / 6, 0.5F), 0, 1));
  if constexpr (kOp == kLeakyRelu) {
    return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, Splat(with.alpha)), x);
  }
  if constexpr (kOp == kRequantize) {
    const Vector steps = hn::Div(x, Splat(with.alpha));
    const Vector low = Splat(-with.beta);
    const Vector raised = hn::IfThenElse(hn::Gt(steps, low), steps, low);
    // Adding 0 takes the sign from -0, which no integer gives.
    return Polynomial(hn::Round(hn::Min(raised, Splat(255 - with.beta))), with.alpha, 0.0F);
  }
  if constexpr (kOp == kElu) {
    return hn::IfThenElse(hn::Lt(x, Splat(0)), Polynomial(Exp(x), with.alpha, -with.alpha), x);
  }
}

template <MapOp kOp>
HWY_INLINE Vector ApplyBinary(Vector a, Vector b) {
  using enum MapOp;
  if constexpr (kOp == kAdd) return hn::Add(a, b);
  if constexpr (kOp == kDiv) return hn::Div(a, b);
  if constexpr (kOp == kMax) return LargerOf(a, b);
  if constexpr (kOp == kMin) return SmallerOf(a, b);
  if constexpr (kOp == kMul) return hn::Mul(a, b);
  if constexpr (kOp == kPRelu) return hn::IfThenElse(hn::Lt(a, Splat(0)), hn::Mul(a, b), a);
  if constexpr (kOp == kSub) return hn::Sub(a, b);
}

template <MapOp kOp, class Lanes>
HWY_INLINE Vector ResultAt(const MapArgs& args, int64_t i, Lanes lanes) {
  const auto load = [&](const void* operand) STATOR_INLINE_LAMBDA {
    return lanes.Load(static_cast<const float*>(operand) + i);
  };
  if constexpr (OperandCount(kOp) == 1) {
    return ApplyUnary<kOp>(load(args.a), {args.alpha, args.beta});
  } else if constexpr (OperandCount(kOp) == 2) {
    return ApplyBinary<kOp>(load(args.a), load(args.b));
  } else {
    static_assert(kOp == MapOp::kClip);
    return AtMost(AtLeast(load(args.a), load(args.b)), load(args.c));
  }
}

// Apart, so that longer runs do not pay for its stack frame.
template <MapOp kOp>
HWY_NOINLINE bool MapPart(const MapArgs& args) {
  const Part lanes = {args.count};
  if (lanes.count > 0) lanes.Store(ResultAt<kOp>(args, 0, lanes), static_cast<float*>(args.out));
  return true;
}

// The last vector overlaps the one before it, which costs less than a mask. It is computed first,
// since the output may be an operand.
template <MapOp kOp>
bool Map(const MapArgs& shared_args) {
  if (shared_args.count < kLanes) return MapPart<kOp>(shared_args);
  const MapArgs args = shared_args;  // Stores to the output cannot alias a copy.
  auto* out = static_cast<float*>(args.out);
  const int64_t last = args.count - kLanes;
  const Vector ending = ResultAt<kOp>(args, last, Whole());
  for (int64_t i = 0; i < last; i += kLanes) Whole::Store(ResultAt<kOp>(args, i, Whole()), out + i);
  Whole::Store(ending, out + last);
  return true;
}

template <MapOp... kOps>
MapFn FindAmong(MapOp op) {
  MapFn found = nullptr;
  ((found = op == kOps ? Map<kOps> : found), ...);
  return found;
}

MapFn FindMap(MapOp op, ElementType type) {
  using enum MapOp;
  const MapFn simd =
      FindAmong<kAbs, kCos, kElu, kErf, kExp, kGelu, kGeluTanh, kHardSigmoid, kHardSwish,
                kLeakyRelu, kNeg, kReciprocal, kRelu, kRequantize, kRound, kSigmoid, kSilu, kSin,
                kSqrt, kTanh, kAdd, kDiv, kMax, kMin, kMul, kPRelu, kSub, kClip>(op);
  return type == ElementType::kF32 && simd != nullptr ? simd : FindScalarMap(op, type);
}

void AddKernels(KernelSet& set) { set.find_map = FindMap; }

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddMapKernels(KernelSet& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
