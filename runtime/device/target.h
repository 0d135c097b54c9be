#pragma once

namespace stator {

// What a device prefers, as passes and the compiler ask it. The defaults are the CPU's.
struct Target {
  // Otherwise inputs and results are copied, and the host's kernels serve only shape arithmetic.
  bool shares_host_memory = true;
  // Otherwise every shape must follow from the request, before the first step.
  bool binds_in_mid_run = true;
  bool packs_weights = true;
  bool wants_winograd_tiles = true;
  bool has_quantized_products = true;
  bool has_causal_attention = true;      // Otherwise its mask is built like any other.
  bool wants_joined_projections = true;  // One product for attention's query, key and value.

  // A second set of kernels, beside simple ones that serve as their reference. What follows needs
  // them.
  bool has_tuned_kernels = false;
  bool wants_fused_norms = false;  // With the sums before them, and RMS norms as one step.
  bool wants_half_storage = false;

  void LeaveOutTunedKernels() {
    has_tuned_kernels = wants_joined_projections = wants_fused_norms = wants_half_storage = false;
  }
};

}  // namespace stator
