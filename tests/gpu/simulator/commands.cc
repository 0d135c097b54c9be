#include "tests/gpu/simulator/commands.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <span>

namespace stator::simulator {
namespace {

// A block as a team, with the partial results that its threads and warps would have.
struct Block {
  template <class Visit>
  void ForEach(int64_t count, Visit visit) const {
    for (int thread = threads - 1; thread >= 0; --thread) {
      gpu::Teammate{thread, threads}.ForEach(count, visit);
    }
  }

  template <class T, class Term, class Combine>
  T Reduce(int64_t count, T start, Term term, Combine combine) const {
    T total = start;
    for (int first = 0; first < threads; first += gpu::kWarpThreads) {
      T lanes[gpu::kWarpThreads];
      for (int lane = 0; lane < gpu::kWarpThreads; ++lane) {
        lanes[lane] = gpu::Teammate{first + lane, threads}.Reduce(count, start, term, combine);
      }
      for (int distance = gpu::kWarpThreads / 2; distance > 0; distance /= 2) {
        for (int i = 0; i < distance; ++i) lanes[i] = combine(lanes[i], lanes[i + distance]);
      }
      total = combine(total, lanes[0]);
    }
    return total;
  }

  int threads;
};

// Last thread first, so that a kernel which counts on the order of its items goes wrong.
template <class Kernel>
void Launch(const Kernel& kernel) {
  const gpu::Geometry geometry = gpu::GeometryOf(kernel);
  if (geometry.items == 0) return;
  Require(geometry.blocks > 0 && geometry.threads > 0 && geometry.threads <= gpu::kBlockThreads &&
              geometry.threads % gpu::kWarpThreads == 0,
          "a launch has whole warps, within its bounds");
  for (int block = geometry.blocks - 1; block >= 0; --block) {
    if constexpr (gpu::LineKernel<Kernel>) {
      if (geometry.teams) {
        gpu::RunTeam(kernel, geometry, block, Block{geometry.threads});
        continue;
      }
    }
    for (int thread = geometry.threads - 1; thread >= 0; --thread) {
      gpu::RunThread(kernel, geometry, block, thread);
    }
  }
}

// TF32 and FP16 both keep 10 bits of the fraction.
float Rounded(float x, gpu::Precision precision) {
  if (precision == gpu::Precision::kFp32 || !std::isfinite(x)) return x;
  if (precision == gpu::Precision::kFp16 && std::abs(x) > 65504) return x * INFINITY;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~uint32_t{0x1FFF});
}

void Scribble(const gpu::Scratch& scratch, size_t needed) {
  Require(scratch.bytes >= needed, "scratch is as large as was asked for");
  std::memset(scratch.data, 0xFF, needed);
}

void Run(const gpu::AnyKernel& any) {
  std::visit([](const auto& kernel) { Launch(kernel); }, any);
}

void Run(const Copy& copy) { std::memcpy(copy.to, copy.from, copy.bytes); }

void Run(const Map& map) {
  const int access = map.is_usable ? PROT_READ | PROT_WRITE : PROT_NONE;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
  Require(mmap(map.pages, map.bytes, access, flags, -1, 0) == map.pages, "pages can be mapped");
  if (map.is_usable) std::memset(map.pages, 0xFF, map.bytes);
}

void Run(const Multiply& multiply) {
  const gpu::MatrixProduct& p = multiply.product;
  Require(p.m > 0 && p.n > 0 && p.k > 0 && p.batches > 0, "a product has no empty side");
  Require(p.a.leading >= (p.a.transposed ? p.k : p.m) &&
              p.b.leading >= (p.b.transposed ? p.n : p.k) && p.c_leading >= p.m,
          "a leading dimension is at least the number of stored rows");
  const auto at = [&](const gpu::MatrixProduct::Operand& x, int64_t batch, int64_t i, int64_t j) {
    const int64_t place = x.transposed ? j + i * x.leading : i + j * x.leading;
    return Rounded(x.data[batch * x.batch_stride + place], multiply.precision);
  };
  for (int64_t batch = 0; batch < p.batches; ++batch) {
    for (int64_t j = 0; j < p.n; ++j) {
      for (int64_t i = 0; i < p.m; ++i) {
        float sum = multiply.flaw;
        for (int64_t l = 0; l < p.k; ++l) sum += at(p.a, batch, i, l) * at(p.b, batch, l, j);
        p.c[batch * p.c_batch_stride + i + j * p.c_leading] = sum;
      }
    }
  }
}

void Run(const Convolve& convolve) {
  const auto& [shape, input, weights, output, scratch] = convolve.convolution;
  const auto& [batch, channels, filters, groups, y, x] = shape;
  for (const gpu::ConvolutionShape::Axis& axis : {y, x}) {
    const int64_t room = axis.input + 2 * axis.padding - (axis.kernel - 1) * axis.dilation - 1;
    Require(room >= 0 && axis.padding >= 0 && axis.output == room / axis.stride + 1,
            "an output has the size that cuDNN computes");
  }
  Scribble(scratch, kConvolutionScratchBytes);
  const int64_t depth = channels / groups;
  for (int64_t item = 0; item < batch * y.output * x.output * filters; ++item) {
    const int64_t filter = item % filters;
    const int64_t pixel = item / filters;
    float sum = 0;
    for (int64_t tap = 0; tap < y.kernel * x.kernel; ++tap) {
      const int64_t row =
          pixel / x.output % y.output * y.stride - y.padding + tap / x.kernel * y.dilation;
      const int64_t column = pixel % x.output * x.stride - x.padding + tap % x.kernel * x.dilation;
      if (row < 0 || row >= y.input || column < 0 || column >= x.input) continue;
      const int64_t source = (pixel / x.output / y.output * y.input + row) * x.input + column;
      const float* a = input + source * channels + filter / (filters / groups) * depth;
      const float* b = weights + (filter * y.kernel * x.kernel + tap) * depth;
      for (int64_t i = 0; i < depth; ++i) {
        sum += Rounded(a[i], convolve.precision) * Rounded(b[i], convolve.precision);
      }
    }
    output[item] = sum;
  }
}

void Run(const gpu::SortByKey& sort) {
  Scribble(sort.scratch, SortScratchBytes(sort.count));
  const std::span order(static_cast<int64_t*>(sort.scratch.data), sort.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int64_t i) { return std::pair(static_cast<uint64_t>(sort.keys[i]), i); });
  for (int64_t i = 0; i < sort.count; ++i) {
    sort.sorted_keys[i] = sort.keys[order[i]];
    sort.sorted_values[i] = sort.values[order[i]];
  }
}

void Run(const gpu::RunningSum& sum) {
  Scribble(sum.scratch, SortScratchBytes(sum.count));
  std::partial_sum(sum.values, sum.values + sum.count, sum.values);
}

void Run(const ReadClock& read) {
  *read.nanos = std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace

void Execute(const Command& command) {
  std::visit([](const auto& work) { Run(work); }, command);
}

void Require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the simulated GPU requires that %s\n", rule);
  std::abort();
}

}  // namespace stator::simulator
