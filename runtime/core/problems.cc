#include "runtime/core/problems.h"

#include <algorithm>

namespace stator {

void Problems::Add(std::string place, std::string cause) {
  // More than there are operators, so only a thoroughly damaged file reaches it.
  constexpr size_t kMaxCauses = 256;
  if (auto known = std::ranges::find(causes_, cause, &Cause::text); known != causes_.end()) {
    if (known->first_place != place) ++known->other_places;
  } else if (causes_.size() < kMaxCauses) {
    causes_.push_back({std::move(cause), std::move(place)});
  } else {
    ++left_out_;
  }
}

absl::Status Problems::ToStatus() const {
  if (empty()) return absl::OkStatus();
  std::string text = causes_.size() == 1 ? "" : Cat(causes_.size(), " problems:");
  for (const Cause& cause : causes_) {
    if (causes_.size() > 1) text += "\n  - ";
    text += cause.first_place;
    if (cause.other_places > 0) text += Cat(" and ", cause.other_places, " more");
    text += Cat(": ", cause.text);
  }
  if (left_out_ > 0) text += Cat("\n  and ", left_out_, " others");
  return absl::InvalidArgumentError(text);
}

}  // namespace stator
