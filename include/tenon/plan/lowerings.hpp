// Every lowering, and every kernel that they emit.
#pragma once

#include <tenon/plan/lower/append.hpp>
#include <tenon/plan/lower/attention.hpp>
#include <tenon/plan/lower/cached_attention.hpp>
#include <tenon/plan/lower/control.hpp>
#include <tenon/plan/lower/conv.hpp>
#include <tenon/plan/lower/fft.hpp>
#include <tenon/plan/lower/indexed.hpp>
#include <tenon/plan/lower/integer.hpp>
#include <tenon/plan/lower/integer_passes.hpp>
#include <tenon/plan/lower/linalg.hpp>
#include <tenon/plan/lower/lines.hpp>
#include <tenon/plan/lower/map.hpp>
#include <tenon/plan/lower/matmul.hpp>
#include <tenon/plan/lower/overlap_add.hpp>
#include <tenon/plan/lower/pad.hpp>
#include <tenon/plan/lower/pool.hpp>
#include <tenon/plan/lower/recurrent.hpp>
#include <tenon/plan/lower/reference.hpp>
#include <tenon/plan/lower/sampling.hpp>
#include <tenon/plan/lower/sequences.hpp>
#include <tenon/plan/lower/sparse.hpp>
#include <tenon/plan/lower/trees.hpp>
#include <tenon/plan/lower/views.hpp>
#include <tenon/plan/lower/window_gradients.hpp>
#include <tenon/plan/lower/wrapping_matmul.hpp>
#include <tenon/plan/pipelines.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

// clang-format off

/// The first that accepts a node gets it.
inline constexpr Lowering lowerings[] = {
    view_lowering,
    concat_lowering,
    append_lowering,
    matmul_lowering,
    thin_transposed_conv_lowering,
    conv_lowering,
    sparse_matmul_lowering,
    sparse_conv_lowering,
    pool_lowering,
    window_gradient_lowering,
    map_lowering,
    softmax_lowering,
    norm_lowering,
    argmax_lowering,
    attention_lowering,
    cached_attention_lowering,
    recurrent_lowering,
    gather_lowering,
    scatter_lowering,
    pad_lowering,
    fft_lowering,
    weighted_gather_lowering,
    bilinear_lowering,
    col2im_lowering,
    cumsum_lowering,
    top_k_lowering,
    wrapping_matmul_lowering,
    control_lowering,
    trees_lowering,
    integer_matmul_lowering,
    integer_conv_lowering,
    scaled_sums_lowering,
    quantize_lowering,
    dequantize_lowering,
    dynamic_quantize_lowering,
    byte_pool_lowering,
    dequantize_matmul_lowering,
    linalg_lowering,
    reference_lowering,
};

using AllKernels = KernelList<
    CopyStep,
    KeepStep,
    PackMatrixStep,
    MatmulStep,
    LinalgStep,
    PackFiltersStep,
    ConvStep,
    PackTransposedFiltersStep,
    TransposedConvStep,
    PackSparseStep,
    PackAllStep,
    MarkReadStep,
    SparseStep,
    UnrolledSparseStep,
    SparseScatterStep,
    NchwNormStep,
    PoolStep,
    PipelineStep,
    FilterGradientStep,
    MaxPoolGradientStep,
    ClampGradientStep,
    MapStep,
    SoftmaxStep,
    NormStep,
    ArgmaxStep,
    AttentionStep,
    CachedAttentionStep,
    RecurrentStep,
    RecurrentVariantStep,
    GatherStep,
    ScatterStep,
    FftTablesStep,
    FftStep,
    WeightedGatherStep,
    RoiAlignStep,
    GridSampleStep,
    OverlapAddStep,
    CumsumStep,
    TopKStep,
    WrappingMatmulStep,
    BeginRepeatStep,
    EndRepeatStep,
    PackTreesStep,
    TreesStep,
    PackIntegersStep,
    IntegerStep,
    ByteMapStep,
    ByteRangeStep,
    BytePoolStep,
    PackNarrowStep,
    NarrowMatmulStep,
    ReferenceStep>;

// clang-format on

inline constexpr int no_lowering = -1;

constexpr int find_lowering(const Graph& graph, const Node& node) {
  int position = 0;
  for (const Lowering& lowering : lowerings) {
    if (lowering.accepts(graph, node)) return position;
    ++position;
  }
  return no_lowering;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
