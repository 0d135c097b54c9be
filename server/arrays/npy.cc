#include "server/arrays/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "server/arrays/npy_header.h"
#include "server/arrays/npy_strings.h"

namespace stator {
namespace {

struct TypeCode {
  std::string_view code;
  DType dtype;
};

// "V2", two opaque bytes, is how NumPy saves the bfloat16 of the ml_dtypes package.
constexpr auto kTypeCodes = std::to_array<TypeCode>({{"b1", DType::kBool},
                                                     {"u1", DType::kU8},
                                                     {"i1", DType::kI8},
                                                     {"u2", DType::kU16},
                                                     {"i2", DType::kI16},
                                                     {"u4", DType::kU32},
                                                     {"i4", DType::kI32},
                                                     {"u8", DType::kU64},
                                                     {"i8", DType::kI64},
                                                     {"f2", DType::kF16},
                                                     {"V2", DType::kBF16},
                                                     {"f4", DType::kF32},
                                                     {"f8", DType::kF64}});

struct ItemType {
  DType dtype = DType::kUndefined;
  size_t size = 0;
  size_t unit = 0;  // The size of the parts that have a byte order.
  bool big_endian = false;
};

absl::StatusOr<ItemType> ParseDescr(std::string_view descr) {
  const bool big_endian = descr.starts_with('>');
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
      known != kTypeCodes.end()) {
    const size_t size = ElementSize(known->dtype);
    return ItemType{known->dtype, size, size, big_endian};
  }
  if (code.starts_with('O')) {
    return Invalid("it holds pickled objects, which are never read; save strings with dtype=str");
  }
  if (code.starts_with('S') || code.starts_with('U')) {
    uint32_t width = 0;
    const char* const end = code.data() + code.size();
    const size_t unit = code.front() == 'U' ? sizeof(char32_t) : 1;
    if (std::from_chars(code.data() + 1, end, width).ptr == end && width > 0) {
      return ItemType{DType::kString, width * unit, unit, big_endian};
    }
  }
  return Invalid("the dtype ", Quoted(descr), " is not supported");
}

void SwapBytes(std::string& data, size_t unit) {
  for (size_t i = 0; i < data.size(); i += unit) std::reverse(&data[i], &data[i + unit]);
}

std::string ToRowMajor(const std::string& column_major, const Shape& shape, size_t item_size) {
  std::string row_major(column_major.size(), '\0');
  const std::array<int64_t, kMaxRank> strides = shape.Strides();
  for (int64_t from = 0, count = shape.elements(); from < count; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      to += rest % shape[axis] * strides[axis];
      rest /= shape[axis];
    }
    column_major.copy(&row_major[to * item_size], item_size, from * item_size);
  }
  return row_major;
}

Tensor WidenBf16(const Tensor& tensor) {
  std::vector<uint32_t> wide;
  for (const uint16_t bits : tensor.as<uint16_t>()) wide.push_back(uint32_t{bits} << 16);
  return Tensor::Of(DType::kF32, tensor.shape(), wide);
}

std::string EncodeNumbers(const Tensor& tensor) {
  const std::string_view code =
      std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::dtype)->code;
  const std::span<const char> data = tensor.as<char>();
  return FormatNpyHeader(Cat("<", code), tensor.shape()).append(data.begin(), data.end());
}

}  // namespace

absl::StatusOr<Tensor> DecodeNpy(std::string file) {
  STATOR_ASSIGN_OR_RETURN(const NpyHeader header, ParseNpyHeader(file));
  STATOR_ASSIGN_OR_RETURN(const ItemType item, ParseDescr(header.descr));
  std::string data = std::move(file.erase(0, header.data_offset));
  const int64_t count = header.shape.elements();
  if (data.size() % item.size != 0 || std::cmp_not_equal(data.size() / item.size, count)) {
    return Invalid("expected ", count, " elements of ", item.size, " bytes for shape ",
                   header.shape, ", found ", data.size(), " bytes");
  }
  if (item.big_endian) SwapBytes(data, item.unit);
  if (header.fortran_order) data = ToRowMajor(data, header.shape, item.size);
  if (item.dtype == DType::kString) {
    STATOR_ASSIGN_OR_RETURN(data, DecodeFixedStrings(data, item.size, item.unit != 1));
  }
  return Tensor(item.dtype, header.shape, std::move(data));
}

std::string EncodeNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBF16) return EncodeNumbers(WidenBf16(tensor));
  if (tensor.dtype() != DType::kString) return EncodeNumbers(tensor);
  const FixedStrings strings = EncodeFixedStrings(tensor.view());
  return FormatNpyHeader(strings.descr, tensor.shape()) + strings.data;
}

}  // namespace stator
