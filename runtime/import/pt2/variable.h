// PyTorch's tensors can change, and views share their memory. The graph's values can do neither, so
// a variable tracks which value a tensor is at this point of the program.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "runtime/graph/builder.h"

namespace stator::pt2 {

// A COO tensor. Its size is an upper bound, so that no shape depends on how many entries merge.
struct Sparse {
  Value* keys;    // [capacity]: each entry's coordinates as one number, or -1 for no entry.
  Value* values;  // [capacity, dense axes...]
  Value* sizes;   // Of the sparse axes.
  Value* count = nullptr;  // [1]: the entries in use, which come first. Null if all are.
  bool is_coalesced = false;
};

// `whole`, with `part` in the places that `view` picks from it.
Term WriteThrough(const Term& whole, absl::FunctionRef<Term(const Term&)> view, const Term& part,
                  bool accumulate = false);

// Not thread-safe.
class Variable {
 public:
  using View = std::function<Term(const Term&)>;

  // A null value stands for the result of a node that has been refused.
  explicit Variable(Value* value, bool is_weight = false) : value_(value), is_weight_(is_weight) {}
  explicit Variable(const Sparse& sparse) : value_(sparse.values), sparse_(sparse) {}
  // `value` is `view` of what `parent`, which must outlive it, holds now.
  Variable(Value* value, Variable& parent, View view)
      : value_(value),
        root_(parent.root_),
        parent_(&parent),
        view_(std::move(view)),
        version_(root_->version_),
        depth_(parent.depth_ + 1) {}
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  bool is_valid() const { return value_ != nullptr; }
  bool is_weight() const { return root_->is_weight_; }
  int depth() const { return depth_; }
  const std::optional<Sparse>& sparse() const { return sparse_; }

  Term Read(Builder& builder);
  // Every view of the same memory sees the change.
  void Write(Builder& builder, const Term& value);

 private:
  Term ViewOfRoot(const Term& root) const {
    return parent_ == nullptr ? root : view_(parent_->ViewOfRoot(root));
  }

  Value* value_;
  std::optional<Sparse> sparse_;
  bool is_weight_ = false;
  Variable* root_ = this;
  Variable* parent_ = nullptr;
  View view_;
  int64_t version_ = 0;  // For a view: the root's, when `value_` was taken.
  int depth_ = 0;
};

}  // namespace stator::pt2
