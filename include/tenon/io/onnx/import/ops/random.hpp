// Random operators and dropout. Each draws numbers of its own at each place where it runs.
#pragma once

#include <bit>

#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/random.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// An output's name is unique only in the main graph. In a function or a subgraph, how far the
/// import has come tells one use of a node from the next.
inline Hash layer_identity(Site& site) {
  const Graph& root = site.scope.importer.root;
  const Hash name = hash_text(site.output_count() == 0 ? "" : site.node.outputs[0]);
  if (&site.graph == &root && site.scope.context.prefix.empty()) return name;
  return mix(name, IntSpan{root.size(), site.graph.size()});
}

/// Dropout's seed is an integer, of which a float holds 24 bits.
inline float seed_of(Site& site) {
  if (site.node.op_type != "Dropout") return static_cast<float>(site.real("seed", 0));
  return static_cast<float>(site.attribute("seed", AttributeKind::i).i % (1 << 24));
}

/// Uniform or normal numbers of that shape, in float32 or float64. All nodes share the model's
/// random state, and mix into it their seed, or else their identity.
///
/// The derivative of a subgraph runs it again, and must meet the same draws in whichever runtime
/// opens the saved file. So a subgraph only hashes a key from the main graph with its loops' trips.
inline Var drawn(Site& site, Var shape, DType dtype, bool is_normal) {
  ops::Random random{.is_normal = is_normal, .is_seeded = site.is_set("seed")};
  random.stream = random.is_seeded ? std::bit_cast<std::uint32_t>(seed_of(site))
                                   : static_cast<Index>(layer_identity(site) >> 1U);
  Graph& root = site.scope.importer.root;
  const Var state = root.param(random_state_name, Array(DType::i64, {1}));
  const Var like = zeros(dtype == DType::f64 ? DType::f64 : DType::f32, shape);
  if (&site.graph == &root) return root.add(ops::random, {like, state}, random);

  const Var fraction = root.add(ops::random, {zeros(DType::f64, root.integers({1})), state},
                                ops::Random{false, random.stream, random.is_seeded});
  Var key = cast(site.scope.closure.reach(fraction) * 0x1p32, DType::i64);
  for (const Var trip : site.scope.closure.trips())
    key = scrambled(cast(key, DType::u32)) + cast(trip, DType::u32);
  return expand_random({like, key}, {encode(random)})[0];
}

inline Var real_draws(Site& site, Var shape, DType dtype, bool is_normal) {
  if (!is_floating(dtype)) fail("cannot draw ", name_of(dtype), "; 'dtype' must be floating-point");
  Var draws = drawn(site, shape, dtype, is_normal);
  if (is_normal) {
    draws = scaled(draws, site.real("scale", 1));
    return cast(draws + site.real("mean", 0), dtype);
  }
  // With more digits than the type has, a draw could round up to 'high'.
  const double steps = dtype == DType::f16 ? 0x1p11 : 0x1p8;
  if (is_half_type(dtype)) draws = floor(draws * steps) / steps;
  const double low = site.real("low", 0);
  return cast(scaled(draws, site.real("high", 1) - low) + low, dtype);
}

template <bool IsNormal> Results import_random(Site& site) {
  return real_draws(site, site.graph.integers(site.integers("shape")),
                    site.dtype("dtype", DType::f32), IsNormal);
}

template <bool IsNormal> Results import_random_like(Site& site) {
  return real_draws(site, shape_of(site.input()), site.dtype("dtype", site.input().dtype()),
                    IsNormal);
}

inline Results import_bernoulli(Site& site) {
  const Var chance = site.wide_input();
  return cast(drawn(site, shape_of(chance), chance.dtype(), false) < chance,
              site.dtype("dtype", site.input().dtype()));
}

/// Each sample is found by bisection in the running totals of the classes' weights.
inline Results import_multinomial(Site& site) {
  const Var logits = with_rank(site.wide_input(), 2, "the input");
  const Var totals = cumsum(cast(exp(logits - amax(logits, {1}, Reduced::keep)), DType::f64), 1);
  const Var shape = joined(site.graph, {extent_of(logits, 0), site.positive("sample_size", 1)});
  const Var target = drawn(site, shape, DType::f64, false) * slice(totals, 1, -1);
  const Var last = extent_of(logits, 1) - 1;
  const Index most =
      is_symbolic(logits.extent(1)) ? std::numeric_limits<std::int32_t>::max() : logits.extent(1);
  Var chosen = zeros(DType::i64, shape);
  for (auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(most))); step > 0;
       step /= 2) {
    const Var further = min(chosen + step, last);
    chosen = where(gather_elements(totals, further - 1, 1) <= target, further, chosen);
  }
  return cast(chosen, site.dtype("dtype", DType::i32));
}

/// The share of the elements to drop. Holds nothing if the node is known not to train.
inline Var dropout_rate(Site& site) {
  if (site.opset < 12) {
    const double ratio = site.real("ratio", 0.5F);
    const bool trains = site.opset < 7 && !site.flag("is_test", true);
    return trains ? site.graph.scalar(DType::f32, ratio) : Var();
  }
  site.ignore("seed");
  const Var ratio = site.input_or(1, DType::f32, 0.5);
  if (!site.has(2)) return {};
  const Var trains = as_scalar(site.sizing_input(2));
  if (trains->has_integers() && trains->traced[0] == 0) return {};
  return where(trains, at_least_single(as_scalar(ratio)), 0);
}

inline Results import_dropout(Site& site) {
  const Var x = site.input();
  const DType mask_type = site.opset < 10 ? x.dtype() : DType::boolean;
  const Var rate = dropout_rate(site);
  if (!rate.has_value()) {
    if (!site.wants(1)) return x;
    return {x, expand(site.graph.scalar(mask_type, 1), shape_of(x))};
  }
  const Var kept = drawn(site, shape_of(x), DType::f32, false) >= cast(rate, DType::f32);
  const Var real = site.wide_input();
  const Var y = where(kept, real * cast(1 / (1 - rate), real.dtype()), 0);
  return {site.narrowed(y), cast(kept, mask_type)};
}

inline constexpr Entry random_entries[] = {
    {"Bernoulli", 15, "dtype seed", import_bernoulli},
    {"Dropout", 1, "is_test ratio seed", import_dropout},
    {"Multinomial", 7, "dtype sample_size seed", import_multinomial},
    {"RandomNormal", 1, "dtype mean scale seed shape", import_random<true>},
    {"RandomNormalLike", 1, "dtype mean scale seed", import_random_like<true>},
    {"RandomUniform", 1, "dtype high low seed shape", import_random<false>},
    {"RandomUniformLike", 1, "dtype high low seed", import_random_like<false>},
};

} // namespace tenon::inline TENON_ABI::detail::importer
