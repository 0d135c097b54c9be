// Depthwise convolution, pooling and patch extraction. Vectors run along the channels.
#include <algorithm>

#include "kernels/cpu/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/window.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

// Neighbouring output pixels that see the same taps.
struct PixelRun {
  const float* input;    // Under the first tap of the first pixel.
  const float* weights;  // Of that tap.
  float* output;
  int64_t taps_y;
  int64_t taps_x;
  float divisor;
};

template <WindowOp kOp, int kPixels, int kVectors, class Lanes>
HWY_INLINE void ReduceTaps(const ChannelwiseWindow& task, const PixelRun& run, int64_t channel,
                           Lanes lanes) {
  constexpr bool kDepthwise = kOp == WindowOp::kDepthwise;
  const Window& window = task.window;
  const int64_t channels = window.channels;
  const int64_t pixel_step = window.x.stride * channels;
  const int64_t tap_step = window.x.dilation * channels;
  Vector sums[kVectors][kPixels];
  STATOR_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Vector start = kDepthwise && task.bias != nullptr
                             ? lanes.Load(task.bias + channel + v * kLanes)
                             : Splat(kOp == WindowOp::kMax ? -kInfinity : 0);
    STATOR_UNROLL
    for (int p = 0; p < kPixels; ++p) sums[v][p] = start;
  }
  for (int64_t y = 0; y < run.taps_y; ++y) {
    const float* input = run.input + y * window.y.dilation * window.x.input * channels + channel;
    const float* weights =
        kDepthwise ? run.weights + y * window.x.kernel * channels + channel : nullptr;
    for (int64_t x = 0; x < run.taps_x; ++x, input += tap_step) {
      STATOR_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vector weight = kDepthwise ? lanes.Load(weights + v * kLanes) : Splat(0);
        STATOR_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const Vector value = lanes.Load(input + p * pixel_step + v * kLanes);
          Vector& sum = sums[v][p];
          if constexpr (kDepthwise) {
            sum = hn::MulAdd(value, weight, sum);
          } else {
            sum = kOp == WindowOp::kMax ? LargerOf(sum, value) : hn::Add(sum, value);
          }
        }
      }
      if constexpr (kDepthwise) weights += channels;
    }
  }
  const float low = task.activation.low;
  const float high = task.activation.high;
  STATOR_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    STATOR_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      Vector result = sums[v][p];
      if constexpr (kDepthwise) {
        result = Clamped(result, low, high);
      } else if constexpr (kOp != WindowOp::kMax) {
        result = hn::Div(result, Splat(run.divisor));
      }
      lanes.Store(result, run.output + p * channels + channel + v * kLanes);
    }
  }
}

template <WindowOp kOp, int kPixels, int kVectors>
HWY_INLINE void ReducePixels(const ChannelwiseWindow& task, const PixelRun& run) {
  const int64_t channels = task.window.channels;
  int64_t wide = 0;
  for (; wide + kVectors * kLanes <= channels; wide += kVectors * kLanes) {
    ReduceTaps<kOp, kPixels, kVectors>(task, run, wide, Whole());
  }
  ForEachVector(channels - wide, [&](int64_t i, auto lanes) STATOR_INLINE_LAMBDA {
    ReduceTaps<kOp, kPixels, 1>(task, run, wide + i, lanes);
  });
}

template <WindowOp kOp>
void Channelwise(const ChannelwiseWindow& shared_task, int64_t first, int64_t end) {
  // Four pixels share each load of a weight; with two vectors each they keep both FMA units busy.
  constexpr int kPixels = 4;
  const ChannelwiseWindow task = shared_task;  // Stores to the output cannot alias a copy.
  const Window& window = task.window;
  const int64_t row_size = window.x.output * window.channels;
  for (int64_t row = first; row < end; ++row) {
    const int64_t y = row % window.y.output;
    const TapRange taps_y = window.y.TapsInImage(y);
    const int64_t input_row =
        row / window.y.output * window.y.input + window.y.Source(y, taps_y.begin);
    for (int64_t x = 0; x < window.x.output;) {
      const TapRange taps_x = window.x.TapsInImage(x);
      PixelRun run = {.output = task.output + row * row_size + x * window.channels,
                      .divisor = window.Divisor(kOp, y, x)};
      if (taps_y.size() > 0 && taps_x.size() > 0) {
        const int64_t pixel = input_row * window.x.input + window.x.Source(x, taps_x.begin);
        run.input = task.input + pixel * window.channels;
        run.taps_y = taps_y.size();
        run.taps_x = taps_x.size();
        if constexpr (kOp == WindowOp::kDepthwise) {
          run.weights =
              task.weights + (taps_y.begin * window.x.kernel + taps_x.begin) * window.channels;
        }
      }
      const int64_t last = x + kPixels - 1;
      if (taps_x.size() == window.x.kernel && last < window.x.output &&
          window.x.Source(last, window.x.kernel - 1) < window.x.input) {
        ReducePixels<kOp, kPixels, 2>(task, run);
        x += kPixels;
      } else {
        ReducePixels<kOp, 1, 4>(task, run);
        ++x;
      }
    }
    task.activation.ApplyFunction(task.output + row * row_size, row_size);
  }
}

WindowKernels::ChannelwiseFn FindChannelwise(WindowOp op) {
  using enum WindowOp;
  switch (op) {
    case kDepthwise:
      return Channelwise<kDepthwise>;
    case kMax:
      return Channelwise<kMax>;
    case kAverage:
      return Channelwise<kAverage>;
    case kAverageWithPadding:
      return Channelwise<kAverageWithPadding>;
  }
  return nullptr;
}

// Runs are often a few floats long, too short to be worth a call to memcpy.
HWY_INLINE void CopyRun(const float* from, float* to, int64_t count) {
  if (count < kLanes) {
    Part{count}.CopyLanes(from, to);
    return;
  }
  for (int64_t i = 0; i + kLanes < count; i += kLanes) Whole::Store(Whole::Load(from + i), to + i);
  Whole::Store(Whole::Load(from + count - kLanes), to + count - kLanes);
}

// Copies what the output pixel (y, x) sees of one plane of the input.
HWY_INLINE void CopyPlane(const Patches& patches, const float* plane, int64_t y, int64_t x,
                          float* patch) {
  const Window& window = patches.window;
  const int64_t depth = patches.group_channels;
  const TapRange taps_y = window.y.TapsInImage(y);
  const TapRange taps_x = window.x.TapsInImage(x);
  if (taps_y.size() < window.y.kernel || taps_x.size() < window.x.kernel) {
    std::fill_n(patch, window.y.kernel * window.x.kernel * depth, 0.0F);
  }
  const bool taps_adjoin = window.x.dilation == 1 && depth == window.channels;
  const int64_t run_taps = taps_adjoin ? taps_x.size() : 1;
  for (int64_t tap_y = taps_y.begin; tap_y < taps_y.end; ++tap_y) {
    const int64_t row = window.y.Source(y, tap_y) * window.x.input;
    for (int64_t tap_x = taps_x.begin; tap_x < taps_x.end; tap_x += run_taps) {
      CopyRun(plane + (row + window.x.Source(x, tap_x)) * window.channels,
              patch + (tap_y * window.x.kernel + tap_x) * depth, run_taps * depth);
    }
  }
}

void ExtractPatches(const Patches& shared_patches) {
  const Patches patches = shared_patches;  // Stores to the output cannot alias a copy.
  const Window& window = patches.window;
  const int64_t plane_size = window.y.input * window.x.input * window.channels;
  const int64_t patch_size = window.y.kernel * window.x.kernel * patches.group_channels;
  const int64_t first_plane = patches.first_pixel / window.x.output / window.y.output;
  int64_t x = patches.first_pixel % window.x.output;
  int64_t y = patches.first_pixel / window.x.output % window.y.output;
  int64_t z = first_plane % window.z.output;
  int64_t image = first_plane / window.z.output;
  float* patch = patches.output;
  for (int64_t pixel = 0; pixel < patches.pixels; ++pixel) {
    for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z, patch += patch_size) {
      if (const int64_t plane = window.z.Source(z, tap_z); plane >= 0 && plane < window.z.input) {
        CopyPlane(patches, patches.input + (image * window.z.input + plane) * plane_size, y, x,
                  patch);
      } else {
        std::fill_n(patch, patch_size, 0.0F);
      }
    }
    if (++x < window.x.output) continue;
    x = 0;
    if (++y < window.y.output) continue;
    y = 0;
    if (++z < window.z.output) continue;
    z = 0;
    ++image;
  }
}

void AddKernels(KernelSet& set) {
  set.window = {.find_channelwise = FindChannelwise, .patches = ExtractPatches};
}

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddWindowKernels(KernelSet& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
