// Conversions between booleans, integers, FP32 and FP64.
#include "kernels/cpu/families.h"

namespace stator::kernels {
namespace {

// `kLogical` says that one side is a boolean, so that only zero or not zero carries over.
template <class From, class To, bool kLogical>
bool Cast(const MapArgs& args) {
  const auto* from = static_cast<const From*>(args.a);
  auto* to = static_cast<To*>(args.out);
  for (int64_t i = 0, end = args.count; i < end; ++i) {
    to[i] = kLogical ? static_cast<To>(from[i] != 0) : Convert<To>(from[i]);
  }
  return true;
}

}  // namespace

MapFn FindCast(ElementType from, ElementType to) {
  if (from == ElementType::kBool) {
    return VisitNumeric(to == ElementType::kBool ? ElementType::kU8 : to,
                        []<class To>(To) -> MapFn { return Cast<uint8_t, To, true>; });
  }
  return VisitNumeric(from, [to]<class From>(From) -> MapFn {
    if (to == ElementType::kBool) return Cast<From, uint8_t, true>;
    return VisitNumeric(to, []<class To>(To) -> MapFn { return Cast<From, To, false>; });
  });
}

}  // namespace stator::kernels
