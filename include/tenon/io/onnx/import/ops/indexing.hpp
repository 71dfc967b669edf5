// Gathers, scatters, and selections that the data decides.
#pragma once

#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/non_max_suppression.hpp>
#include <tenon/ops/non_zero.hpp>
#include <tenon/ops/top_k.hpp>
#include <tenon/ops/unique.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// The mean of each element and its updates. Integers are divided before they are added, so that no
/// sum overflows, and round toward minus infinity.
template <class Scatter, class Pick>
Var scattered_mean(Site& site, const Scatter& scatter, const Pick& pick) {
  const DType dtype = site.input().dtype();
  if (dtype == DType::boolean || site.input(2).dtype() != dtype)
    fail("the mean needs numbers of one type: ", operands_text({site.input(), site.input(2)}));
  const DType wide = is_floating(dtype) ? DType::f64 : is_unsigned(dtype) ? DType::u64 : DType::i64;
  const Var data = cast(site.input(), wide);
  const Var updates = cast(site.input(2), wide);
  const Var counts = scatter(full_like(data, 1), full_like(updates, 1), Combine::add);
  if (is_floating(dtype)) return cast(scatter(data, updates, Combine::add) / counts, dtype);
  const Var divisors = pick(counts);
  const Var wholes = scatter(data / counts, updates / divisors, Combine::add);
  const Var rests = scatter(data % counts, updates % divisors, Combine::add);
  return cast(wholes + (rests - mod(rests, counts)) / counts, dtype);
}

/// `scatter(data, updates, combine)` writes the places that `pick(data)` reads.
template <class Scatter, class Pick>
Var with_reduction(Site& site, const Scatter& scatter, const Pick& pick) {
  const std::string_view name =
      site.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (name == "mean") return scattered_mean(site, scatter, pick);
  const Combine combine = name == "none"  ? Combine::replace
                          : name == "add" ? Combine::add
                          : name == "mul" ? Combine::mul
                          : name == "min" ? Combine::min
                                          : Combine::max;
  return scatter(site.input(0), site.input(2), combine);
}

inline Results import_scatter_elements(Site& site) {
  const Index axis = site.integer("axis", 0);
  const auto scatter = [&](Var data, Var updates, Combine combine) {
    return scatter_elements(data, site.input(1), updates, axis, combine);
  };
  return with_reduction(site, scatter,
                        [&](Var data) { return gather_elements(data, site.input(1), axis); });
}

inline Results import_scatter_nd(Site& site) {
  const auto scatter = [&](Var data, Var updates, Combine combine) {
    return scatter_nd(data, site.input(1), updates, combine);
  };
  return with_reduction(site, scatter, [&](Var data) { return gather_nd(data, site.input(1)); });
}

inline Results import_tensor_scatter(Site& site) {
  const Var cache = site.input(0);
  const Var update = with_rank(site.input(1), cache.rank(), "the update");
  const Index axis = site.axis(-2, cache.rank());
  if (axis == 0) fail("the axis cannot be that of the batch");
  Var places = coordinates(update, axis);
  if (site.has(2))
    places = places + along(with_rank(site.input(2), 1, "'write_indices'"), 0, cache.rank());
  if (site.choice("mode", {"linear", "circular"}) == "circular")
    places = mod(places, extent_of(cache, axis));
  return scatter_elements(cache, expand(places, shape_of(update)), update, axis);
}

inline Results import_reverse_sequence(Site& site) {
  const Var x = with_rank(site.input(), 2, max_rank, "the input");
  const Index time = site.integer("time_axis", 0);
  const Index batch = site.integer("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time)
    fail("'time_axis' and 'batch_axis' must be 0 and 1, in either order");
  const Var lengths = along(with_rank(site.input(1), 1, "'sequence_lens'"), batch, x.rank());
  const Var steps = coordinates(x, time);
  const Var sources = where(steps < lengths, lengths - 1 - steps, steps);
  return gather_elements(x, expand(sources, shape_of(x)), time);
}

inline Results import_compress(Site& site) {
  if (!site.is_set("axis")) return compress(as_vector(site.input()), site.input(1));
  return compress(site.input(), site.input(1), site.integer("axis"));
}

inline Results import_top_k(Site& site) {
  site.ignore("sorted"); // Any order is allowed without it.
  const Var k =
      site.opset < 10 ? site.graph.integers({site.integer("k")}) : as_vector(site.input(1));
  const TopK best = top_k(site.input(), k, site.integer("axis", -1), site.flag("largest", true));
  return {best.values, best.indices};
}

inline Results import_unique(Site& site) {
  const Var x = site.is_set("axis") ? site.input() : as_vector(site.input());
  const Index axis = site.axis(0, x.rank());
  const Unique found = unique(move_axis(x, axis, 0), site.flag("sorted", true));
  return {move_axis(found.values, 0, axis), found.first_indices, found.inverse_indices,
          found.counts};
}

inline Results import_non_max_suppression(Site& site) {
  Var boxes = with_rank(site.input(), 3, "'boxes'");
  if (site.flag("center_point_box")) {
    const Var centre = slice(boxes, 2, 0, 2);
    const Var half = slice(boxes, 2, 2) / 2;
    boxes = concat({centre - half, centre + half}, 2);
  }
  const Var most = as_scalar(site.input_or(2, DType::i64, 0));
  const Var max_overlap = as_scalar(site.input_or(3, DType::f32, 0));
  if (!site.has(4)) return non_max_suppression(boxes, site.input(1), most, max_overlap);
  return non_max_suppression(boxes, site.input(1), most, max_overlap, as_scalar(site.input(4)));
}

inline constexpr Entry indexing_entries[] = {
    {"Compress", 9, "axis", import_compress},
    {"Gather", 1, "axis",
     [](Site& site) -> Results {
       return gather(site.input(0), site.input(1), site.integer("axis", 0));
     }},
    {"GatherElements", 11, "axis",
     [](Site& site) -> Results {
       return gather_elements(site.input(0), site.input(1), site.integer("axis", 0));
     }},
    {"GatherND", 11, "batch_dims",
     [](Site& site) -> Results {
       return gather_nd(site.input(0), site.input(1), site.integer("batch_dims", 0));
     }},
    {"NonMaxSuppression", 10, "center_point_box", import_non_max_suppression},
    {"NonZero", 9, "", [](Site& site) -> Results { return non_zero(site.input()); }},
    {"ReverseSequence", 10, "batch_axis time_axis", import_reverse_sequence},
    {"Scatter", 9, "axis", import_scatter_elements},
    {"ScatterElements", 11, "axis reduction", import_scatter_elements},
    {"ScatterND", 11, "reduction", import_scatter_nd},
    {"TensorScatter", 24, "axis mode", import_tensor_scatter},
    {"TopK", 1, "axis k largest sorted", import_top_k},
    {"Unique", 11, "axis sorted", import_unique},
};

} // namespace tenon::inline TENON_ABI::detail::importer
