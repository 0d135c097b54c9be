// Sparse tensors where they enter and leave the graph.
#pragma once

#include "runtime/import/pt2/variable.h"

namespace stator::pt2 {

// `indices` are [sparse axes, entries], in any order, and may repeat.
Sparse MakeSparse(const Term& indices, const Term& values, const Term& sizes);

// Of the entries in use.
Term IndicesOf(Builder& builder, const Sparse& sparse);
Term ValuesOf(Builder& builder, const Sparse& sparse);

}  // namespace stator::pt2
