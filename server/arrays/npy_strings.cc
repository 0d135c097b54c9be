#include "server/arrays/npy_strings.h"

#include <algorithm>
#include <cstring>
#include <locale>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/core/strings.h"

namespace stator {
namespace {

// Between UTF-32 and UTF-8; every locale has it.
using Codec = std::codecvt<char32_t, char8_t, std::mbstate_t>;

std::optional<std::u8string> ToUtf8(const std::u32string& text) {
  std::u8string result(4 * text.size(), 0);
  std::mbstate_t state = {};
  const char32_t* read = nullptr;
  char8_t* written = nullptr;
  const auto outcome = std::use_facet<Codec>(std::locale::classic())
                           .out(state, text.data(), text.data() + text.size(), read, result.data(),
                                result.data() + result.size(), written);
  if (outcome != Codec::ok) return std::nullopt;
  result.resize(written - result.data());
  return result;
}

std::optional<std::u32string> ToUtf32(const std::u8string& text) {
  std::u32string result(text.size(), 0);
  std::mbstate_t state = {};
  const char8_t* read = nullptr;
  char32_t* written = nullptr;
  const auto outcome = std::use_facet<Codec>(std::locale::classic())
                           .in(state, text.data(), text.data() + text.size(), read, result.data(),
                               result.data() + result.size(), written);
  if (outcome != Codec::ok) return std::nullopt;
  result.resize(written - result.data());
  return result;
}

template <class Text>
Text Unpadded(std::string_view item) {
  Text text(item.size() / sizeof(typename Text::value_type), 0);
  std::memcpy(text.data(), item.data(), item.size());
  while (!text.empty() && text.back() == 0) text.pop_back();
  return text;
}

template <class Text>
FixedStrings Padded(std::string_view kind, const std::vector<Text>& elements) {
  constexpr size_t kUnit = sizeof(typename Text::value_type);
  size_t width = 1;
  for (const Text& element : elements) width = std::max(width, element.size());
  std::string data(elements.size() * width * kUnit, '\0');
  for (size_t i = 0; i < elements.size(); ++i) {
    std::memcpy(&data[i * width * kUnit], elements[i].data(), elements[i].size() * kUnit);
  }
  return {Cat(kind, width), std::move(data)};
}

}  // namespace

absl::StatusOr<std::string> DecodeFixedStrings(std::string_view data, size_t item_size,
                                               bool is_utf32) {
  std::vector<std::string> elements;
  for (; !data.empty(); data.remove_prefix(item_size)) {
    const std::string_view item = data.substr(0, item_size);
    if (!is_utf32) {
      elements.push_back(Unpadded<std::string>(item));
    } else if (const auto text = ToUtf8(Unpadded<std::u32string>(item))) {
      elements.emplace_back(text->begin(), text->end());
    } else {
      return Invalid("element ", elements.size(), " is not Unicode text");
    }
  }
  return PackStrings(elements);
}

FixedStrings EncodeFixedStrings(const ValueView& strings) {
  const StringsView elements(strings);
  std::vector<std::string_view> bytes;
  std::vector<std::u32string> texts;
  for (int64_t i = 0; i < elements.size(); ++i) {
    const std::string_view element = bytes.emplace_back(elements[i]);
    if (auto text = ToUtf32({element.begin(), element.end()})) texts.push_back(*std::move(text));
  }
  return texts.size() == bytes.size() ? Padded("<U", texts) : Padded("|S", bytes);
}

}  // namespace stator
