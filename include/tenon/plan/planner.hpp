// What a lowering works with: where its operands are, room for its results, and the list of steps.
#pragma once

#include <tenon/kernels/movement/copy_spec.hpp>
#include <tenon/plan/fusion.hpp>
#include <tenon/plan/layer_choices.hpp>
#include <tenon/plan/options.hpp>
#include <tenon/plan/placed.hpp>
#include <tenon/rewrite/jumps.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct CopyStep {
  using Spec = CopySpec;
  static constexpr std::string_view name = "copy";
  template <class Holder> TENON_INLINE static Status run(Holder holder, const Arguments& arguments);
};

struct StepDetails {
  Index flops = 0;
  Index scratch_bytes = 0; ///< for each thread
  /// A read operand that the first written one may share memory with, having the same strides.
  Index overwrites = -1;
  /// A bit for each read operand that would be safe as the same memory as the first written one.
  unsigned aligned_reads = 0;
  Index untouched_bytes = 0; ///< of its operands, as of the rows that a gather does not pick
};

/// For a kernel that may write `y` over its first operand, `x`.
constexpr StepDetails in_place_details(const Placed& x, const Placed& y, Index flops_each) {
  return {.flops = flops_each * y.size(),
          .overwrites = same_strides(y.shape, x.strides, y.strides) ? 0 : -1};
}

class Planner {
public:
  constexpr Planner(const Graph& planned, const PlanOptions& chosen)
      : graph(planned), options(chosen), usage(planned), fusion(planned, usage),
        values_(Vec<Placed>::filled(planned.size(), {})), rearranged_(values_) {
    for (Index i = 0; i < graph.outputs().size(); ++i) {
      const Node& node = graph[graph.outputs()[i].id];
      outputs_.push_back(boundary(Storage::Space::output, node, i, options.output_strides));
    }
  }

  /// For a subgraph, whose inputs and outputs have their places already. It takes over `outer`'s
  /// plan, which the caller must hand back.
  constexpr Planner(const Graph& planned, Planner& outer, Span<Placed> inputs, Span<Placed> outputs)
      : graph(planned), options(outer.options),
        usage(planned, outer.constants_among(inputs, planned.inputs())), fusion(planned, usage),
        plan(static_cast<Plan&&>(outer.plan)), values_(Vec<Placed>::filled(planned.size(), {})),
        rearranged_(values_), outputs_(outputs) {
    for (Index i = 0; i < inputs.size(); ++i) bind(graph.inputs()[i], inputs[i]);
  }

  const Graph& graph;
  const PlanOptions& options;
  const Usage usage;
  Fusion fusion;
  Jumps ties{graph, Jumps::Count::only_ties};
  const LayerChoices choices{graph};
  KernelChoice choice; ///< what is asked of the current layer
  KernelChoice taken;  ///< and what its lowering has made of that
  /// If not, no convolution need look for sparse neighbours.
  bool has_sparse_convs = false;
  Plan plan;
  /// Adds the steps of a subgraph. It needs every lowering, so the caller of those supplies it.
  void (*lower_subgraph)(Planner&, const Graph&, Span<Placed> inputs,
                         Span<Placed> outputs) = nullptr;

  /// Steps are attributed to this node from now on.
  constexpr void begin(NodeId id) {
    current_ = id;
    choose_for(id);
  }

  /// Steps follow this node's choice from now on.
  constexpr void choose_for(NodeId id) {
    layer_ = id;
    if (!choices.empty()) choice = choices.of(id);
    taken = choice;
    taken.algorithm = KernelChoice::Algorithm::automatic;
    taken.tile_vectors = taken.block_rows = taken.block_depth = taken.strip = 0;
  }

  /// What the current node's kernel does to its sums, if it is a product.
  constexpr Epilogue current_epilogue() const {
    return fusion.is_in_chain(current_) ? fusion.chain(current_).epilogue : Epilogue{};
  }

  /// The width of the current layer's register tile, or zero for the cost model's.
  constexpr Index pinned_vectors() const {
    return pinned_or(choice.tile_vectors, options.kernels.tile_vectors);
  }

  /// Where an earlier node's value is, with any strides. Without a value for `no_node`.
  constexpr Placed value(NodeId id) {
    if (id == no_node) return {};
    return place_of(id);
  }

  /// The same with its axes nested in `order`, outermost first; copied if they are not.
  constexpr Placed value(NodeId id, IntSpan order, Fit fit = Fit::dense) {
    if (id == no_node) return {};
    const Placed& found = place_of(id);
    if (fits(found, order, fit)) return found;
    if (!rearranged_[id].has_value() || !fits(rearranged_[id], order, fit))
      rearranged_[id] = copy_of(found, order);
    return rearranged_[id];
  }

  constexpr Placed dense(NodeId id) {
    if (id == no_node) return {};
    return value(id, row_major(graph[id].rank()));
  }

  constexpr Placed copy_of(const Placed& source, IntSpan order) {
    Placed result = derived(source, mix(0, order), source.dtype, source.shape, order);
    emit_copy(source, result);
    return result;
  }

  /// Whether the value is known before any input is. Work on it then goes to the prologue.
  constexpr bool is_constant(const Placed& placed) const {
    const Storage::Space space = plan.storages[placed.storage].space;
    return options.kernels.prepack &&
           (space == Storage::Space::param || space == Storage::Space::literal ||
            space == Storage::Space::prologue);
  }

  /// Room for a node's value: its final place in an output or a concatenation if that fits, and
  /// otherwise dense in `order`.
  constexpr Placed allocate(NodeId id, IntSpan order, Fit fit = Fit::dense) {
    if (values_[id].has_value()) return values_[id];
    Placed room = destination(id, order);
    if (!room.has_value() || !fits(room, order, fit)) {
      const Node& node = graph[id];
      room = add_storage(is_hoisted(id), mix(node.hash, order), node.dtype, node.shape, order);
    }
    return values_[id] = room;
  }

  /// Says where a node's value will be copied to, so that it may be computed there.
  constexpr void wish(NodeId id, const Placed& room) {
    wishes_.resize(graph.size());
    wishes_[id] = room;
  }

  /// Says that a node's value is memory that is already there.
  constexpr void bind(NodeId id, const Placed& placed) { values_[id] = placed; }

  /// Dense room for something that the current node needs only while it is computed.
  constexpr Placed temporary(DType dtype, IntSpan shape) {
    const Hash key = mix(graph[current_].hash, static_cast<Hash>(plan.storages.size()));
    return add_storage(is_hoisted(current_), key, dtype, shape, row_major(shape.size()));
  }

  /// Room for a function of `source` alone, such as packed weights. Plans share such constants, so
  /// `recipe` must stand for everything else that their bytes depend on.
  constexpr Placed derived(const Placed& source, Hash recipe, DType dtype, IntSpan shape,
                           IntSpan order) {
    const Hash of_source =
        mix(mix(mix(plan.storages[source.storage].key, source.shape), source.strides),
            static_cast<Hash>(source.offset));
    return add_storage(is_constant(source), mix(mix(of_source, recipe), shape), dtype, shape,
                       order);
  }

  /// A table of integers that a kernel needs, too long or too variable for its spec.
  constexpr Placed table(IntSpan words) {
    return add_literal(DType::i64, {words.size()}, words, mix(0, words));
  }

  /// Adds a step; to the prologue if what it writes is constant.
  template <class Kernel>
  constexpr void emit(const typename Kernel::Spec& spec, Span<Placed> reads, Span<Placed> writes,
                      StepDetails details = {}) {
    Step step = describe_step(reads, writes, details);
    step.kernel = kernel_id<Kernel>;
    step.kernel_name = Kernel::name;
    step.spec = AnySpec::of(spec);
    plan.scratch_bytes =
        greater_of(plan.scratch_bytes, round_up(details.scratch_bytes, buffer_alignment));
    if (is_constant(writes[0])) plan.prologue.push_back(static_cast<Step&&>(step));
    else plan.steps.push_back(static_cast<Step&&>(step));
  }

  /// Does nothing if the value is already there.
  constexpr void emit_copy(const Placed& from, const Placed& to) {
    const bool is_there = from.storage == to.storage && from.offset == to.offset &&
                          same_strides(to.shape, from.strides, to.strides);
    if (!is_there && to.size() != 0)
      emit<CopyStep>(copy_spec(size_of(to.dtype), to.shape, from.strides, to.strides), {from},
                     {to});
  }

  constexpr void write_outputs() {
    for (Index i = 0; i < outputs_.size(); ++i) {
      begin(graph.outputs()[i].id);
      emit_copy(value(current_), outputs_[i]);
    }
  }

private:
  constexpr const Placed& place_of(NodeId id) {
    if (!values_[id].has_value()) values_[id] = place_leaf(graph[id]);
    return values_[id];
  }

  constexpr Ints constants_among(Span<Placed> values, IntSpan ids) const {
    Ints constants;
    for (Index i = 0; i < ids.size(); ++i)
      if (is_constant(values[i])) constants.push_back(ids[i]);
    return constants;
  }

  constexpr bool is_hoisted(NodeId id) const {
    return options.kernels.prepack && usage.is_constant[id];
  }

  constexpr Placed add_storage(const Storage& storage, DType dtype, IntSpan shape,
                               IntSpan strides) {
    plan.storages.push_back(storage);
    return {{0, shape, strides}, plan.storages.size() - 1, dtype};
  }

  constexpr Placed add_storage(bool hoisted, Hash key, DType dtype, IntSpan shape, IntSpan order) {
    const Storage storage{hoisted ? Storage::Space::prologue : Storage::Space::arena,
                          product(shape) * size_of(dtype), 0, key};
    return add_storage(storage, dtype, shape, strides_in_order(shape, order));
  }

  constexpr Placed boundary(Storage::Space space, const Node& node, Index number,
                            Span<Ints> strides) {
    Placed placed = add_storage({space, node.size() * size_of(node.dtype), number, node.hash},
                                node.dtype, node.shape, dense_strides(node.shape));
    if (!strides.empty()) placed.strides = strides[number];
    return placed;
  }

  constexpr Placed add_literal(DType dtype, IntSpan shape, IntSpan words, Hash key) {
    const Index start = round_up(plan.literals.size(), 8);
    plan.literals.resize(start);
    for (const Index word : words)
      for (Index byte = 0; byte < size_of(dtype); ++byte)
        plan.literals.push_back(static_cast<unsigned char>(word >> (8 * byte)));
    return add_storage({Storage::Space::literal, plan.literals.size() - start, start, key}, dtype,
                       shape, dense_strides(shape));
  }

  constexpr Placed place_leaf(const Node& node) {
    if (node.is(ops::input))
      return boundary(Storage::Space::input, node, node.payload, options.input_strides);
    if (node.is(ops::param)) return boundary(Storage::Space::param, node, node.payload, {});
    if (!node.is(ops::literal))
      fail("the planner asked for a ", node.op->name, " before computing it");
    return add_literal(node.dtype, node.shape, node.attributes.as<ops::Literal>().bits, node.hash);
  }

  /// Where the node's value would be copied to in the end, if anywhere.
  constexpr Placed destination(NodeId id, IntSpan order) {
    if (is_hoisted(id)) return {};
    if (usage.output[id] >= 0) return outputs_[usage.output[id]];
    if (!wishes_.empty() && wishes_[id].has_value()) return wishes_[id];
    const NodeId user = usage.last_user[id];
    if (user == no_node) return {};
    if (graph[user].is(ops::concat)) return part_of_concat(id, user, order);
    if (!graph[user].is(ops::reshape) || usage.output[user] < 0) return {};
    Placed room = outputs_[usage.output[user]];
    Ints strides;
    if (!reshape_strides(room.shape, room.strides, graph[id].shape, strides)) return {};
    return {{room.offset, graph[id].shape, strides}, room.storage, room.dtype};
  }

  constexpr Placed part_of_concat(NodeId id, NodeId whole, IntSpan order) {
    // A chain of concatenations would recurse as deep as it is long.
    if (nesting_ == max_nesting) return {};
    const Index axis = graph[whole].attributes.as<ops::Axis>().axis;
    Index start = 0;
    for (Index i = 0; graph[whole].operands[i] != id; ++i)
      start += graph[graph[whole].operands[i]].shape[axis];
    ++nesting_;
    const Placed room = allocate(whole, order, Fit::pitched);
    --nesting_;
    return room.sliced(axis, start, graph[id].shape[axis]);
  }

  constexpr Step describe_step(Span<Placed> reads, Span<Placed> writes, StepDetails details) const {
    Step step;
    for (const Span<Placed> operands : {reads, writes}) {
      for (const Placed& operand : operands) {
        step.operands.push_back({operand.storage, operand.offset * size_of(operand.dtype)});
        step.bytes += operand.bytes();
      }
    }
    step.reads = reads.size();
    step.overwrites = details.overwrites;
    step.aligned_reads = details.aligned_reads;
    step.flops = details.flops;
    step.op = graph[current_].op->name;
    step.node_name = graph[current_].name;
    step.bytes -= details.untouched_bytes;
    step.choice = taken;
    if (!std::is_constant_evaluated()) step.layer = layer_signature(graph, layer_);
    return step;
  }

  static constexpr int max_nesting = 32;

  Vec<Placed> values_;
  Vec<Placed> rearranged_; ///< the latest copy of each value in another order
  Vec<Placed> outputs_;
  Vec<Placed> wishes_; ///< empty until there is one
  NodeId current_ = 0;
  NodeId layer_ = 0;
  int nesting_ = 0;
};

/// How the nodes that it accepts become steps. `lower` must `allocate` or `bind` each result; with
/// an epilogue, the result is `planner.fusion.chain(id).last`. It is not called for empty results.
struct Lowering {
  bool (*accepts)(const Graph&, const Node&);
  void (*lower)(Planner&, NodeId);
  BiasAxis bias_axis = BiasAxis::no_epilogue;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
