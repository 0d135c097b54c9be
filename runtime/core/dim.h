#pragma once

#include <cstdint>
#include <string>

namespace stator {

// An integer that may be symbolic: a number, a product such as 12 * batch * length, or unknown.
//
// Shape rules are written once, over Dim. At load they see symbols, and at bind only numbers, where
// each operation is an integer operation and a test. A result that overflows or has no symbolic
// form is unknown, which bind rejects.
//
// The symbolic forms hide in a range of int64_t that no model uses, far below zero. So a small
// integer tensor can hold them, and ordinary kernels can gather, slice and join it at load.
class Dim {
 public:
  static constexpr int kMaxSymbol = (1 << 14) - 1;

  constexpr Dim(int64_t bits) : bits_(bits) {}  // NOLINT(google-explicit-constructor)

  static constexpr Dim Unknown() { return static_cast<int64_t>(kSymbolicTag << kTagShift); }
  // Stands for a size, so never a negative number. `id` is from 1 to kMaxSymbol.
  static Dim Symbol(int id);

  constexpr bool is_number() const {
    return static_cast<uint64_t>(bits_) >> kTagShift != kSymbolicTag;
  }
  constexpr bool is_unknown() const { return bits_ == Unknown().bits_; }
  // The number, or the encoding of a symbolic form.
  constexpr int64_t bits() const { return bits_; }

  // True only if the two are equal whatever the symbols stand for.
  constexpr bool Is(Dim other) const { return bits_ == other.bits_ && !is_unknown(); }
  // True only if the two are different numbers.
  constexpr bool Contradicts(Dim other) const {
    return bits_ != other.bits_ && is_number() && other.is_number();
  }

  friend Dim operator+(Dim a, Dim b) {
    int64_t sum = 0;
    if (!a.is_number() || !b.is_number()) return a.Is(0) ? b : b.Is(0) ? a : Unknown();
    return __builtin_add_overflow(a.bits_, b.bits_, &sum) ? Unknown() : Checked(sum);
  }

  friend Dim operator*(Dim a, Dim b) {
    int64_t product = 0;
    if (!a.is_number() || !b.is_number()) return SymbolicProduct(a, b);
    return __builtin_mul_overflow(a.bits_, b.bits_, &product) ? Unknown() : Checked(product);
  }

  // Unknown unless `divisor` is positive and surely leaves no remainder.
  Dim DividedBy(Dim divisor) const;

 private:
  struct Product;

  static constexpr int kTagShift = 61;
  static constexpr uint64_t kSymbolicTag = 0b101;

  static constexpr Dim Checked(Dim number) { return number.is_number() ? number : Unknown(); }
  static Dim SymbolicProduct(Dim a, Dim b);

  int64_t bits_;
};

// The number, or "?".
std::string ToString(Dim dim);

// Hands out symbols during one load. Not thread-safe.
class SymbolSource {
 public:
  // Unknown once the symbols are used up, which only costs precision.
  Dim Next() { return last_ < Dim::kMaxSymbol ? Dim::Symbol(++last_) : Dim::Unknown(); }

 private:
  int last_ = 0;
};

}  // namespace stator
