#include "runtime/core/dim.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>

namespace stator {

// A positive coefficient times up to three symbols. Encoded as tag, coefficient, then the symbols
// in falling order, so that equal products have equal bits.
struct Dim::Product {
  static constexpr int kSymbolBits = 14;
  static constexpr int kFactors = 3;
  static constexpr int64_t kMaxCoefficient = (1 << (kTagShift - kFactors * kSymbolBits)) - 1;

  int64_t coefficient = 1;
  std::array<int, kFactors> symbols = {};  // 0 marks a free place.

  static std::optional<Product> Of(Dim dim) {
    if (dim.is_unknown()) return std::nullopt;
    if (dim.is_number()) {
      if (dim.bits_ < 1 || dim.bits_ > kMaxCoefficient) return std::nullopt;
      return Product{.coefficient = dim.bits_};
    }
    Product product{.coefficient = dim.bits_ >> (kFactors * kSymbolBits) & kMaxCoefficient};
    if (product.coefficient == 0) return std::nullopt;
    for (int i = 0; i < kFactors; ++i) {
      product.symbols[i] = static_cast<int>(dim.bits_ >> (i * kSymbolBits) & kMaxSymbol);
    }
    return product;
  }

  bool Exchange(int from, int to) {
    auto* place = std::ranges::find(symbols, from);
    if (place == symbols.end()) return false;
    *place = to;
    return true;
  }

  Dim Encode() {
    std::ranges::sort(symbols, std::greater<>());
    if (symbols[0] == 0) return coefficient;
    if (coefficient > kMaxCoefficient) return Unknown();
    int64_t bits = Unknown().bits_ | coefficient << (kFactors * kSymbolBits);
    for (int i = 0; i < kFactors; ++i) bits |= int64_t{symbols[i]} << (i * kSymbolBits);
    return bits;
  }
};

Dim Dim::Symbol(int id) { return Product{.symbols = {id}}.Encode(); }

Dim Dim::SymbolicProduct(Dim a, Dim b) {
  if (a.Is(0) || b.Is(0)) return 0;
  std::optional<Product> result = Product::Of(a);
  const std::optional<Product> factor = Product::Of(b);
  if (!result || !factor) return Unknown();
  result->coefficient *= factor->coefficient;
  for (const int symbol : factor->symbols) {
    if (symbol != 0 && !result->Exchange(0, symbol)) return Unknown();
  }
  return result->Encode();
}

Dim Dim::DividedBy(Dim divisor) const {
  if (is_number() && divisor.is_number()) {
    return divisor.bits_ > 0 && bits_ % divisor.bits_ == 0 ? Checked(bits_ / divisor.bits_)
                                                           : Unknown();
  }
  std::optional<Product> result = Product::Of(*this);
  const std::optional<Product> factor = Product::Of(divisor);
  if (!result || !factor || result->coefficient % factor->coefficient != 0) return Unknown();
  result->coefficient /= factor->coefficient;
  for (const int symbol : factor->symbols) {
    if (symbol != 0 && !result->Exchange(symbol, 0)) return Unknown();
  }
  return result->Encode();
}

std::string ToString(Dim dim) { return dim.is_number() ? std::to_string(dim.bits()) : "?"; }

}  // namespace stator
