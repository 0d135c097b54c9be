// 3 x 3 convolutions of stride 1 by Winograd's minimal filtering, FP32 and channels last.
//
// The output is cut into square tiles. What a tile sees of the input becomes (side + 2)^2 points,
// each point is one matrix product over the channels, and the products become the tile. A side of
// 4 takes a quarter of the multiplications of a direct convolution, and a side of 2 takes 4/9.
// A NaN or an infinity may turn into NaN in any pixel of a tile that sees it, but in no other tile.
#pragma once

#include <cstdint>

#include "kernels/common/window.h"

namespace stator::kernels {

constexpr int64_t WinogradPoints(int64_t side) { return (side + 2) * (side + 2); }

struct WinogradConvolution {
  constexpr int64_t tiles_across() const { return CeilDiv(window.x.output, side); }
  constexpr int64_t tiles_down() const { return CeilDiv(window.y.output, side); }

  int64_t side = 0;  // Of a tile: 2 or 4.
  Window window;
  int64_t filters = 0;
  const float* input = nullptr;
  const float* weights = nullptr;  // As WinogradKernels::pack wrote them.
  float* output = nullptr;
  const float* bias = nullptr;      // Optional.
  const float* residual = nullptr;  // Optional; laid out like the output.
  Activation activation;
};

// Working memory for a run of tiles: a [tiles, channels] and a [tiles, filters] matrix for each
// point. `products` may start one stride below `points` if the points are multiplied in order.
struct WinogradBlock {
  int64_t first_tile = 0;  // Counted through the whole batch.
  int64_t tiles = 0;
  float* points = nullptr;
  float* products = nullptr;
  int64_t stride = 0;  // From one point's matrix to the next.
};

}  // namespace stator::kernels
