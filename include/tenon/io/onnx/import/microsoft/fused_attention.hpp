// ONNX Runtime's attention layers and rotary embedding, in the domain com.microsoft.
#pragma once

#include <tenon/io/onnx/import/ops/attention.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline void refuse_flags(Site& site, Span<std::string_view> names) {
  for (const std::string_view name : names)
    if (site.flag(name)) fail(ErrorKind::unsupported, "attribute '", name, "' is not supported");
}

inline void refuse_input(Site& site, Index i, std::string_view name) {
  if (site.has(i)) fail(ErrorKind::unsupported, "input '", name, "' is not supported");
}

/// Each is [batch, heads, length, width], in at least single precision.
struct Heads {
  Var query;
  Var key;
  Var value;
};

/// What is added to the scores, or holds nothing.
inline Var plus_if_given(Var a, Var b) {
  if (!a.has_value() || !b.has_value()) return a.has_value() ? a : b;
  return a + b;
}

/// A scale of 0 stands for the usual one.
inline Var attended(Site& site, const Heads& heads, Var bias) {
  Vec<Var> operands{heads.query, heads.key, heads.value};
  if (bias.has_value()) operands.push_back(bias);
  return add_attention(operands, site.real("scale", 0));
}

inline Var scaled_scores(Site& site, const Heads& heads) {
  const Var scores = matmul(heads.query, transpose(heads.key));
  const double scale = site.real("scale", 0);
  if (scale != 0) return scores * scale;
  return scores / sqrt(cast(extent_of(heads.query, 3), scores.dtype()));
}

/// Which keys a mask lets be seen, as [batch, 1, queries or 1, keys]. A vector holds the end of
/// each sequence, and then, if it is twice as long as the batch, each start.
inline Var keys_in_mask(Site& site, Var given, const Heads& heads) {
  if (given.rank() == 4) fail(ErrorKind::unsupported, "a mask of 4 axes is not supported");
  const Var mask = as_int64(with_rank(given, 1, 3, "the mask"));
  if (mask.rank() > 1) return unsqueeze(mask > 0, mask.rank() == 2 ? Ints{1, 2} : Ints{1});
  const Var batch = extent_of(heads.query, 0);
  const Var count = extent_of(mask, 0);
  const Var fitting = site.checked(mask, (count != batch) & (count != batch * 2),
                                   "a mask of one axis must hold each end, or each end and start");
  const Var bounds = pad_axis(fitting, 0, 0, batch * 2 - count);
  const Var ends = along(slice_between(bounds, 0, 0, batch), 0, 4);
  const Var starts = along(slice_between(bounds, 0, batch, batch * 2), 0, 4);
  const Var keys = range(extent_of(heads.key, 2));
  const Var has_begun = keys >= starts;
  return has_begun & (keys < ends);
}

struct ScoreChanges {
  Var mask = {};
  Var bias = {};
};

/// A masked key is only made unlikely, by 'mask_filter_value'; a later one is hidden altogether.
inline Var score_bias(Site& site, const Heads& heads, const ScoreChanges& changes, Var earlier) {
  constexpr float usual_fill = -10000;
  const Var zero = site.graph.scalar(heads.query.dtype(), 0);
  const double fill = site.real("mask_filter_value", usual_fill);
  Var bias = changes.bias.has_value() ? cast(changes.bias, zero.dtype()) : Var();
  if (changes.mask.has_value())
    bias = plus_if_given(bias, where(keys_in_mask(site, changes.mask, heads), zero, fill));
  if (!site.flag("unidirectional")) return bias;
  const Var is_earlier = range(extent_of(heads.key, 2)) <= coordinates(heads.query, 2) + earlier;
  return where(is_earlier, bias.has_value() ? bias : zero, std::numeric_limits<float>::lowest());
}

/// Self-attention on `projected`, which has the query, the key and the value side by side. `past`
/// and the second result have the keys and the values stacked.
inline Results attend_to_projection(Site& site, Var projected, DType dtype,
                                    const ScoreChanges& changes, Var past) {
  refuse_flags(site, {"do_rotary", "past_present_share_buffer"});
  site.ignore("rotary_embedding_dim");
  const Index width = fixed_extent(projected, 2, "the weight's width");
  const Ints sizes = site.integers("qkv_hidden_sizes", Ints::filled(3, width / 3));
  if (sizes.size() != 3 || !are_within(sizes, 1) || sizes[0] + sizes[1] + sizes[2] != width)
    fail("the query, the key and the value do not make up the weight's ", width, " columns");
  const auto part = [&](Index first, Index count) {
    return with_heads(slice(projected, 2, first, first + count), site.positive("num_heads"));
  };
  Heads heads{part(0, sizes[0]), part(sizes[0], sizes[1]), part(width - sizes[2], sizes[2])};
  Var earlier = site.graph.integers({0});
  if (past.has_value()) {
    earlier = extent_of(with_rank(past, 5, "the past"), 3);
    heads.key = concat({widened(pick(past, 0)), heads.key}, 2);
    heads.value = concat({widened(pick(past, 1)), heads.value}, 2);
  }
  const Var y = attended(site, heads, score_bias(site, heads, changes, earlier));
  const Var merged = cast(merge_heads(site, y), dtype);
  if (!site.wants(1)) return merged;
  return {merged, cast(stack({heads.key, heads.value}, 0), dtype)};
}

inline Results import_packed_attention(Site& site) {
  refuse_input(site, 6, "past_sequence_length");
  const Var product = matmul(with_rank(site.wide_input(), 3, "the input"),
                             with_rank(site.wide_input(1), 2, "the weight"));
  return attend_to_projection(
      site, site.has(2) ? product + site.wide_input(2) : product, site.input().dtype(),
      {site.optional_input(3), site.optional_input(5)}, site.optional_input(4));
}

/// The inputs may be packed along an axis after the heads, and keys and values may have their heads
/// split already, in which case they have had their bias.
inline Heads multi_head_inputs(Site& site) {
  const Index count = site.positive("num_heads");
  Vec<Var> parts;
  Var used = site.graph.integers({0}); // of the bias
  for (Index i = 0; i < 3 && parts.size() < 3; ++i) {
    const Var given = with_rank(site.wide_input(i), 3, 5, join("input ", i));
    if (given.rank() == 4 && i > 0) {
      parts.push_back(given);
      continue;
    }
    const bool is_packed = given.rank() != 3;
    if (is_packed && (given.rank() != 5 || !may_equal(given.extent(3), 3 - i)))
      fail("input ", i, " is ", operands_text({given}), ", which is no known layout");
    for (Index k = 0; k < (is_packed ? 3 - i : 1); ++k) {
      Var x = is_packed ? reshape_to(pick(given, k, 3),
                                     {extents_of(given, 0, 2), extent_product(given, {2, 4})})
                        : given;
      const Var end = used + extent_of(x, 2);
      if (site.has(3)) x = x + slice_between(site.wide_input(3), 0, used, end);
      used = end;
      parts.push_back(with_heads(x, count));
    }
  }
  return {parts[0], parts[1], parts[2]};
}

inline Results import_multi_head_attention(Site& site) {
  refuse_input(site, 8, "past_sequence_length");
  refuse_input(site, 9, "cache_indirection");
  Heads heads = multi_head_inputs(site);
  Var present[] = {site.narrowed(heads.key), site.narrowed(heads.value)};
  Var earlier = site.graph.integers({0});
  if (site.has(6) || site.has(7)) {
    earlier = extent_of(with_rank(site.input(6), 4, "'past_key'"), 2);
    for (const Index i : {0, 1}) present[i] = concat({site.input(6 + i), present[i]}, 2);
    heads.key = at_least_single(present[0]);
    heads.value = at_least_single(present[1]);
  }
  // The last query sees every key, also where there are more new keys than queries.
  const Var is_last = coordinates(heads.query, 2) + 1 == extent_of(heads.query, 2);
  earlier = where(is_last, extent_of(heads.key, 2), earlier);
  const Var bias =
      score_bias(site, heads, {site.optional_input(4), site.optional_input(5)}, earlier);
  const Var y = site.narrowed(merge_heads(site, attended(site, heads, bias)));
  if (!site.wants(3)) return {y, present[0], present[1]};
  return {y, present[0], present[1],
          site.narrowed(plus_if_given(scaled_scores(site, heads), bias))};
}

/// Rotates x by the rows of the caches, inputs `first` and the next, at those positions.
inline Var rotated_at(Site& site, Var x, Var positions, Index first, bool interleaves) {
  const Var cosines = with_rank(site.input(first), 2, "'cos_cache'");
  const Var rows = gather(cosines, positions);
  const bool is_whole = is_symbolic(cosines.extent(1)) && is_symbolic(x.extent(3));
  return rotated(x, rows, gather(site.input(first + 1), positions), interleaves,
                 is_whole ? 0 : 2 * fixed_extent(cosines, 1, "the caches' width"));
}

/// A single position is that of the first token.
inline Results import_cached_rotary_embedding(Site& site) {
  refuse_flags(site, {"is_packed_batching"});
  if (site.real("scale", 1) != 1) fail(ErrorKind::unsupported, "a 'scale' is not supported");
  Var x = with_rank(site.wide_input(), 3, 4, "the input");
  const Index stated = site.integer("rotary_embedding_dim", 0);
  const Var pairs = extent_of(with_rank(site.input(2), 2, "'cos_cache'"), 1);
  if (x.rank() == 4) site.ignore("num_heads");
  else if (site.integer("num_heads", 0) != 0) x = with_heads(x, site.positive("num_heads"));
  else
    x = transpose(reshape(x, shape_with(x, 2, {extent_of(x, 2) / (pairs * 2), pairs * 2})),
                  {0, 2, 1, 3});
  Var positions = with_rank(as_int64(site.input(1)), 0, 2, "'position_ids'");
  if (positions.rank() < 2)
    positions = unsqueeze(range(extent_of(x, 2)) + as_scalar(positions), {0});
  const auto table = [&](Index i) {
    const Var rows = gather(site.input(i), positions);
    return stated == 0 ? rows : slice(rows, -1, 0, stated / 2);
  };
  const Var cosines = table(2);
  return site.narrowed(
      merge_heads(site, rotated(x, cosines, table(3), site.flag("interleaved"), stated)));
}

/// Where the tokens of a `GroupQueryAttention` lie in its caches. Each sequence has its own length,
/// and its new tokens follow its last one, which need not be at the end of the past.
class CacheLayout {
public:
  CacheLayout(Site& site, Var tokens)
      : stored_(site.has(3) ? extent_of(with_rank(site.input(3), 4, "'past_key'"), 2)
                            : site.graph.integers({0})),
        tokens_(tokens), total_(as_vector(as_int64(as_scalar(site.input(6))))) {
    const Var batch = extent_of(site.input(), 0);
    lengths = reshape_to(as_int64(site.input(5)), {batch, 1}) + 1;
    // A first prompt may be padded on the right.
    earlier = where(total_ == tokens, 0, lengths - tokens);
    const Var is_even = (batch == 1) | (stored_ == 0);
    appends_ = folded(as_scalar(is_even & (total_ == stored_ + tokens)));
    const Var is_outside = (earlier < 0) | (earlier > stored_) | (lengths > max(total_, stored_));
    earlier = site.checked(earlier, amax(is_outside | (appends_ & (earlier != stored_))),
                           "'seqlens_k' does not fit the past and 'total_sequence_length'");
  }

  Var lengths; ///< [batch, 1], with the new tokens
  Var earlier; ///< [batch, 1], before them

  /// One sequence just appends to its past, and the inputs' shapes show that.
  Var updated(Var past, Var now) const {
    const Var all = past.has_value() ? concat({past, now}, 2) : now;
    if (appends_->has_integers() && appends_->traced[0] != 0) return all;
    const Var places = range(max(total_, stored_));
    const Var added = places - earlier;
    const Var sources = where(added < 0, places, stored_ + min(added, tokens_));
    const auto rearranged = [](Span<Var> in) -> Vec<Var> {
      const Var shape = shape_with(in[0], 2, {extent_of(in[1], 1)});
      return {
          gather_elements(pad_axis(in[0], 2, 0, 1), expand(unsqueeze(in[1], {1, 3}), shape), 2)};
    };
    if (appends_->has_integers()) return rearranged({all, sources})[0];
    return if_else(
        appends_, {all, sources}, [](Span<Var> in) { return Vec<Var>{in[0]}; }, rearranged)[0];
  }

private:
  Var stored_; ///< the extent of the past
  Var tokens_;
  Var total_;
  Var appends_;
};

/// Without a key, the first input has the query, the key and the value side by side.
inline Heads grouped_query_inputs(Site& site) {
  const Index count = site.positive("num_heads");
  const Index shared = site.positive("kv_num_heads");
  const auto input = [&](Index i) { return with_rank(site.wide_input(i), 3, join("input ", i)); };
  Heads heads;
  if (site.has(1) || site.has(2)) {
    heads = {with_heads(input(0), count), with_heads(input(1), shared),
             with_heads(input(2), shared)};
  } else {
    const Var all = with_heads(input(0), count + 2 * shared);
    heads = {slice(all, 1, 0, count), slice(all, 1, count, count + shared),
             slice(all, 1, count + shared)};
  }
  const auto epsilon = static_cast<float>(site.real("qk_norm_epsilon", 1e-6F));
  const auto normalize = [&](Var& x, Index weight, std::string_view name) {
    const NormOptions options{.epsilon = static_cast<float>(site.real(name, epsilon))};
    if (site.has(weight)) x = rms_norm(x, site.wide_input(weight), options);
  };
  normalize(heads.query, 14, "q_norm_epsilon");
  normalize(heads.key, 15, "k_norm_epsilon");
  return heads;
}

/// The softmax with one more score for each head, the sink, which has no value.
inline Var softmax_with_sink(Var scores, Var sink) {
  const Var column = expand(sink, shape_with(scores, 3, {1}));
  return slice(softmax(concat({scores, column}, 3)), 3, 0, -1);
}

inline Results import_group_query_attention(Site& site) {
  refuse_flags(site, {"sliding_window_cache", "qk_output"});
  refuse_input(site, 12, "k_scale");
  refuse_input(site, 13, "v_scale");
  refuse_input(site, 16, "query_seqlens");
  for (const std::string_view name : {"k_quant_type", "v_quant_type"})
    if (site.choice(name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) != "NONE")
      fail(ErrorKind::unsupported, "a quantised cache is not supported");
  site.ignore("kv_cache_bit_width");

  Heads heads = grouped_query_inputs(site);
  const Var tokens = extent_of(heads.query, 2);
  const CacheLayout layout(site, tokens);
  const Var places = layout.earlier + range(tokens);
  const bool interleaves = site.flag("rotary_interleaved");
  if (site.flag("do_rotary")) {
    const Var positions = site.has(9) ? with_rank(site.input(9), 2, "'position_ids'") : places;
    heads.query = rotated_at(site, heads.query, positions, 7, interleaves);
    heads.key = rotated_at(site, heads.key, positions, 7, interleaves);
  }
  const Var keys = layout.updated(site.optional_input(3), site.narrowed(heads.key));
  const Var values = layout.updated(site.optional_input(4), site.narrowed(heads.value));
  heads.key = for_each_head(site, at_least_single(keys), heads.query);
  heads.value = for_each_head(site, at_least_single(values), heads.query);

  const Var slots = range(extent_of(keys, 2));
  const Var behind = unsqueeze(places, {1, 3}) - slots;
  Var is_visible = slots < unsqueeze(layout.lengths, {2, 3});
  if (site.flag("causal", true)) is_visible = is_visible & (behind >= 0);
  // Padding that its window leaves with no key sees itself, since NaN would spread from it.
  if (const Index window = site.integer("local_window_size", -1); window > 0)
    is_visible = (is_visible & (behind < window)) | (behind == 0);
  Var added = site.graph.scalar(heads.query.dtype(), 0);
  if (site.has(10)) {
    added = with_rank(site.wide_input(10), 4, "'attention_bias'");
    added = pad_axis(added, 3, 0, extent_of(keys, 2) - extent_of(added, 3));
  }
  const Var bias = where(is_visible, added, -infinity);

  const double cap = site.real("softcap", 0);
  const bool has_sink = site.integer("smooth_softmax", 0) == 1 || site.has(11);
  Var y;
  if (cap > 0 || has_sink) {
    Var scores = scaled_scores(site, heads);
    if (cap > 0) scores = tanh(scores / cap) * cap;
    scores = where(is_visible, scores, 0) + bias;
    const Var sink = site.has(11) ? along(with_rank(site.wide_input(11), 1, "'head_sink'"), 1, 4)
                                  : site.graph.scalar(scores.dtype(), 0);
    y = matmul(has_sink ? softmax_with_sink(scores, sink) : softmax(scores), heads.value);
  } else {
    y = attended(site, heads, bias);
  }
  return {site.narrowed(merge_heads(site, y)), keys, values};
}

inline constexpr Entry fused_attention_entries[] = {
    {"com.microsoft.Attention", 1,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     import_packed_attention},
    {"com.microsoft.GroupQueryAttention", 1,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type",
     import_group_query_attention},
    {"com.microsoft.MultiHeadAttention", 1, "mask_filter_value num_heads scale unidirectional",
     import_multi_head_attention},
    {"com.microsoft.RotaryEmbedding", 1,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     import_cached_rotary_embedding},
};

} // namespace tenon::inline TENON_ABI::detail::importer
