// Max and average pooling, over any number of spatial axes.
#pragma once

#include <tenon/ops/reduce.hpp>
#include <tenon/ops/window.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct Pool : detail::Window {
  IntSpan window = {};
  bool rounds_up = false; ///< keep a last, partial window
  TENON_ATTRIBUTES(strides, pads, dilations, window, rounds_up)
};

struct AveragePool : Pool {
  bool counts_padding = false;
  TENON_ATTRIBUTES(strides, pads, dilations, window, rounds_up, counts_padding)
};
} // namespace ops

namespace detail {

constexpr void infer_pool(Inference& in) {
  const auto window = in.attributes.as<Window>();
  const IntSpan kernel = in.attributes.as<ops::Pool>().window;
  if (!in.require(is_static(kernel), "window is empty or too large") ||
      !require_window(in, window, kernel))
    return;
  Ints shape = in[0].shape.first(2);
  if (append_window_counts(in, shape, window, kernel, in.attributes.as<ops::Pool>().rounds_up))
    in.result(in[0].dtype, shape);
}

TENON_DECL void reference_pool(Reduction reduction, const Call& call);

constexpr bool pad_pool(Padding& in) { return is_static(in[0].shape.from(2)); }

template <bool IsAverage> constexpr bool spell_pool(Spelling& out) {
  const auto pool = out.node.attributes.as<ops::Pool>();
  Text options;
  spell_option(options, "window", pool.window, 0);
  spell_window(options, pool, 0);
  if (pool.rounds_up) options += ", .rounds_up = true";
  if (IsAverage && out.node.attributes.as<ops::AveragePool>().counts_padding)
    options += ", .counts_padding = true";
  return call_with_window(out, options);
}

} // namespace detail

namespace ops {

inline constexpr Op max_pool = detail::built_in(
    {.name = "max_pool",
     .attributes = fields_of<Pool>,
     .infer = detail::infer_pool,
     .reference = [](const Call& call) { detail::reference_pool(detail::Reduction::max, call); },
     .padding = detail::pad_pool,
     .spell = detail::spell_pool<false>});

inline constexpr Op average_pool = detail::built_in(
    {.name = "average_pool",
     .attributes = fields_of<AveragePool>,
     .infer =
         [](Inference& in) {
           if (detail::require_floating(in)) detail::infer_pool(in);
         },
     .reference = [](const Call& call) { detail::reference_pool(detail::Reduction::mean, call); },
     .padding = detail::pad_pool,
     .spell = detail::spell_pool<true>});

} // namespace ops

/// By default windows do not overlap: `max_pool<{.window = 3}>(x)` has a stride of 3.
struct PoolOptions {
  PerAxis window = 2;
  PerAxis stride = window;
  PerAxis pad = 0;
  PerAxis dilation = 1;
  bool rounds_up = false;      ///< keep a last, partial window
  bool counts_padding = false; ///< whether padding counts toward an average's divisor
};

namespace detail {

constexpr Var add_pool(const Op& op, Var x, const PoolOptions& options) {
  const Index axes = x.rank() - 2;
  const Ints strides = options.stride.spread(axes, axes);
  const Ints pads = options.pad.spread(axes, 2 * axes);
  const Ints dilations = options.dilation.spread(axes, axes);
  const Ints window = options.window.spread(axes, axes);
  const ops::Pool pool{{strides, pads, dilations}, window, options.rounds_up};
  if (op == ops::max_pool) return x.graph().add(op, {x}, pool);
  return x.graph().add(op, {x}, ops::AveragePool{pool, options.counts_padding});
}
} // namespace detail

/// The largest element of each window of x, which is [batch, channels, space...]. Padding never
/// wins, and NaN always does.
///
///     max_pool<{.window = 3, .stride = 2, .pad = 1}>(image)
constexpr Var max_pool(Var x, const PoolOptions& options = {}) {
  return detail::add_pool(ops::max_pool, x, options);
}
TENON_TYPED(max_pool, (PoolOptions Options = {}), Options)

/// The mean of each window: `average_pool<{.window = 2}>(image)` halves an image.
constexpr Var average_pool(Var x, const PoolOptions& options = {}) {
  return detail::add_pool(ops::average_pool, x, options);
}

TENON_TYPED(average_pool, (PoolOptions Options = {}), Options)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/pool.ipp>
#endif
