// Takes the last trace of the caches' length out of a decoder's layers. Attention over a cache
// becomes `cached_attention`, and its masks move to the graph of lengths.
#pragma once

#include <tenon/exec/cache/capped_scores.hpp>
#include <tenon/exec/cache/shared_heads.hpp>
#include <tenon/plan/cached_attention.hpp>
#include <tenon/rewrite/bound.hpp>

namespace tenon::inline TENON_ABI::detail {

class InPlaceLayers {
public:
  /// Its inputs are the `CacheOperands` and then `sources`, and its outputs are those of the
  /// split's results that are its layers'.
  Graph graph;
  Vec<Var> sources; ///< values of the split's `lengths`
  Vec<Var> masks;   ///< the same, for `CacheOperands`
  Ints widths;      ///< of each cache's heads

  InPlaceLayers(DecoderSplit& split, Index caches, const RewriteOptions& options)
      : widths(Ints::filled(caches, 0)), split_(split), simple_(simplified(split, options)),
        copier_(simple_, graph), heads_(simple_) {
    held_ = copier_.copy(simple_.inputs()[0]);
    // A node is left without an image if its size follows the length.
    copier_.for_each_needed([&](NodeId id) {
      const Node& node = simple_[id];
      if (is_attention(*node.op) && !copier_.has(node.operands[1]))
        return copier_.bind(id, attend_in_place(node));
      if (node.shape.contains(split.stand_in) || !has_operands(node)) return;
      copier_.copy(id);
      if (node.is(ops::input)) sources.push_back(source_of(node));
    });
    for (const Graph::Output& output : simple_.outputs()) graph.output("", image(output.id));
    if (widths.contains(0)) decline("a cache is not the keys or the values of any attention");
    graph = without_dead_code(std::move(graph));
  }

private:
  static Graph simplified(DecoderSplit& split, const RewriteOptions& options) {
    for (const Var result : split.results)
      if (result.has_value() && &result.graph() == &split.layers) split.layers.output("", result);
    return with_caps_marked(simplify_bound(without_dead_code(split.layers), options),
                            split.stand_in, options);
  }

  bool has_operands(const Node& node) const {
    for (const NodeId operand : node.operands)
      if (!copier_.has(operand)) return false;
    return true;
  }

  Var source_of(const Node& input) const { return split_.sources[input.payload - 1]; }

  Var image(NodeId id) const {
    if (copier_.has(id)) return copier_[id];
    // The cause is the first node on the way here that takes in the length.
    for (bool goes_back = true; goes_back;) {
      goes_back = false;
      for (const NodeId operand : simple_[id].operands) {
        if (goes_back || copier_.has(operand) || simple_[operand].shape.contains(split_.stand_in))
          continue;
        id = operand;
        goes_back = true;
      }
    }
    decline(describe(simple_[id]), " depends on the caches' length, and is not known as attention");
  }

  Var attend_in_place(const Node& node) {
    if (node.dtype == DType::f64 || node.size() == 0)
      decline(describe(node), " is empty or in double precision");
    const IntSpan batch = batch_shape(node.shape);
    const Index heads = batch.empty() ? 1 : batch.back();
    const Ints wide = concatenated(batch, {node.shape[batch.size()]});
    const Ints rows{product(batch) / heads, heads, wide.back()};
    const double slope = cap_slope(node.operands[0]);
    if (slope != cap_slope(node.operands[1])) decline(describe(node), " has unusual caps");
    const auto unmarked = [&](Index i) {
      return slope == 0 ? node.operands[i] : simple_[node.operands[i]].operands[0];
    };
    Var query = cast(image(unmarked(0)), DType::f32);
    const Index depth = query.extent(-1);
    query = reshape(expand(query, concatenated(wide, {depth})), concatenated(rows, {depth}));

    CachedAttention how{.scale = node.attributes.as<ops::Attention>().scale,
                        .cap_slope = slope,
                        .hides_at_infinity = node.operands.size() == 4,
                        .is_safe = node.is(ops::safe_attention)};
    const Var keys = new_rows(unmarked(1), batch, how.keys);
    const Var values = new_rows(node.operands[2], batch, how.values);
    const Index shared = keys.extent(1);
    if (values.extent(1) != shared || shared % rows[0] != 0 || heads % (shared / rows[0]) != 0)
      decline(describe(node), " does not share its keys and values alike among its heads");

    Ints mask_rows;
    Ints keep_rows;
    if (node.operands.size() > 3) how.mask = add_mask(node.operands[3], wide, rows, mask_rows);
    if (node.operands.size() > 4 && !is_always_true(simple_[node.operands[4]]))
      how.keep = add_mask(node.operands[4], wide, rows, keep_rows);
    how.mask_rows = mask_rows;
    how.keep_rows = keep_rows;
    const Var mixed = graph.add(cached_attention, {query, keys, values, held_}, how);
    return cast(reshape(mixed, node.shape), node.dtype);
  }

  double cap_slope(NodeId id) const {
    return simple_[id].is(capped) ? simple_[id].attributes.as<ScoreCap>().slope : 0;
  }

  static bool is_always_true(const Node& keep) {
    return keep.is(ops::literal) && keep.size() == 1 && keep.element<bool>(0);
  }

  /// What is appended to the cache behind `operand`, as [rows, heads, width].
  Var new_rows(NodeId operand, IntSpan batch, Index& number) {
    const Node& cache = simple_[heads_.cache_behind(operand, batch)];
    const auto site = cache.attributes.as<WholeCache>();
    const Index width = simple_[operand].shape.back();
    number = site.number;
    if (widths[number] != 0 && widths[number] != width)
      decline(describe(cache), " is cut into heads in two ways");
    widths[number] = width;
    const Var rows = transpose(cast(image(cache.operands[0]), DType::f32),
                               with_outermost(site.axis, cache.rank()));
    return reshape(rows, {rows.extent(0), -1, width});
  }

  /// Returns its number, and sets its strides over `rows`, to which `wide` is merged.
  Index add_mask(NodeId id, IntSpan wide, IntSpan rows, Ints& strides) {
    const Node& node = simple_[id];
    const IntSpan own = node.shape.first(greater_of<Index>(node.rank() - 1, 0));
    if (own.contains(split_.stand_in) ||
        !reshape_strides(wide, broadcast_strides(own, dense_strides(own), wide), rows, strides))
      decline(describe(node), " is a mask that is broadcast along only part of the batch");
    Var mask = in_lengths(id, max_followed_depth);
    if (is_floating(node.dtype)) mask = cast(mask, DType::f32);
    if (!node.shape.contains(split_.stand_in)) mask = expand(mask, split_.sizes({Growth::total}));
    for (Index number = 0; number < masks.size(); ++number)
      if (masks[number].id() == mask.id()) return number;
    masks.push_back(mask);
    return masks.size() - 1;
  }

  /// The rules may have built a mask from several of the layers' inputs.
  Var in_lengths(NodeId id, int depth) {
    const Node& node = simple_[id];
    Graph& lengths = split_.lengths;
    if (node.is(ops::input) && node.payload > 0) return source_of(node);
    const bool is_constant = node.is(ops::literal) || node.is(ops::param);
    const bool has_sizes = node.is(ops::reshape) || node.is(ops::expand);
    const bool is_plain = node.is(ops::transpose) || node.op->function != Function::none;
    if (is_constant ? node.shape.contains(split_.stand_in) : depth == 0 || !(has_sizes || is_plain))
      decline(describe(node), " makes a mask that depends on more than the inputs");
    if (node.is(ops::literal)) return internals(lengths).copy_literal(node);
    if (node.is(ops::param)) return lengths.param(node.name, simple_.value_of(node));
    if (const auto found = moved_.find(id); found != moved_.end()) return found->second;
    Vec<Var> operands;
    for (const NodeId operand : node.operands.first(has_sizes ? 1 : node.operands.size()))
      operands.push_back(in_lengths(operand, depth - 1));
    if (has_sizes) {
      Ints forms = node.shape;
      for (Index& form : forms) form = form == split_.stand_in ? Growth::total : form;
      operands.push_back(split_.sizes(forms));
    }
    return moved_[id] = internals(lengths).add_encoded(*node.op, operands, node.attributes);
  }

  DecoderSplit& split_;
  Graph simple_;
  Copier copier_;
  SharedHeads heads_;
  Var held_;
  std::map<NodeId, Var> moved_;
};

} // namespace tenon::inline TENON_ABI::detail
