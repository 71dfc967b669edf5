// Sparse products read and write NCHW, and so do the depthwise and first layers beside them.
#pragma once

#include <tenon/plan/sparse/nchw_layers.hpp>
#include <tenon/plan/sparse/steps.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Gathers the spec and the operands of one step: a product, a depthwise convolution, or both.
class SparseStepBuilder {
public:
  /// Either may be `no_node`.
  constexpr SparseStepBuilder(Planner& planner, NodeId product, NodeId depthwise)
      : planner_(planner), graph_(planner.graph), product_(product),
        first_(graph_[product == no_node ? depthwise : product]),
        result_(planner.fusion.chain(depthwise == no_node ? product : depthwise).last) {
    if (product != no_node) planner.choose_for(product);
    const NchwLayout input = layout_of(first_.operands[0]);
    reads_[SparseSlot::x] = input.value(planner, first_.operands[0]);
    spec_.type = first_.dtype;
    spec_.batch = input.images;
    spec_.channels = layout_of(result_).channels;
    spec_.in = input.steps(reads_[SparseSlot::x]);
    if (product != no_node) describe_product();
    if (depthwise != no_node) add_depthwise(depthwise);
  }

  constexpr void emit() {
    const Index narrow_by = lanes_of(spec_.type) - spec_.depthwise.width.output;
    const NchwLayout layout = layout_of(result_);
    const Placed out = layout.allocate(planner_, result_,
                                       spec_.has_depthwise ? greater_of<Index>(narrow_by, 0) : 0);
    spec_.out = layout.steps(out);
    spec_.pinned_pixels = planner_.choice.strip;
    spec_ = tuned(spec_);
    if (!spec_.has_depthwise)
      note_blocks(planner_.taken, 0, {0, 0, spec_.strip * spec_.width.output});
    if (has_small_literal_pattern()) return emit_unrolled(out);
    if (is_sparse() && can_scatter(spec_) && !planner_.is_constant(changing_part()))
      return planner_.emit<SparseScatterStep>(spec_, reads_, {out}, details(out));
    if (spec_.has_product) pack();
    reads_[SparseSlot::is_read] = read_channels();
    planner_.emit<SparseStep>(spec_, reads_, {out}, details(out));
  }

private:
  constexpr bool is_sparse() const { return !first_.is(ops::conv); }

  constexpr NchwLayout layout_of(NodeId id) const {
    if (first_.is(sparse_matmul)) return NchwLayout::of_rows(graph_[id].shape);
    return NchwLayout::of_images(graph_[id].shape);
  }

  constexpr IntSpan weight_shape() const {
    return is_sparse() ? first_.attributes.as<SparseProduct>().weight_shape
                       : graph_[first_.operands[1]].shape;
  }

  constexpr void describe_product() {
    constexpr BlockShape whole_tiles{4, 1};
    const Node& values = graph_[first_.operands[1]];
    spec_.grid = BlockGrid::of(weight_shape(), is_sparse() ? block_of(values) : whole_tiles);
    spec_.capacity = is_sparse() ? values.shape[0] : spec_.grid.rows() * spec_.grid.columns();
    spec_.has_all_weights = !is_sparse();
    spec_.is_transposed = is_sparse() && first_.attributes.as<SparseProduct>().is_transposed;
    spec_.groups = first_.attributes.as<ops::Conv>().groups;
    spec_.height = nchw_axis(graph_, first_, weight_shape(), 0);
    spec_.width = nchw_axis(graph_, first_, weight_shape(), 1);
    const NchwLayout layout = layout_of(product_);
    if (first_.is(sparse_matmul)) spec_.width = {layout.pixels(), layout.pixels()};
    for (Index i = 1; i < first_.operands.size(); ++i)
      reads_[i] = planner_.dense(first_.operands[i]);

    const Chain& chain = planner_.fusion.chain(product_);
    spec_.epilogue = chain.epilogue;
    reads_[SparseSlot::bias] = planner_.dense(chain.bias);
    reads_[SparseSlot::residual] = layout.value(planner_, chain.residual);
    spec_.residual = layout.steps(reads_[SparseSlot::residual]);
  }

  constexpr void add_depthwise(NodeId id) {
    spec_.has_depthwise = true;
    spec_.depthwise = describe_depthwise(planner_, id);
    reads_[SparseSlot::depthwise_weights] = planner_.dense(graph_[id].operands[1]);
    reads_[SparseSlot::depthwise_bias] = planner_.dense(planner_.fusion.chain(id).bias);
    if (product_ != no_node) return;
    spec_.has_product = false;
    spec_.height = {spec_.depthwise.height.input, spec_.depthwise.height.input};
    spec_.width = {spec_.depthwise.width.input, spec_.depthwise.width.input};
  }

  constexpr Span<Placed> stored_parts() const {
    return reads_.span().from(SparseSlot::weights).first(first_.operands.size() - 1);
  }

  /// One that changes between calls, if any does.
  constexpr const Placed& changing_part() const {
    for (const Placed& part : stored_parts())
      if (!planner_.is_constant(part)) return part;
    return stored_parts()[0];
  }

  constexpr Hash key_of(Span<Placed> sources) const {
    Hash key = 0;
    for (const Placed& source : sources)
      key = mix(mix(key, planner_.plan.storages[source.storage].key), IntSpan{source.offset});
    return key;
  }

  constexpr void pack() {
    const Placed source = changing_part();
    spec_.is_packed = !is_sparse() || planner_.is_constant(source) || !spec_.stores_entries();
    if (!spec_.is_packed) return;
    const Hash recipe = mix(mix(key_of(stored_parts()), weight_shape()),
                            {spec_.is_transposed ? 1 : 0, spec_.groups, spec_.staged_rows,
                             spec_.height.stride, spec_.height.dilation, spec_.grid.block.rows});
    const auto room = [&](Index part, DType dtype, Index size) {
      return planner_.derived(source, mix(recipe, IntSpan{part}), dtype, {size}, {0});
    };
    const Vec<Placed> packed{room(0, spec_.type, spec_.most_entries() * spec_.tile_rows()),
                             room(1, DType::i32, spec_.most_entries()),
                             room(2, DType::i32, spec_.tile_count() + 2)};
    if (is_sparse()) planner_.emit<PackSparseStep>(spec_, stored_parts(), packed);
    else planner_.emit<PackAllStep>(spec_, stored_parts(), packed);
    for (Index i = 0; i < packed.size(); ++i) reads_[SparseSlot::weights + i] = packed[i];
  }

  /// If one sparse product alone reads the result, the channels that it has no weight for are not
  /// computed. Its pattern arrives at load, so that is when they are found.
  constexpr Placed read_channels() const {
    const NodeId user = planner_.usage.only_user(result_);
    if (user == no_node) return {};
    const Node& reader = graph_[user];
    const Op& alike = first_.is(sparse_matmul) ? sparse_matmul : sparse_conv;
    if (!reader.is(alike) || reader.operands[0] != result_ ||
        reader.attributes.as<ops::Conv>().groups != 1 ||
        reader.attributes.as<SparseProduct>().is_transposed)
      return {};
    Vec<Placed> pattern;
    for (const NodeId part : reader.operands.from(2)) {
      if (!graph_[part].is(ops::param) && !graph_[part].is(ops::literal)) return {};
      pattern.push_back(planner_.value(part));
    }
    const Node& values = graph_[reader.operands[1]];
    const BlockGrid grid =
        BlockGrid::of(reader.attributes.as<SparseProduct>().weight_shape, block_of(values));
    Placed marks =
        planner_.derived(pattern[0], mix(key_of(pattern), {grid.taps, grid.block.columns}),
                         DType::boolean, {grid.inputs}, {0});
    planner_.emit<MarkReadStep>({grid, values.shape[0]}, pattern, {marks});
    return marks;
  }

  constexpr StepDetails details(const Placed& out) const {
    const Index window = spec_.has_depthwise ? spec_.depthwise.weight_channel_step : 0;
    const Index multiply_adds =
        spec_.batch * spec_.pixels() * spec_.capacity * spec_.grid.block.size() +
        out.size() * window;
    const Placed& residual = reads_[SparseSlot::residual];
    const bool overwrites = residual.has_value() && !spec_.has_depthwise &&
                            same_strides(out.shape, residual.strides, out.strides);
    return {2 * multiply_adds, spec_.scratch_bytes, overwrites ? Index{SparseSlot::residual} : -1};
  }

  constexpr bool has_small_literal_pattern() const {
    return is_sparse() && graph_[first_.operands[2]].is(ops::literal) &&
           graph_[first_.operands[3]].is(ops::literal) && can_unroll(spec_);
  }

  constexpr void emit_unrolled(const Placed& out) {
    Vec<BlockIndex> pattern[2];
    for (const Index part : {0, 1})
      for (const Index word : graph_[first_.operands[2 + part]].attributes.as<ops::Literal>().bits)
        pattern[part].push_back(static_cast<BlockIndex>(word));
    planner_.emit<UnrolledSparseStep>(
        unrolled(spec_, {spec_.grid, spec_.capacity, pattern[0].data(), pattern[1].data()}),
        {reads_[SparseSlot::x], reads_[SparseSlot::weights], reads_[SparseSlot::bias],
         reads_[SparseSlot::residual]},
        {out}, {.flops = details(out).flops});
  }

  Planner& planner_;
  const Graph& graph_;
  NodeId product_;
  const Node& first_;
  NodeId result_;
  SparseSpec spec_;
  Vec<Placed> reads_ = Vec<Placed>::filled(SparseSlot::out, {});
};

constexpr void lower_nchw_product(Planner& planner, NodeId id) {
  if (planner.graph[id].is(sparse_matmul) || !is_passed_to_depthwise(planner, id))
    SparseStepBuilder(planner, id, no_node).emit();
}

/// Lowers a dense convolution if it belongs with the sparse layers around it.
constexpr bool lower_if_nchw_conv(Planner& planner, NodeId id) {
  if (!planner.has_sparse_convs) return false;
  const NodeId x = planner.graph[id].operands[0];
  if (is_nchw_depthwise(planner, id, x)) {
    const NodeId product = passing_product(planner, x);
    const bool is_nchw =
        product != no_node || (wants_nchw(planner, planner.fusion.chain(id).last) &&
                               NchwLayout::of_images(planner.graph[x].shape).fit(planner.value(x)));
    if (is_nchw) SparseStepBuilder(planner, product, id).emit();
    return is_nchw;
  }
  if (!is_nchw_stem(planner, id)) return false;
  lower_nchw_product(planner, id);
  return true;
}

inline constexpr Lowering sparse_matmul_lowering{
    [](const Graph&, const Node& node) { return node.is(sparse_matmul); }, lower_nchw_product,
    BiasAxis::last};
inline constexpr Lowering sparse_conv_lowering{
    [](const Graph&, const Node& node) { return node.is(sparse_conv); }, lower_nchw_product,
    BiasAxis::channels};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
