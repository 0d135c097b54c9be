// Patch extraction, which turns a convolution into a matrix product.
#include <algorithm>

#include "kernels/cpu/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/patches.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stator::kernels::HWY_NAMESPACE {
namespace {

// Runs are often a few floats long, too short to be worth a call to memcpy.
HWY_INLINE void CopyRuns(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                         int64_t runs, int64_t count) {
  for (int64_t run = 0; run < runs; ++run) {
    const float* source = from + run * from_stride;
    float* target = to + run * to_stride;
    if (count < kLanes) {
      Part{count}.CopyLanes(source, target);
      continue;
    }
    Whole::Store(Whole::Load(source), target);
    for (int64_t i = kLanes; i + kLanes < count; i += kLanes) {
      Whole::Store(Whole::Load(source + i), target + i);
    }
    Whole::Store(Whole::Load(source + count - kLanes), target + count - kLanes);
  }
}

// Copies what `pixels` output pixels from (y, x) on see of one plane of the input. They all have
// the same taps within the image, and their patches are `patch_stride` apart.
HWY_INLINE void CopyPlane(const Patches& patches, const float* plane, int64_t y, int64_t x,
                          int64_t pixels, float* patch, int64_t patch_stride) {
  const Window& window = patches.window;
  const int64_t depth = patches.group_channels;
  const TapRange taps_y = plane != nullptr ? window.y.TapsInImage(y) : TapRange();
  const TapRange taps_x = window.x.TapsInImage(x);
  if (taps_y.size() < window.y.kernel || taps_x.size() < window.x.kernel) {
    for (int64_t p = 0; p < pixels; ++p) {
      std::fill_n(patch + p * patch_stride, window.y.kernel * window.x.kernel * depth, 0.0F);
    }
  }
  const bool taps_adjoin = window.x.dilation == 1 && depth == window.channels;
  const int64_t run_taps = taps_adjoin ? taps_x.size() : 1;
  for (int64_t tap_y = taps_y.begin; tap_y < taps_y.end; ++tap_y) {
    const int64_t row = window.y.Source(y, tap_y) * window.x.input;
    for (int64_t tap_x = taps_x.begin; tap_x < taps_x.end; tap_x += run_taps) {
      CopyRuns(plane + (row + window.x.Source(x, tap_x)) * window.channels,
               window.x.stride * window.channels, patch + (tap_y * window.x.kernel + tap_x) * depth,
               patch_stride, pixels, run_taps * depth);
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
  // From the first pixel whose window lies within a row of the image up to here, they all do.
  const int64_t room = window.x.input - 1 - window.x.Source(0, window.x.kernel - 1);
  const int64_t inner_end = room < 0 ? 0 : std::min(room / window.x.stride + 1, window.x.output);
  const int64_t patch_stride = window.z.kernel * patch_size;
  for (int64_t pixel = 0; pixel < patches.pixels;) {
    const bool is_inner = window.x.Source(x, 0) >= 0 && x < inner_end;
    const int64_t pixels = is_inner ? std::min(inner_end - x, patches.pixels - pixel) : 1;
    for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z) {
      const int64_t plane = window.z.Source(z, tap_z);
      const bool exists = plane >= 0 && plane < window.z.input;
      CopyPlane(
          patches, exists ? patches.input + (image * window.z.input + plane) * plane_size : nullptr,
          y, x, pixels, patches.output + pixel * patch_stride + tap_z * patch_size, patch_stride);
    }
    pixel += pixels;
    if ((x += pixels) < window.x.output) continue;
    x = 0;
    if (++y < window.y.output) continue;
    y = 0;
    if (++z < window.z.output) continue;
    z = 0;
    ++image;
  }
}

void AddKernels(KernelSet& set) { set.window.patches = ExtractPatches; }

}  // namespace
}  // namespace stator::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stator::kernels {
HWY_EXPORT(AddKernels);
void AddPatchKernels(KernelSet& set) { HWY_DYNAMIC_DISPATCH(AddKernels)(set); }
}  // namespace stator::kernels
#endif
