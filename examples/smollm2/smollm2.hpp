// SmolLM2-135M, with the weight names of its published safetensors. The compiler checks every
// shape; the layers are alike, so it checks one, and a loop adds all thirty to the graph.
#pragma once

#include <cmath>
#include <limits>

#include <tenon/tenon.hpp>

namespace smollm2 {

using namespace tenon;

constexpr int layers = 30;
constexpr Index words = 49152;
constexpr Index features = 576;
constexpr Index inner_features = 1536;
constexpr Index groups = 3;     // each has one head of keys and one of values,
constexpr Index group_size = 3; // which so many heads of queries share
constexpr Index width = 64;
constexpr double longest_wave = 100000;

constexpr Index tokens = dynamic<0>; // in this run
constexpr Index past = dynamic<1>;   // in those before

using Features = Value<float, tokens, features>;

/// What every layer needs to know of where the tokens are.
struct Places {
  Value<float, tokens, width / 2> cos;
  Value<float, tokens, width / 2> sin;
  Value<float, tokens, unknown> mask;
};

inline Places places_of(Value<Index, tokens> ids) {
  Graph& g = ids.graph();
  const auto earlier = state<Index, past>(g, "positions");
  const auto positions = cumsum(full_like(ids, 1)) + (shape_of(earlier) - 1);
  const auto all = concat<0>(earlier, positions);
  update(earlier, all);

  Vec<float> rates;
  for (int i = 0; i < width; i += 2)
    rates.push_back(static_cast<float>(std::pow(longest_wave, -i / double{width})));
  const auto angles = cast<float>(unsqueeze<1>(positions)) * constant<float, width / 2>(g, rates);
  const auto hidden = constant<float>(g, {-std::numeric_limits<float>::infinity()});
  return {cos(angles), sin(angles), where(all <= unsqueeze<1>(positions), 0, hidden)};
}

/// The weights stay in 16 bits, as published, and the products widen them as they go.
template <Index... Extents> auto weight(Graph& g, const Text& name) {
  return param<BFloat16, Extents...>(g, name + ".weight");
}

template <Index Outputs> auto project(auto x, const Text& name) {
  return linear(x, cast<float>(weight<Outputs, x.extent(-1)>(x.graph(), name)));
}

auto normalise(auto x, const Text& name) {
  return rms_norm(x, cast<float>(weight<features>(x.graph(), name)));
}

/// [groups, Heads, tokens, width]
template <Index Heads> auto heads(Features x, const Text& name) {
  const auto all = project<groups * Heads * width>(x, name);
  return transpose<1, 2, 0, 3>(reshape<tokens, groups, Heads, width>(all));
}

auto rotate(auto x, const Places& places) {
  const auto first = slice<3, 0, width / 2>(x);
  const auto second = slice<3, width / 2>(x);
  return concat<3>(first * places.cos - second * places.sin,
                   second * places.cos + first * places.sin);
}

/// `x` after all that earlier runs gave it. A session appends to this in place.
inline auto cached(Value<float, groups, 1, tokens, width> x, const Text& name) {
  const auto cache = state<float, groups, 1, past, width>(x.graph(), name);
  const auto all = concat<2>(cache, x);
  update(cache, all);
  return all;
}

inline Features attend(Features x, const Places& places, const Text& name) {
  const auto query = rotate(heads<group_size>(x, name + ".q_proj"), places);
  const auto keys = cached(rotate(heads<1>(x, name + ".k_proj"), places), name + ".keys");
  const auto values = cached(heads<1>(x, name + ".v_proj"), name + ".values");
  const auto mixed = transpose<2, 0, 1, 3>(attention(query, keys, values, places.mask));
  return project<features>(reshape<tokens, features>(mixed), name + ".o_proj");
}

inline Features feed_forward(Features x, const Text& name) {
  const auto gate = silu(project<inner_features>(x, name + ".gate_proj"));
  return project<features>(gate * project<inner_features>(x, name + ".up_proj"),
                           name + ".down_proj");
}

/// Takes the next tokens of a text, and gives the likeliest one to follow them.
inline Graph declare() {
  Graph g;
  const auto ids = input<Index, tokens>(g, "ids");
  const Places places = places_of(ids);
  const auto table = weight<words, features>(g, "model.embed_tokens");
  Features x = cast<float>(gather(table, ids));
  for (int i = 0; i < layers; ++i) {
    const Text name("model.layers.", i);
    x = x + attend(normalise(x, name + ".input_layernorm"), places, name + ".self_attn");
    x = x + feed_forward(normalise(x, name + ".post_attention_layernorm"), name + ".mlp");
  }
  const auto last = normalise(gather(x, constant<Index, 1>(g, {-1})), "model.norm");
  output(g, "next", argmax(linear(last, cast<float>(table))));
  return g;
}

} // namespace smollm2
