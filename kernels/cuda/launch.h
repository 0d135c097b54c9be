// What a GPU kernel is, and how its work is divided among threads. A kernel is a struct that holds
// its arguments and travels by value, so nothing is ever uploaded for it. Its body compiles for the
// host too, where tests run it over the geometry given here.
#pragma once

#include <cstdint>

#include "kernels/common/arithmetic.h"
#include "kernels/common/axis.h"
#include "kernels/common/host_device.h"

namespace stator::kernels::gpu {

inline constexpr int kWarpThreads = 32;
// Eight such blocks fill a multiprocessor of an A100 or H100.
inline constexpr int kBlockThreads = 256;
// Several times what those GPUs hold at once. Beyond it, threads take further items in turn.
inline constexpr int64_t kMaxBlocks = 8192;

// A line kernel works along the middle axis of its `split`, and has
//   template <class Team> void operator()(const Line&, const Team&) const;
// Any other has `count` items that are independent, and
//   void operator()(int64_t item) const;
template <class Kernel>
concept LineKernel = requires(const Kernel& kernel) { kernel.split; };

struct Line {
  constexpr Line(const AxisSplit& split, int64_t number)
      : index(number),
        length(split.length),
        stride(split.inner),
        start(number / stride * length * stride + number % stride) {}

  // Where element `i` of the line lies in the tensor.
  constexpr int64_t operator[](int64_t i) const { return start + i * stride; }

  int64_t index;  // Also where its one result goes, in a reduction.
  int64_t length;
  int64_t stride;
  int64_t start;
};

// A team is the threads that share a line. All of them make the same calls:
//   ForEach(count, visit)                 calls visit(i) once for each i, on some thread
//   Reduce(count, start, term, combine)   gives every thread the combination of all term(i)
// This is one thread's share of each, and by default a whole team of one.
struct Teammate {
  template <class Visit>
  STATOR_HOST_DEVICE void ForEach(int64_t count, Visit visit) const {
    for (int64_t i = thread; i < count; i += threads) visit(i);
  }

  template <class T, class Term, class Combine>
  STATOR_HOST_DEVICE T Reduce(int64_t count, T total, Term term, Combine combine) const {
    for (int64_t i = thread; i < count; i += threads) total = combine(total, term(i));
    return total;
  }

  int thread = 0;
  int threads = 1;
};

struct Geometry {
  int64_t items = 0;  // Or lines. With none, nothing is launched.
  int blocks = 0;
  int threads = 0;     // A multiple of kWarpThreads.
  bool teams = false;  // Whether a block shares an item. Otherwise each thread has its own.
};

constexpr Geometry ThreadEach(int64_t items) {
  return {items, static_cast<int>(Smaller(CeilDiv(items, kBlockThreads), kMaxBlocks)),
          kBlockThreads, false};
}

template <class Kernel>
constexpr Geometry GeometryOf(const Kernel& kernel) {
  if constexpr (LineKernel<Kernel>) {
    const auto [outer, length, inner] = kernel.split;
    // Lines that lie side by side are read best by threads that do.
    if (length <= (inner >= kWarpThreads ? kBlockThreads : 8)) return ThreadEach(outer * inner);
    const int64_t threads = RoundUp(CeilDiv(length, 4), kWarpThreads);
    return {outer * inner, static_cast<int>(Smaller(outer * inner, kMaxBlocks)),
            static_cast<int>(Smaller(threads, int64_t{kBlockThreads})), true};
  } else {
    return ThreadEach(kernel.count);
  }
}

// All that one thread does in a geometry without teams.
template <class Kernel>
STATOR_HOST_DEVICE void RunThread(const Kernel& kernel, const Geometry& geometry, int block,
                                  int thread) {
  const int64_t all = int64_t{geometry.blocks} * geometry.threads;
  for (int64_t i = int64_t{block} * geometry.threads + thread; i < geometry.items; i += all) {
    if constexpr (LineKernel<Kernel>) {
      kernel(Line(kernel.split, i), Teammate());
    } else {
      kernel(i);
    }
  }
}

// All that one block does in a geometry with teams.
template <LineKernel Kernel, class Team>
STATOR_HOST_DEVICE void RunTeam(const Kernel& kernel, const Geometry& geometry, int block,
                                const Team& team) {
  for (int64_t i = block; i < geometry.items; i += geometry.blocks) {
    kernel(Line(kernel.split, i), team);
  }
}

}  // namespace stator::kernels::gpu
