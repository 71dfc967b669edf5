// What steers the planner.
#pragma once

#include <tenon/core/error.hpp>
#include <tenon/core/vec.hpp>

namespace tenon::inline TENON_ABI {

/// The choices that a user has over kernels: `Session(graph, {.kernels = {.winograd = false}})`.
struct KernelOptions {
  /// Allows Winograd convolution wherever it is right to within rounding. It multiplies less, but
  /// its packed weights are up to 4.6 times as large.
  bool winograd = true;
  /// Pins every 3x3 convolution that can use it to Winograd tiles of 2 or 4 outputs a side. Zero
  /// leaves the choice to the cost model.
  int winograd_tile = 0;
  /// Pins the width of the register tile of products and convolutions, in vectors, up to what the
  /// registers hold. Zero leaves it to the cost model.
  int tile_vectors = 0;
  /// Packs the weights once, at load. Otherwise each call packs each layer's as it gets there,
  /// which takes longer but keeps no second copy of them.
  bool prepack = true;
};

namespace detail {

constexpr void require_valid(const KernelOptions& options) {
  if (options.winograd_tile != 0 && options.winograd_tile != 2 && options.winograd_tile != 4)
    fail(ErrorKind::bad_input, "winograd_tile must be 0, 2 or 4, not ", options.winograd_tile);
  if (options.tile_vectors < 0)
    fail(ErrorKind::bad_input, "tile_vectors must not be negative: ", options.tile_vectors);
}

struct PlanOptions {
  KernelOptions kernels = {};
  /// For each input and each output; where empty, all are dense.
  Vec<Ints> input_strides = {};
  Vec<Ints> output_strides = {};
  /// Only for outputs that are dense, aligned and apart from the inputs, in a plan without loops.
  bool borrows_outputs = false;
};

} // namespace detail
} // namespace tenon::inline TENON_ABI
