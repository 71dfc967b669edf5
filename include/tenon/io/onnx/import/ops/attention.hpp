// Attention and rotary position embeddings.
#pragma once

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// [batch, heads, length, width], from [batch, length, heads * width].
inline Var with_heads(Var x, Index heads) {
  return transpose(reshape_to(x, {extents_of(x, 0, 2), heads, extent_of(x, 2) / heads}),
                   {0, 2, 1, 3});
}

/// [batch, heads, length, width], from that or from [batch, length, heads * width].
inline Var split_heads(Site& site, Var x, std::string_view heads_attribute) {
  if (with_rank(x, 3, 4, "an input").rank() == 4) {
    site.ignore(heads_attribute);
    return x;
  }
  return with_heads(x, site.positive(heads_attribute));
}

/// Undoes `split_heads` if the node's first input needed it.
inline Var merge_heads(Site& site, Var x) {
  if (site.input().rank() == 4) return x;
  return reshape_to(transpose(x, {0, 2, 1, 3}),
                    {extent_of(x, 0), extent_of(x, 2), extent_product(x, {1, 3})});
}

/// Gives each head of the query its own copy of the head of x that its group shares.
inline Var for_each_head(Site& site, Var x, Var query) {
  if (x.extent(1) == 1 || must_equal(x.extent(1), query.extent(1))) return x;
  const Var heads = extent_of(query, 1);
  const Var shared = extent_of(x, 1);
  x = site.checked(x, heads % max(shared, 1) != 0, "the key's heads do not divide the query's");
  return gather(x, range(heads) / (heads / shared), 1);
}

inline Var lengths_in_use(Site& site) {
  return along(with_rank(site.input(6), 1, "'nonpad_kv_seqlen'"), 0, 4);
}

/// Which keys each query may see by position; holds nothing if it sees all.
inline Var visible_keys(Site& site, Var query, Var key) {
  Var visible;
  const auto limit_to = [&](Var allowed) {
    visible = visible.has_value() ? visible & allowed : allowed;
  };
  const Var keys = coordinates(key, 2);
  Var earlier = site.has(4) ? extent_of(site.input(4), 2) : site.graph.integers({0});
  if (site.opset >= 24 && site.has(6)) {
    const Var lengths = lengths_in_use(site);
    limit_to(transpose(keys) < lengths);
    earlier = lengths - extent_of(query, 2);
  }
  const Var ahead = transpose(keys) - (coordinates(query, 2) + earlier);
  if (site.flag("is_causal")) limit_to(ahead <= 0);
  if (const Index left = site.integer("left_window_size", -1); left >= 0) limit_to(ahead >= -left);
  if (const Index right = site.integer("right_window_size", -1); right >= 0)
    limit_to(ahead <= right);
  return visible;
}

/// What is added to the scores; holds nothing if that is zero.
inline Var attention_bias(Site& site, Var query, Var key) {
  const Var zero = site.graph.scalar(query.dtype(), 0);
  Var bias;
  if (site.has(3)) {
    bias = with_rank(site.input(3), 1, 4, "the mask");
    bias =
        bias.dtype() == DType::boolean ? where(bias, zero, -infinity) : cast(bias, query.dtype());
    if (site.opset >= 24 && !must_equal(bias.extent(-1), key.extent(2)))
      bias = pad_axis(bias, bias.rank() - 1, 0, max(extent_of(key, 2) - extent_of(bias, -1), 0),
                      -infinity);
  }
  const Var visible = visible_keys(site, query, key);
  return visible.has_value() ? where(visible, bias.has_value() ? bias : zero, -infinity) : bias;
}

/// The scores at each stage that 'qk_matmul_output_mode' can ask for.
inline Vec<Var> score_stages(Site& site, Var scores, Var bias, double cap) {
  const auto capped = [&](Var x) { return cap == 0 ? x : tanh(x / cap) * cap; };
  const auto biased = [&](Var x) {
    return bias.has_value() ? where(bias == -infinity, 0, x) + bias : x;
  };
  Vec<Var> stages{scores};
  if (site.opset >= 24) {
    stages.push_back(capped(scores));
    stages.push_back(biased(stages[1]));
  } else {
    // ONNX's tests of opset 23 cap after the mask, which must not let a hidden key back in.
    stages.push_back(biased(scores));
    stages.push_back(where(stages[1] == -infinity, stages[1], capped(stages[1])));
  }
  stages.push_back(softmax(stages[2]));
  return stages;
}

inline Var with_past(Site& site, Index input, Index past) {
  const Var now = split_heads(site, site.input(input), "kv_num_heads");
  return site.has(past) ? concat({site.input(past), now}, 2) : now;
}

/// The slots of a cache that are not in use may hold anything, so they are read as zeros.
inline Var without_padding(Site& site, Var cache) {
  if (site.opset < 24 || !site.has(6)) return cache;
  return where(coordinates(cache, 2) < lengths_in_use(site), cache, 0);
}

inline Results import_attention(Site& site) {
  const DType dtype = site.input().dtype();
  const bool is_double = site.dtype("softmax_precision", dtype) == DType::f64;
  const auto precise = [&](Var x) {
    return cast(x, is_double || dtype == DType::f64 ? DType::f64 : DType::f32);
  };
  const Var all_keys = with_past(site, 1, 4);
  const Var all_values = with_past(site, 2, 5);
  Var query = precise(split_heads(site, site.input(), "q_num_heads"));
  const Var key = for_each_head(site, precise(without_padding(site, all_keys)), query);
  const Var value = for_each_head(site, precise(without_padding(site, all_values)), query);
  const Var bias = attention_bias(site, query, key);

  double scale = site.real("scale", 1);
  if (!site.is_set("scale")) {
    if (is_symbolic(query.extent(3)))
      query = query / sqrt(cast(extent_of(query, 3), query.dtype()));
    else scale = 1 / std::sqrt(static_cast<double>(query.extent(3)));
  }
  const double cap = site.real("softcap", 0);
  const Index shown = site.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("attribute 'qk_matmul_output_mode' cannot be ", shown);
  // A query that sees no key gives zeros. Under a causal mask alone, each sees the first.
  const bool may_be_blind = bias.has_value() && (site.has(3) || site.input_count() > 6 ||
                                                 site.is_set("left_window_size"));
  const Var is_blind = may_be_blind ? amax(bias, {-1}, Reduced::keep) == -infinity : Var();
  // Its softmax would be NaN, which the gradient would carry to every key and value.
  const Var safe_bias = may_be_blind ? where(is_blind, 0, bias) : bias;
  const Var scores = matmul(query, transpose(key)) * scale;
  Vec<Var> stages = score_stages(site, scores, bias, cap);
  stages[3] = score_stages(site, scores, safe_bias, cap)[3];
  Var y;
  if (cap != 0 || site.wants(3)) y = matmul(stages[3], value);
  else if (may_be_blind)
    y = site.graph.add(ops::attention, {query, key, value, safe_bias, bias != -infinity},
                       ops::Attention{scale});
  else if (bias.has_value())
    y = site.graph.add(ops::attention, {query, key, value, bias}, ops::Attention{scale});
  else y = site.graph.add(ops::attention, {query, key, value}, ops::Attention{scale});
  if (may_be_blind) {
    y = where(is_blind, 0, y);
    stages[3] = where(is_blind, 0, stages[3]);
  }
  return {cast(merge_heads(site, y), dtype), all_keys, all_values, cast(stages[shown], dtype)};
}

/// Turns pairs of the first `stated` columns of x [batch, heads, length, width], or of all if that
/// is 0. The tables are [batch or 1, length, pairs].
inline Var rotated(Var x, Var cosines, Var sines, bool interleaves, Index stated) {
  const Var width = stated == 0 ? extent_of(x, 3) : x.graph().integers({stated});
  const auto for_all_heads = [](Var table) {
    return unsqueeze(with_rank(at_least_single(table), 3, "a cache, for each position,"), {1});
  };
  const Var cosine = for_all_heads(cosines);
  const Var sine = for_all_heads(sines);

  // The pairs that rotate together lie along one new axis.
  const Index pair_axis = interleaves ? 4 : 3;
  const Var part = slice_between(x, 3, 0, width);
  const Var pairs = reshape(part, interleaves ? shape_with(x, 3, {width / 2, 2})
                                              : shape_with(x, 3, {2, width / 2}));
  const Var first = pick(pairs, 0, pair_axis);
  const Var second = pick(pairs, 1, pair_axis);
  const Var turned =
      stack({first * cosine - second * sine, first * sine + second * cosine}, pair_axis);
  const Var head = reshape(turned, shape_of(part));
  return stated == 0 || stated == x.extent(3) ? head : concat({head, slice(x, 3, stated)}, 3);
}

inline Results import_rotary_embedding(Site& site) {
  const Var x = split_heads(site, site.wide_input(), "num_heads");
  const auto table = [&](Index i) {
    return site.has(3) ? gather(site.input(i), site.input(3)) : site.input(i);
  };
  const Var cosines = table(1);
  return site.narrowed(merge_heads(site, rotated(x, cosines, table(2), site.flag("interleaved"),
                                                 site.integer("rotary_embedding_dim", 0))));
}

inline constexpr Entry attention_entries[] = {
    {"Attention", 23,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision",
     import_attention},
    {"RotaryEmbedding", 23, "interleaved num_heads rotary_embedding_dim", import_rotary_embedding},
};

} // namespace tenon::inline TENON_ABI::detail::importer
