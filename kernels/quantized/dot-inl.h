// The ways to add products of bytes to 32-bit sums. Included once for each instruction set.
#if defined(STATOR_KERNELS_QUANTIZED_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STATOR_KERNELS_QUANTIZED_DOT_INL_H_
#undef STATOR_KERNELS_QUANTIZED_DOT_INL_H_
#else
#define STATOR_KERNELS_QUANTIZED_DOT_INL_H_
#endif

#include "kernels/quantized/panel-inl.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {

// Each holds A as `Element`s, of which a group fills 32 bits: its UINT8, less kOffset.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
// Pairs in 16 bits, which suit any weights.
struct WidenedDot {
  using Element = int16_t;
  static constexpr int32_t kOffset = 0;

  static HWY_INLINE WordVector Load(const int8_t* b) {
    const hn::Repartition<int16_t, Words> halves;
    const hn::Rebind<int8_t, decltype(halves)> bytes;
    return hn::BitCast(Words(), hn::PromoteTo(halves, hn::LoadU(bytes, b)));
  }
  static HWY_INLINE WordVector MulAdd(WordVector a, WordVector b, WordVector sum) {
    const hn::Repartition<int16_t, Words> halves;
    WordVector unused = hn::Zero(Words());  // On x86 both products of a pair go to `sum`.
    sum = hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(halves, a), hn::BitCast(halves, b),
                                        sum, unused);
    // Keeps the compiler from putting off the additions, for which it has no registers.
    asm("" : "+v"(sum.raw));
    return sum;
  }
};

// Eight bytes in five instructions, where pairs take eight. Each half of a lane adds up four
// products in 16 bits, so it is exact only for weights that were bounded when they were packed.
struct BoundedDot {
  using Element = uint8_t;
  static constexpr int32_t kOffset = 0;

  static HWY_INLINE WordVector Load(const int8_t* b) {
    return hn::BitCast(Words(), hn::LoadU(hn::Repartition<int8_t, Words>(), b));
  }
  static HWY_INLINE WordVector MulAdd(WordVector a, WordVector b, WordVector next_a,
                                      WordVector next_b, WordVector sum) {
    const hn::Repartition<int16_t, Words> halves;
    const auto quads = hn::Add(Pairs(a, b), Pairs(next_a, next_b));
    return WidenedDot::MulAdd(hn::BitCast(Words(), quads), hn::BitCast(Words(), hn::Set(halves, 1)),
                              sum);
  }

 private:
  static HWY_INLINE hn::Vec<hn::Repartition<int16_t, Words>> Pairs(WordVector a, WordVector b) {
#if HWY_TARGET <= HWY_AVX3
    return {_mm512_maddubs_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
    return {_mm256_maddubs_epi16(a.raw, b.raw)};
#else
    return {_mm_maddubs_epi16(a.raw, b.raw)};
#endif
  }
};
#else
using BoundedDot = void;

struct WidenedDot {
  using Element = int32_t;
  static constexpr int32_t kOffset = 0;

  static HWY_INLINE WordVector Load(const int8_t* b) {
    return hn::PromoteTo(Words(), hn::LoadU(hn::Rebind<int8_t, Words>(), b));
  }
  static HWY_INLINE WordVector MulAdd(WordVector a, WordVector b, WordVector sum) {
    return hn::Add(sum, hn::Mul(a, b));
  }
};
#endif

// Four bytes at once, on the CPUs that can. These are in assembly, since their intrinsics would
// each need a Highway target of their own.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
struct ByteDot {
  static HWY_INLINE WordVector Load(const int8_t* b) {
    return hn::BitCast(Words(), hn::LoadU(hn::Repartition<int8_t, Words>(), b));
  }

#if HWY_TARGET == HWY_NEON
  // Both sides must have one signedness.
  using Element = int8_t;
  static constexpr int32_t kOffset = 128;
  static constexpr const char* kSuffix = "_DOT";

  static bool IsAvailable() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
  static HWY_INLINE WordVector MulAdd(WordVector a, WordVector b, WordVector sum) {
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
#else
  using Element = uint8_t;
  static constexpr int32_t kOffset = 0;
  static constexpr const char* kSuffix = "_VNNI";

  static bool IsAvailable() {
    if (HWY_TARGET == HWY_AVX3) return __builtin_cpu_supports("avx512vnni") != 0;
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
           (features & bit_AVXVNNI) != 0;
  }
  static HWY_INLINE WordVector MulAdd(WordVector a, WordVector b, WordVector sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
#endif
};
#else
using ByteDot = void;
#endif

}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
