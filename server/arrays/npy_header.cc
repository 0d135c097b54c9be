#include "server/arrays/npy_header.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

namespace stator {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;  // After the major and minor version.

// Reads the few Python literals that a header holds.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> String() {
    const std::string_view quote = Take("'") ? "'" : Take("\"") ? "\"" : "";
    const size_t end = rest_.find(quote);
    if (quote.empty() || end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<std::vector<int64_t>> Tuple() {
    if (!Take("(")) return std::nullopt;
    std::vector<int64_t> numbers;
    while (!Take(")")) {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), numbers.emplace_back());
      if (error != std::errc()) return std::nullopt;
      rest_.remove_prefix(end - rest_.data());
      Take("L");  // Python 2 wrote long integers so.
      Take(",");
    }
    return numbers;
  }

 private:
  void SkipSpace() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size())); }

  std::string_view rest_;
};

absl::StatusOr<NpyHeader> ParseDictionary(std::string_view text) {
  const auto malformed = [&] { return Invalid("its header is malformed: ", Quoted(text)); };
  Literals literals(text);
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> dims;
  if (!literals.Take("{")) return malformed();
  while (!literals.Take("}")) {
    const std::optional<std::string_view> key = literals.String();
    if (!literals.Take(":")) return malformed();
    if (key == "descr") {
      if (literals.Take("[")) return Invalid("structured dtypes are not supported");
      descr = literals.String();
    } else if (key == "fortran_order") {
      fortran_order = literals.Bool();
    } else if (key == "shape") {
      dims = literals.Tuple();
    } else {
      return malformed();
    }
    literals.Take(",");
  }
  if (!descr || !fortran_order || !dims) return malformed();
  STATOR_ASSIGN_OR_RETURN(const Shape shape, Shape::Checked(*dims));
  return NpyHeader{std::string(*descr), *fortran_order, shape};
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view file) {
  if (!file.starts_with(kMagic) || file.size() < kLengthOffset + sizeof(uint32_t)) {
    return Invalid("it is not an .npy array");
  }
  const int version = static_cast<unsigned char>(file[kMagic.size()]);
  if (version < 1 || version > 3) return Invalid(".npy version ", version, " is not supported");
  const size_t length_size = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  uint32_t length = 0;
  std::memcpy(&length, &file[kLengthOffset], length_size);
  const size_t text_offset = kLengthOffset + length_size;
  if (length > file.size() - text_offset) return Invalid("its header is cut short");
  STATOR_ASSIGN_OR_RETURN(NpyHeader header, ParseDictionary(file.substr(text_offset, length)));
  header.data_offset = text_offset + length;
  return header;
}

std::string FormatNpyHeader(std::string_view descr, const Shape& shape) {
  constexpr size_t kDataAlignment = 64;
  std::string text = Cat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (");
  for (const int64_t dim : shape.dims()) text += Cat(dim, ",");
  text += ")}";
  while ((kLengthOffset + sizeof(uint16_t) + text.size() + 1) % kDataAlignment != 0) text += ' ';
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xFF),
                                          static_cast<char>(text.size() >> 8)};
  return Cat(kMagic, version_and_length, text);
}

}  // namespace stator
