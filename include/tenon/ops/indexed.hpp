// Reading and writing single elements or slices at positions that the data gives.
#pragma once

#include <tenon/ops/precision.hpp>

namespace tenon::inline TENON_ABI {

/// What a scatter does with the element that is already there. Updates apply in row-major order.
enum class Combine : std::uint8_t { replace, add, mul, min, max };

namespace ops {
struct ScatterElements : Axis {
  Combine combine = {};
  TENON_ATTRIBUTES(axis, combine)
};

struct GatherNd {
  Index batch_axes = 0;
  TENON_ATTRIBUTES(batch_axes)
};

struct ScatterNd {
  Combine combine = {};
  TENON_ATTRIBUTES(combine)
};
} // namespace ops

namespace detail {

constexpr bool require_element_indices(Inference& in) {
  const Index axis = in.attributes.as<ops::Axis>().axis;
  if (!require_axis(in, axis, in[0].rank()) || !require_indices(in, 1) ||
      !in.require(in[1].rank() == in[0].rank(), "ranks differ"))
    return false;
  for (Index other = 0; other < in[0].rank(); ++other) {
    const Index have = in[0].shape[other];
    const Index want = in[1].shape[other];
    if (!in.require(other == axis || !is_static({have, want}) || want <= have,
                    "indices exceed the data"))
      return false;
  }
  return true;
}

/// Gives the shape of the slices that operand 1's tuples pick from operand 0.
constexpr bool require_index_tuples(Inference& in, Index batch_axes, Ints& picked) {
  const IntSpan data = in[0].shape;
  const IntSpan indices = in[1].shape;
  if (!require_indices(in, 1) ||
      !in.require(batch_axes >= 0 && batch_axes < indices.size(), "indices have too few axes") ||
      !in.require(!is_symbolic(indices.back()), "index tuples vary in length") ||
      !in.require(batch_axes + indices.back() <= data.size(), "index tuples are too long") ||
      !in.require(may_equal(data.first(batch_axes), indices.first(batch_axes)),
                  "batch extents differ"))
    return false;
  picked = concatenated(indices.first(indices.size() - 1), data.from(batch_axes + indices.back()));
  return true;
}

constexpr void infer_scatter(Inference& in, IntSpan picked, Combine combine) {
  if (in.require(in[2].dtype == in[0].dtype, "element types differ") &&
      in.require(may_equal(in[2].shape, picked), "updates do not fit the indices") &&
      in.require(combine <= Combine::max, "unknown way to combine"))
    in.result(in[0].dtype, in[0].shape);
}

constexpr void infer_gather_elements(Inference& in) {
  if (require_element_indices(in)) in.result(in[0].dtype, in[1].shape);
}
TENON_DECL void reference_gather_elements(const Call& call);

constexpr void infer_scatter_elements(Inference& in) {
  if (require_element_indices(in))
    infer_scatter(in, in[1].shape, in.attributes.as<ops::ScatterElements>().combine);
}
TENON_DECL void reference_scatter_elements(const Call& call);

constexpr void infer_gather_nd(Inference& in) {
  Ints picked;
  if (require_index_tuples(in, in.attributes.as<ops::GatherNd>().batch_axes, picked))
    in.result(in[0].dtype, picked);
}
TENON_DECL void reference_gather_nd(const Call& call);

constexpr void infer_scatter_nd(Inference& in) {
  Ints picked;
  if (require_index_tuples(in, 0, picked))
    infer_scatter(in, picked, in.attributes.as<ops::ScatterNd>().combine);
}
TENON_DECL void reference_scatter_nd(const Call& call);

constexpr bool pad_scatter_elements(Padding& in) {
  in.treatment = Padding::Treatment::scatter;
  return true;
}

/// The typed functions add and multiply 16-bit floats in single precision, and the operators do
/// not.
constexpr bool spell_scatter(Spelling& out, const Text& first_arguments, Combine combine) {
  constexpr std::string_view names[] = {"replace", "add", "mul", "min", "max"};
  return !is_half_type(out.node.dtype) &&
         out.call(out.node.op->name,
                  Text(first_arguments, "Combine::", names[static_cast<int>(combine)]));
}
constexpr bool spell_scatter_elements(Spelling& out) {
  const auto scatter = out.node.attributes.as<ops::ScatterElements>();
  return spell_scatter(out, Text(scatter.axis, ", "), scatter.combine);
}
constexpr bool spell_scatter_nd(Spelling& out) {
  return spell_scatter(out, {}, out.node.attributes.as<ops::ScatterNd>().combine);
}

} // namespace detail

namespace ops {

/// (x, indices): NumPy's `take_along_axis`.
inline constexpr Op gather_elements =
    detail::built_in({.name = "gather_elements",
                      .min_operands = 2,
                      .attributes = fields_of<Axis>,
                      .infer = detail::infer_gather_elements,
                      .reference = detail::reference_gather_elements,
                      .padding = detail::resolves_indices,
                      .spell = detail::spell_as_defined});

/// (x, indices, updates): x with the elements that `gather_elements` would read updated.
inline constexpr Op scatter_elements =
    detail::built_in({.name = "scatter_elements",
                      .min_operands = 3,
                      .attributes = fields_of<ScatterElements>,
                      .infer = detail::infer_scatter_elements,
                      .reference = detail::reference_scatter_elements,
                      .padding = detail::pad_scatter_elements,
                      .spell = detail::spell_scatter_elements});

/// (x, indices): the last axis of `indices` holds positions on x's axes after the batch axes.
inline constexpr Op gather_nd = detail::built_in({.name = "gather_nd",
                                                  .min_operands = 2,
                                                  .attributes = fields_of<GatherNd>,
                                                  .infer = detail::infer_gather_nd,
                                                  .reference = detail::reference_gather_nd,
                                                  .spell = detail::spell_as_defined});

/// (x, indices, updates): x with the slices that `gather_nd` would read updated.
inline constexpr Op scatter_nd = detail::built_in({.name = "scatter_nd",
                                                   .min_operands = 3,
                                                   .attributes = fields_of<ScatterNd>,
                                                   .infer = detail::infer_scatter_nd,
                                                   .reference = detail::reference_scatter_nd,
                                                   .spell = detail::spell_scatter_nd});

} // namespace ops

namespace detail {

constexpr Combine combine_of(const Node& scatter) {
  if (scatter.is(ops::scatter_nd)) return scatter.attributes.as<ops::ScatterNd>().combine;
  return scatter.attributes.as<ops::ScatterElements>().combine;
}

/// Sums and products of 16-bit floats are gathered in single precision.
constexpr Var add_scatter(const Op& op, Var x, Var indices, Var updates, Combine combine,
                          const auto& attributes) {
  const auto into = [&](Var data, Var values) {
    return x.graph().add(op, {data, indices, values}, attributes);
  };
  const bool rounds = combine == Combine::add || combine == Combine::mul;
  if (!rounds || updates.dtype() != x.dtype()) return into(x, updates);
  return rounded_once(x, [&](Var data) { return into(data, at_least_single(updates)); });
}

} // namespace detail

/// PyTorch's `gather`: `gather_elements<1>(x, at)(i, j)` is `x(i, at(i, j))`. Here and below, an
/// index out of range is an `Error`.
constexpr Var gather_elements(Var x, Var indices, Index axis = 0) {
  return x.graph().add(ops::gather_elements, {x, indices},
                       ops::Axis{detail::absolute_axis(axis, x.rank())});
}
TENON_TYPED(gather_elements, (Index Axis = 0), Axis)

/// PyTorch's `scatter`. `scatter_elements<0, Combine::add>(bins, at, ones)` makes a histogram.
constexpr Var scatter_elements(Var x, Var indices, Var updates, Index axis = 0,
                               Combine combine = Combine::replace) {
  return detail::add_scatter(
      ops::scatter_elements, x, indices, updates, combine,
      ops::ScatterElements{{detail::absolute_axis(axis, x.rank())}, combine});
}
TENON_TYPED(scatter_elements, (Index Axis = 0, Combine How = Combine::replace), Axis, How)

/// The last axis of `indices` holds positions: `gather_nd(x, at)(i)` is `x(at(i, 0), at(i, 1))`.
constexpr Var gather_nd(Var x, Var indices, Index batch_axes = 0) {
  return x.graph().add(ops::gather_nd, {x, indices}, ops::GatherNd{batch_axes});
}
TENON_TYPED(gather_nd, (Index BatchAxes = 0), BatchAxes)

/// x with what `gather_nd(x, at)` would read updated: `scatter_nd(x, at, updates)`.
constexpr Var scatter_nd(Var x, Var indices, Var updates, Combine combine = Combine::replace) {
  return detail::add_scatter(ops::scatter_nd, x, indices, updates, combine,
                             ops::ScatterNd{combine});
}

TENON_TYPED(scatter_nd, (Combine How = Combine::replace), How)

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/indexed.ipp>
#endif
