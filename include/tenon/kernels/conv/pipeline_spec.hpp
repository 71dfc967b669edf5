// Consecutive layers that run together, and the height of their bands.
#pragma once

#include <tenon/kernels/conv/spec.hpp>
#include <tenon/kernels/pool/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr int max_pipeline_convs = 6;

/// The lines between the stages get half of L2. Every band passes over all the weights, which get a
/// quarter, and the rest is for the first input and the last output.
inline constexpr Index pipeline_buffer_bytes = l2_bytes / 2;
inline constexpr Index pipeline_weight_bytes = l2_bytes / 4;

/// Two-dimensional convolutions, each reading the dense output of the one before, and then perhaps
/// a pooling. Only the last stage may have a residual.
struct PipelineSpec {
  int conv_count = 0;
  ConvSpec convs[max_pipeline_convs] = {};
  bool ends_in_pool = false;
  PoolSpec pool{};

  // The rest is filled in by `tuned`.
  DType type = DType::f32;
  Index band = 0;                         ///< lines of the last stage's output done at once
  Index buffers[max_pipeline_convs] = {}; ///< where in scratch each convolution's lines are kept
  Index scratch_bytes = 0;                ///< for each worker

  constexpr int last() const { return conv_count - (ends_in_pool ? 0 : 1); }
  constexpr const SlidingAxis& height(int stage) const {
    return stage < conv_count ? convs[stage].window.height : pool.window.height;
  }

  /// Makes room for bands of `lines`, and returns how many bytes the buffers take.
  constexpr Index place_buffers(Index lines) {
    band = lines;
    Index start = 0;
    for (int stage = 0; stage < conv_count; ++stage)
      start = greater_of(start, convs[stage].scratch_bytes);
    scratch_bytes = start;
    for (int stage = last() - 1; stage >= 0; --stage) {
      lines = lesser(height(stage + 1).reach(lines), height(stage).output);
      buffers[stage] = scratch_bytes;
      scratch_bytes += round_up(lines * height(stage).out_step * size_of(type), cache_line_bytes);
    }
    return scratch_bytes - start;
  }
};

constexpr PipelineSpec tuned(PipelineSpec spec, DType type) {
  spec.type = type;
  const Index lines = spec.height(spec.last()).output;
  Index band = 1;
  while (band < lines && spec.place_buffers(band + 1) <= pipeline_buffer_bytes) ++band;
  spec.place_buffers(band);
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
