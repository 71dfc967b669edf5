// Convolutions and their transposes write channels-last, and read packed weights.
#pragma once

#include <tenon/kernels/conv/transposed_spec.hpp>
#include <tenon/ops/conv.hpp>
#include <tenon/plan/lower/sliding_window.hpp>
#include <tenon/plan/lower/sparse.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct PackFiltersStep {
  using Spec = ConvSpec;
  static constexpr std::string_view name = "pack_filters";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct PackTransposedFiltersStep {
  using Spec = TransposedConvSpec;
  static constexpr std::string_view name = "pack_transposed_filters";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct ConvStep {
  using Spec = ConvSpec;
  static constexpr std::string_view name = "conv";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

struct TransposedConvStep {
  using Spec = TransposedConvSpec;
  static constexpr std::string_view name = "transposed_conv";
  template <class Holder> static Status run(Holder holder, const Arguments& arguments);
};

/// An image of a few channels is read as it is; anything else, channels-last.
constexpr Placed conv_input(Planner& planner, NodeId id, Index groups) {
  const Node& node = planner.graph[id];
  if (groups == 1 && node.shape[1] <= most_stem_channels && !planner.choice.channels_last)
    return planner.value(id);
  return contiguous_along(planner, id, 1, channels_last(node.rank()));
}

/// A channels-last copy of `image` in which each channel comes `count` times.
constexpr Placed with_repeated_channels(Planner& planner, const Placed& image, Index count) {
  const Ints order = channels_last(image.rank());
  Placed source = image.transposed(order);
  source.shape.push_back(count);
  source.strides.push_back(0);
  Placed repeated = planner.temporary(image.dtype, source.shape);
  planner.emit_copy(source, repeated);
  repeated.shape = image.shape;
  repeated.shape[1] *= count;
  repeated.strides = strides_in_order(repeated.shape, order);
  return repeated;
}

/// Weights are [groups * outputs, inputs, window...], or with the two kinds of channel exchanged.
constexpr ConvSpec describe_conv(const Node& node, const ProductValues& values, Index groups,
                                 bool inputs_first) {
  const Placed& weights = values.b;
  const Index inputs = values.a.shape[1] / groups;
  const Index outputs = values.out.shape[1] / groups;
  return {.batch = values.out.shape[0],
          .groups = groups,
          .in_channels = inputs,
          .out_channels = outputs,
          .window =
              sliding_window(node.attributes.as<Window>(), weights.shape.span().from(2), values),
          .in_channel_step = values.a.shape[1] == 1 ? 1 : values.a.strides[1],
          .in_batch_step = values.a.strides[0],
          .out_batch_step = values.out.strides[0],
          .residual_batch_step = stride_if_present(values.residual, 0),
          .weight_group_step = weights.strides[0] * (inputs_first ? inputs : outputs),
          .weight_out_step = weights.strides[inputs_first ? 1 : 0],
          .weight_in_step = weights.strides[inputs_first ? 0 : 1]};
}

/// Appends all that the packed weights depend on besides their source.
constexpr void append_recipe(Ints& recipe, const ConvSpec& spec) {
  const auto& [depth, height, width] = spec.window;
  recipe.append({static_cast<Index>(spec.method), spec.winograd_tile, spec.panels.vectors,
                 spec.packed_rows(), spec.groups, spec.in_channels, spec.weight_out_step,
                 depth.weight_step, height.weight_step, width.weight_step});
}

/// Winograd's method stays out wherever the options or the rounding ahead forbid it.
constexpr void follow_choice(const Planner& planner, ConvSpec& spec) {
  using enum KernelChoice::Algorithm;
  const KernelChoice::Algorithm algorithm = planner.choice.algorithm;
  if (algorithm == direct) spec.allows_winograd = false;
  spec.pinned_winograd_tile = algorithm == winograd_2   ? 2
                              : algorithm == winograd_4 ? 4
                                                        : planner.options.kernels.winograd_tile;
  spec.pinned_vectors = planner.pinned_vectors();
  spec.pinned = pinned_blocks(planner.choice);
}

constexpr void note_taken(KernelChoice& taken, const ConvSpec& spec) {
  using enum KernelChoice::Algorithm;
  if (spec.method == ConvMethod::depthwise) return note_blocks(taken, 0, {0, spec.block_depth});
  taken.algorithm = spec.winograd_tile == 0   ? direct
                    : spec.winograd_tile == 2 ? winograd_2
                                              : winograd_4;
  note_blocks(taken, spec.panels.vectors,
              {spec.block_rows, lesser(spec.block_depth, spec.depth()), spec.strip});
}

constexpr void emit_conv(Planner& planner, const ConvSpec& described, ProductValues values) {
  const ConvSpec spec = tuned(described, values.out.dtype);
  note_taken(planner.taken, spec);
  Ints recipe;
  append_recipe(recipe, spec);
  values.b = packed_weights<PackFiltersStep>(planner, spec, values.b, recipe, spec.packed_size);
  emit_product<ConvStep>(planner, spec, values, values.out.size() * spec.depth());
}

constexpr void emit_transposed_conv(Planner& planner, const ConvSpec& described,
                                    ProductValues values) {
  const auto& [depth, height, width] = described.window;
  if (depth.stride * height.stride == 1 && width.stride == 1) {
    const ConvPhase only = phase_of(described, 0);
    values.b.offset += only.weight_offset;
    return emit_conv(planner, only.spec, values);
  }
  const TransposedConvSpec spec = tuned(TransposedConvSpec{described}, values.out.dtype);
  Ints recipe;
  for_each_phase(spec, [&](const ConvPhase& phase, Index packed) {
    if (packed == 0) note_taken(planner.taken, phase.spec);
    append_recipe(recipe, phase.spec);
    recipe.append({phase.weight_offset, packed});
  });
  values.b =
      packed_weights<PackTransposedFiltersStep>(planner, spec, values.b, recipe, spec.packed_size);
  emit_product<TransposedConvStep>(
      planner, spec, values, values.a.size() * described.out_channels * described.window.taps());
}

constexpr void lower_conv(Planner& planner, NodeId id) {
  if (lower_if_nchw_conv(planner, id)) return;
  const Node& node = planner.graph[id];
  const Chain& chain = planner.fusion.chain(id);
  const bool transposed = node.is(ops::conv_transpose);
  Index groups = node.attributes.as<ops::Conv>().groups;
  ProductValues values{
      conv_input(planner, node.operands[0], groups), planner.value(node.operands[1]), {}, {}, {}};
  // A few filters for each channel would leave most lanes idle, unless each has its own channel.
  const Index filters = node.shape[1] / groups;
  if (!transposed && groups > 1 && values.a.shape[1] == groups && filters > 1 &&
      filters < lanes_of(node.dtype)) {
    values.a = with_repeated_channels(planner, values.a, filters);
    groups *= filters;
  }
  place_epilogue(planner, chain, channels_last(node.rank()), values);

  ConvSpec spec = describe_conv(node, values, groups, transposed);
  spec.epilogue = chain.epilogue;
  // Before a rounding, Winograd's larger error would change whole steps of the result more often.
  planner.ties.current = id;
  spec.allows_winograd = planner.options.kernels.winograd && !planner.ties.is_ahead();
  spec.is_repacked = !planner.is_constant(values.b);
  follow_choice(planner, spec);
  spec.is_for_amd = plans_for_amd();
  if (transposed) emit_transposed_conv(planner, spec, values);
  else emit_conv(planner, spec, values);
}

constexpr bool is_kernel_conv(const Graph& /*graph*/, const Node& node) {
  return (node.is(ops::conv) || node.is(ops::conv_transpose)) && has_kernel_window(node);
}

inline constexpr Lowering conv_lowering{is_kernel_conv, lower_conv, BiasAxis::channels};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
