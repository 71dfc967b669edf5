// Layers of recent language models: state-space convolutions, linear attention and experts.
#pragma once

#include <tenon/io/onnx/import/ops/convolution.hpp>
#include <tenon/ops/non_zero.hpp>
#include <tenon/ops/unique.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// The taps are few, so the sum of shifted products is one pass over any layout.
inline Var causal_sums(Var history, Var weight, Index dilation, Var length) {
  Var total;
  for (Index tap = 0; tap < weight.extent(2); ++tap) {
    const Var term =
        slice_between(history, 2, tap * dilation, length + tap * dilation) * pick(weight, tap, 2);
    total = total.has_value() ? total + term : term;
  }
  return total;
}

inline Results import_causal_conv_with_state(Site& site) {
  constexpr Index most_taps_as_products = 8;
  const Var x = with_rank(site.input(), 3, "the input");
  const Var weight = with_rank(site.wide_input(1), 3, "the weight");
  const Index channels = fixed_extent(weight, 0, "the number of channels");
  const Index taps = fixed_extent(weight, 2, "the kernel's size");
  const Index dilation = site.positive("dilation", 1);
  if (taps < 1 || !are_within({taps}, 1) || weight.extent(1) != 1 ||
      !may_equal(x.extent(1), channels))
    fail("the weight does not fit the input: ", operands_text({x, weight}));
  const Index reach = (taps - 1) * dilation;
  const Var past_shape = shape_with(x, 2, {reach});
  const Var past = site.has(3) ? reshape(site.input(3), past_shape) : zeros(x.dtype(), past_shape);
  const Var history = concat({past, x}, 2);
  const Var length = extent_of(x, 2);
  const Var wide = at_least_single(history);
  Var y;
  if (taps <= most_taps_as_products || x.extent(2) == 0)
    y = causal_sums(wide, weight, dilation, length);
  else
    y = site.graph.add(ops::conv, {wide, weight},
                       ops::Conv{{IntSpan{1}, IntSpan{0, 0}, IntSpan{dilation}}, channels});
  y = with_bias(site, y, 2);
  if (site.choice("activation", {"none", "silu", "swish"}) != "none") y = silu(y);
  return {site.narrowed(y), reach == 0 ? past : slice(history, 2, -reach)};
}

/// Input `i`, which is [batch, tokens, heads * width], as float32 [batch, tokens, heads, width].
inline Var by_heads(Site& site, Index i, Index heads) {
  const Var x = cast(with_rank(site.input(i), 3, join("input ", i)), DType::f32);
  return reshape(x, shape_with(x, 2, {heads, extent_of(x, 2) / heads}));
}

/// One matrix for each head is decayed, corrected and read, token by token.
inline Results import_linear_attention(Site& site) {
  site.ignore("chunk_size"); // It is only a hint.
  const std::string_view rule =
      site.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool is_gated = rule.starts_with("gated");
  const bool is_delta = rule.ends_with("delta");
  if (site.has(4) != is_gated || site.has(5) != is_delta)
    fail("the rule '", rule, "' takes ", is_gated ? "a" : "no", " decay and ",
         is_delta ? "a" : "no", " beta");
  const Index query_heads = site.positive("q_num_heads");
  const Index key_heads = site.positive("kv_num_heads");
  const bool has_more_values = site.integer("v_num_heads", 0) != 0;
  const Index heads = has_more_values ? site.positive("v_num_heads") : key_heads;
  if (heads % key_heads != 0 || query_heads % key_heads != 0 ||
      (has_more_values && query_heads != key_heads))
    fail("the numbers of heads do not divide one another");

  // Each is [batch, tokens, heads, rows, columns], so that a token's is a batch of matrices.
  const auto for_each_state = [&](Var x) {
    if (heads == key_heads) return x;
    return gather(x, range(site.graph.integers({heads})) / (heads / key_heads), 2);
  };
  const Var grouped = by_heads(site, 0, key_heads);
  const Var key = unsqueeze(for_each_state(by_heads(site, 1, key_heads)), {3});
  const Var value = unsqueeze(by_heads(site, 2, heads), {3});
  const Var width = extent_of(key, 4);
  const Var query =
      for_each_state(reshape(grouped, shape_with(grouped, 3, {query_heads / key_heads, width})));
  Vec<Var> sequences{query, key, value};
  if (is_gated) sequences.push_back(unsqueeze(exp(by_heads(site, 4, heads)), {4}));
  if (is_delta) sequences.push_back(unsqueeze(by_heads(site, 5, 1), {4}));
  if (is_delta) sequences.back() = move_axis(sequences.back(), 3, 2);

  const Var batch = extent_of(query, 0);
  const Var tokens = extent_of(query, 1);
  const Var state_shape = joined(site.graph, {batch, heads, width, extent_of(value, 4)});
  const Var first = site.has(3) ? reshape(cast(site.input(3), DType::f32), state_shape)
                                : zeros(DType::f32, state_shape);
  const auto step = [&](Var token, Span<Var> carried, Span<Var> all) {
    const auto now = [&](Index i) { return gather(all[i], token, 1); };
    const Var decayed = is_gated ? carried[0] * now(3) : carried[0];
    const Var update = is_delta ? (now(2) - matmul(now(1), decayed)) * now(all.size() - 1) : now(2);
    const Var state = decayed + transpose(now(1)) * update;
    Vec<Var> results{token.graph().scalar(DType::boolean, true), state, matmul(now(0), state)};
    if (site.wants(2)) results.push_back(state);
    return results;
  };
  const Vec<Var> results = loop(tokens, {first}, sequences, step);

  const Var packed_width = extent_of(value, 4) * greater_of(heads, query_heads);
  const Var read = move_axis(reshape_to(results[1], {tokens, batch, packed_width}), 0, 1);
  const double scale = site.real("scale", 0);
  const Var y = scale != 0 ? read * scale : read / sqrt(cast(width, DType::f32));
  const DType state_type = site.input(site.has(3) ? 3 : 0).dtype();
  Vec<Var> outputs{site.narrowed(y), cast(results[0], state_type)};
  if (site.wants(2))
    outputs.push_back(
        cast(move_axis(reshape_to(results[2], {tokens, state_shape}), 0, 1), state_type));
  return outputs;
}

/// Each group that is chosen multiplies all of its tokens at once.
inline Results import_grouped_matmul(Site& site) {
  const Var x = with_rank(site.wide_input(), 2, "the input");
  const Var weights = with_rank(site.wide_input(1), 3, "'weights'");
  const Var choices = with_rank(as_int64(site.input(2)), 2, "'group_indices'");
  const bool transposes = site.flag("transB");
  const Var flat = reshape_to(choices, {count_of(choices, 0, 2)});
  const Var groups = unique(flat, true).values;
  const Var columns = extent_of(weights, transposes ? 1 : 2);
  const auto step = [&](Var i, Span<Var> carried, Span<Var> given) -> Vec<Var> {
    const Var group = gather(given[0], i);
    const Var places = transpose(non_zero(given[1] == group));
    const Var rows = gather(given[2], squeeze(places, {1}) / given[3]);
    const Var weight = gather(given[4], group);
    const Var products = matmul(rows, transposes ? transpose(weight) : weight);
    return {i.graph().scalar(DType::boolean, true), scatter_nd(carried[0], places, products)};
  };
  const Var none = zeros(x.dtype(), joined(site.graph, {extent_of(flat, 0), columns}));
  const Var all = loop(extent_of(groups, 0), {none},
                       {groups, flat, x, extent_of(choices, 1), weights}, step)[0];
  const Var y = reshape_to(all, {extent_of(x, 0), extent_of(choices, 1), columns});
  if (!site.has(3)) return site.narrowed(y);
  return site.narrowed(y + gather(with_rank(site.wide_input(3), 2, "'bias'"), choices));
}

inline constexpr Entry language_layer_entries[] = {
    {"CausalConvWithState", 27, "activation dilation", import_causal_conv_with_state},
    {"GroupedMatMul", 29, "transB", import_grouped_matmul},
    {"LinearAttention", 27, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     import_linear_attention},
    {"com.microsoft.CausalConvWithState", 1, "activation dilation ndim",
     [](Site& site) {
       if (site.integer("ndim", 1) != 1)
         fail(ErrorKind::unsupported, "only one spatial axis is supported");
       return import_causal_conv_with_state(site);
     }},
    {"com.microsoft.LinearAttention", 1, "chunk_size kv_num_heads q_num_heads scale update_rule",
     import_linear_attention},
};

} // namespace tenon::inline TENON_ABI::detail::importer
