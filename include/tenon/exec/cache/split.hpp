// Splits a decoder into a small graph of all that depends on the caches' length, and the rest.
//
// The first, `lengths`, has the positions and the masks. It reads no cache and needs no plan. It
// also has guards, which hold as long as every size is what `Growth` guessed. The second, `layers`,
// has static shapes, in which one stand-in is the length, so that the rules can find its attention.
#pragma once

#include <tenon/exec/cache/growth.hpp>
#include <tenon/exec/cache/taken_branches.hpp>
#include <tenon/kernels/rowwise/cached_attention_spec.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/views.hpp>

namespace tenon::inline TENON_ABI::detail {

struct WholeCache {
  Index number = 0;
  Index axis = 0;
  Index length = 0;
  TENON_ATTRIBUTES(number, axis, length)
};

/// (new rows, `CacheOperands`): a cache with the rows appended. It is replaced before planning.
inline constexpr Op whole_cache = built_in({.name = "whole_cache",
                                            .min_operands = 2,
                                            .attributes = fields_of<WholeCache>,
                                            .infer = [](Inference& in) {
                                              const auto cache = in.attributes.as<WholeCache>();
                                              Ints shape = in[0].shape;
                                              shape[cache.axis] = cache.length;
                                              in.result(in[0].dtype, shape);
                                            }});

class DecoderSplit {
public:
  /// Takes the decoder's inputs that are not caches, and then the caches' length.
  Graph lengths;
  Vec<Var> guards; ///< bools of `lengths`
  /// Its first input is the `CacheOperands`.
  Graph layers;
  Vec<Var> sources; ///< for each further input, its value in `lengths`
  Vec<Var> results; ///< for each output of the decoder, a value of either graph; none for a cache
  Index stand_in;   ///< for the length after the run

  /// The graph's outputs after the first `outputs` become guards.
  DecoderSplit(const Graph& graph, Index outputs, Span<GrowingShape> inputs, Span<CacheSite> caches,
               const Growth& growth)
      : lengths(graph.empty_like()), layers(graph.empty_like()), stand_in(growth.distinct_extent()),
        graph_(graph), outputs_(graph.outputs().first(outputs)), caches_(caches), growth_(growth),
        to_lengths_(graph, lengths), to_layers_(graph, layers),
        cache_at_(Ints::filled(graph.size(), -1)) {
    build_lengths(inputs);
    for (Index i = 0; i < caches.size(); ++i) note_cache(i);
    for (const Graph::Output& condition : graph.outputs().from(outputs)) {
      if (reads_cache(condition.id)) decline("a branch depends on what a cache holds");
      guards.push_back(to_lengths_[condition.id]);
    }
    build_layers();
  }
  DecoderSplit(const DecoderSplit&) = delete;
  DecoderSplit& operator=(const DecoderSplit&) = delete;
  ~DecoderSplit() = default;

  /// A list in `lengths` of the sizes with these forms.
  Var sizes(IntSpan forms) {
    if (is_static(forms)) return lengths.integers(forms);
    Vec<Var> parts;
    for (const Index form : forms)
      parts.push_back(form == Growth::past    ? past_
                      : form == Growth::total ? past_ + growth_.new_rows()
                                              : lengths.integers({form}));
    return concat(parts, 0);
  }

private:
  /// Only the nodes that do not read a cache are in `lengths`; most are dropped later.
  bool reads_cache(NodeId id) const { return !to_lengths_.has(id); }

  bool is_cache_input(Index number) const {
    for (const CacheSite& cache : caches_)
      if (cache.input == number) return true;
    return false;
  }

  void build_lengths(Span<GrowingShape> inputs) {
    for (Index i = 0; i < inputs.size(); ++i) {
      if (is_cache_input(i)) continue;
      const NodeId id = graph_.inputs()[i];
      Ints shape = inputs[i].extents;
      if (inputs[i].axis != no_axis) shape[inputs[i].axis] = unknown;
      require_known(id, growth_.shape(id));
      to_lengths_.bind(id, lengths.input(graph_[id].name, graph_[id].dtype, shape));
    }
    past_ = lengths.input(made_up_name(graph_, 0), DType::i64, {1});
    to_lengths_.for_each_needed([&](NodeId id) {
      const Node& node = graph_[id];
      if (node.is(ops::input)) return;
      if (node.is(ops::shape_of) && reads_cache(node.operands[0]))
        return to_lengths_.bind(id, sizes(require_known(id, growth_.shape(node.operands[0]))));
      for (const NodeId operand : node.operands)
        if (reads_cache(operand)) return;
      copy_to_lengths(id);
    });
  }

  void note_cache(Index number) {
    const CacheSite& cache = caches_[number];
    const NodeId input = graph_.inputs()[cache.input];
    const NodeId id = outputs_[cache.output].id;
    const Node& next = graph_[id];
    if (!next.is(ops::concat) || next.operands.size() < 2 || cache_at_[id] >= 0 ||
        BranchScope{graph_}.appended_axis(id, cache.input) != cache.axis)
      decline("this run does not just append to '", graph_[input].name, "'");
    cache_at_[id] = number;
    if (next.operands[0] == input) return;
    // A reshape must leave it as it is.
    const NodeId list = graph_[next.operands[0]].operands[1];
    if (reads_cache(list) || growth_.contents(list) != growth_.shape(input)) decline_use(list);
    guard(to_lengths_[list], sizes(growth_.shape(input)));
  }

  void copy_to_lengths(NodeId id) {
    const Node& node = graph_[id];
    for (Index i = 0; i < node.operands.size(); ++i)
      if (node.op->decides_shape(i)) assume_constant(node.operands[i]);
    to_lengths_.bind(id, fold_literals(to_lengths_.copy(id)));
    for (NodeId result = id; result < id + node.result_count; ++result) {
      const Var image = to_lengths_[result];
      if (image->is_static() || !growth_.is_fixed(result)) continue;
      const Ints shape = growth_.shape(result);
      guard(shape_of(image), sizes(shape));
      to_lengths_.bind(result, reshape(image, shape));
    }
  }

  /// Makes a literal of a node that seems to be one.
  void assume_constant(NodeId id) {
    if (reads_cache(id)) decline(describe(graph_[id]), " computes a size from a cache");
    if (const Node* const constant = growth_.constant(id)) {
      const Var literal = internals(lengths).copy_literal(*constant);
      guard(to_lengths_[id], literal);
      to_lengths_.bind(id, literal);
    }
  }

  void guard(Var value, Var expected) {
    if (value.id() != expected.id()) guards.push_back(value == expected);
  }

  Ints require_known(NodeId id, Ints forms) const {
    if (forms.contains(unknown))
      decline(describe(graph_[id]), " has a size that is neither fixed nor the caches' length");
    return forms;
  }

  Ints with_stand_in(NodeId id, Ints forms) const {
    for (Index& form : forms) {
      if (form == Growth::total) form = stand_in;
      else if (is_symbolic(form)) decline_use(id);
    }
    return forms;
  }

  [[noreturn]] void decline_use(NodeId id) const {
    decline(describe(graph_[id]), " uses a cache or its length in another way than attention does");
  }

  /// The others that `layers` needs are its inputs.
  bool is_layer(NodeId id) const {
    const Node& node = graph_[id];
    if (reads_cache(id)) return true;
    if (node.is(ops::input) || node.is(ops::shape_of) || to_lengths_[id]->is(ops::literal) ||
        !growth_.is_fixed(id))
      return false;
    for (Index i = 0; i < node.operands.size(); ++i)
      if (!growth_.is_fixed(node.operands[i]) ||
          (node.op->decides_shape(i) && growth_.constant(node.operands[i]) == nullptr))
        return false;
    return !node.is(ops::result) || is_layer(node.operands[0]);
  }

  Vec<bool> find_needed() const {
    Vec<bool> is_needed = Vec<bool>::filled(graph_.size(), false);
    for (const Graph::Output& output : outputs_)
      is_needed[output.id] = reads_cache(output.id) || growth_.is_fixed(output.id);
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (!is_needed[id] || !is_layer(id)) continue;
      const Node& node = graph_[id];
      for (Index i = cache_at_[id] < 0 ? 0 : 1; i < node.operands.size(); ++i)
        if (!node.op->decides_shape(i)) is_needed[node.operands[i]] = true;
    }
    return is_needed;
  }

  void build_layers() {
    const Var held =
        layers.input(made_up_name(graph_, graph_.size()), DType::u8, {sizeof(CacheOperands)});
    const Vec<bool> is_needed = find_needed();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_needed[id] || to_layers_.has(id)) continue;
      layers.set_origin(graph_[id].name);
      if (cache_at_[id] >= 0) to_layers_.bind(id, append_to_cache(id, held));
      else if (is_layer(id)) copy_to_layers(id);
      else to_layers_.bind(id, take_from_lengths(id));
    }
    for (const Graph::Output& output : outputs_)
      results.push_back(is_needed[output.id] ? to_layers_[output.id] : to_lengths_[output.id]);
    for (const CacheSite& cache : caches_) results[cache.output] = {};
  }

  Var append_to_cache(NodeId id, Var held) {
    Vec<Var> parts;
    for (const NodeId operand : graph_[id].operands.from(1)) parts.push_back(to_layers_[operand]);
    const Index axis = caches_[cache_at_[id]].axis;
    return layers.add(whole_cache, {parts.size() == 1 ? parts[0] : concat(parts, axis), held},
                      WholeCache{cache_at_[id], axis, stand_in});
  }

  Var take_from_lengths(NodeId id) {
    const Var value = to_lengths_[id];
    if (value->is(ops::literal)) return internals(layers).copy_literal(lengths[value.id()]);
    const Ints shape = with_stand_in(id, growth_.shape(id));
    if (!growth_.is_fixed(id)) guard(shape_of(value), sizes(growth_.shape(id)));
    sources.push_back(value);
    return layers.input(made_up_name(graph_, id), value.dtype(), shape);
  }

  void copy_to_layers(NodeId id) {
    const Node& node = graph_[id];
    if (node.is(ops::input)) decline("'", node.name, "' is read before it is appended to");
    if (node.op->kind == Op::Kind::leaf) {
      to_layers_.copy(id);
      return;
    }
    Vec<Var> operands;
    bool reads_growing = false;
    for (Index i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      operands.push_back(node.op->decides_shape(i) ? sizes_in_layers(id, operand)
                                                   : to_layers_[operand]);
      reads_growing = reads_growing || !growth_.is_fixed(operand);
    }
    if (reads_growing ? !is_alike_at_all_lengths(node) : !growth_.is_fixed(id)) decline_use(id);
    const Var image = internals(layers).add_encoded(*node.op, operands, node.attributes);
    if (image.shape() != with_stand_in(id, growth_.shape(id)).span()) decline_use(id);
    to_layers_.bind_results(id, results_of(image));
  }

  Var sizes_in_layers(NodeId user, NodeId list) {
    assume_constant(list);
    if (const Node* const constant = growth_.constant(list))
      return internals(layers).copy_literal(*constant);
    if (!graph_[user].is(ops::reshape) && !graph_[user].is(ops::expand)) decline_use(user);
    const Ints forms = growth_.contents(list);
    const Var image = layers.integers(with_stand_in(user, forms));
    guard(to_lengths_[list], sizes(forms));
    return image;
  }

  /// Whether what the rules make of the node at one length holds at any. It does not for a slice of
  /// the last so many positions, say, which they would drop.
  bool is_alike_at_all_lengths(const Node& node) const {
    const Ints shape = node.operands.empty() ? Ints() : growth_.shape(node.operands[0]);
    if (node.is(ops::gather) || node.is(ops::concat))
      return !is_symbolic(shape[node.attributes.as<ops::Axis>().axis]);
    if (!node.is(ops::slice))
      return is_view(node) || node.op->function != Function::none || node.is(ops::matmul) ||
             node.is(ops::softmax) || is_attention(*node.op);
    for (const Index axis : growth_.contents(node.operands[3]))
      if (is_symbolic(axis) || is_symbolic(shape[absolute_axis(axis, shape.size())])) return false;
    return true;
  }

  const Graph& graph_;
  Span<Graph::Output> outputs_;
  Span<CacheSite> caches_;
  const Growth& growth_;
  Copier to_lengths_;
  Copier to_layers_;
  Ints cache_at_; ///< for a cache's next value, its number; otherwise -1
  Var past_;
};

} // namespace tenon::inline TENON_ABI::detail
