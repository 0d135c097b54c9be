#pragma once

#include <string>
#include <vector>

#include "runtime/core/status.h"

namespace stator {

// Collects every reason to refuse a model, so that its owner learns them all at once. Not
// thread-safe.
class Problems {
 public:
  // Places with the same cause are reported together.
  void Add(std::string place, std::string cause);

  bool empty() const { return causes_.empty(); }
  absl::Status ToStatus() const;

 private:
  struct Cause {
    std::string text;
    std::string first_place;
    int64_t other_places = 0;
  };

  std::vector<Cause> causes_;
  int64_t left_out_ = 0;
};

}  // namespace stator
