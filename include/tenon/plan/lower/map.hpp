// A group of elementwise nodes, perhaps ending in a reduction, becomes one program of the map
// kernel.
#pragma once

#include <tenon/kernels/common/operation_counts.hpp>
#include <tenon/kernels/map/spec.hpp>
#include <tenon/plan/lower/clamp_gradient.hpp>
#include <tenon/plan/planner.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct MapStep {
  using Spec = MapSpec;
  static constexpr std::string_view name = "map";
  template <class Holder> TENON_INLINE static Status run(Holder holder, const Arguments& arguments);
};

class MapGroup {
public:
  constexpr MapGroup(Planner& planner, NodeId root) : planner_(planner), root_(root) {
    const Node& node = planner.graph[root];
    Reduction reduction{};
    if (is_reduction(*node.op, reduction)) {
      shape_ = planner.graph[node.operands[0]].shape;
      program_.finish(translate(node.operands[0]), reduction);
      ++operations_;
    } else {
      shape_ = node.shape;
      program_.finish(translate(root));
    }
  }

  constexpr void emit() {
    const Placed result = planner_.allocate(root_, result_order(), Fit::any);
    Ints result_strides = result.strides;
    if (program_.reduces) result_strides = broadcast_strides(result.shape, result.strides, shape_);
    Vec<Ints> strides;
    StepDetails details{.flops = operations_ * product(shape_)};
    for (Index i = 0; i < inputs_.size(); ++i) {
      strides.push_back(inputs_[i].strides);
      const bool is_alike = size_of(inputs_[i].dtype) == size_of(result.dtype) &&
                            same_strides(shape_, inputs_[i].strides, result_strides);
      if (!is_alike || program_.reduces) continue;
      details.aligned_reads |= 1U << i;
      if (details.overwrites < 0 && planner_.usage.last_user[input_nodes_[i]] <= root_)
        details.overwrites = i;
    }
    const MapSpec spec = map_spec(program_, shape_, strides, result_strides);
    // Reducing nothing reads no input.
    planner_.emit<MapStep>(spec, inputs_.span().first(spec.program.inputs), {result}, details);
  }

private:
  /// Recurses no deeper than a program is long.
  constexpr int translate(NodeId id) {
    for (Index i = 0; i < translated_.size(); ++i)
      if (translated_[i] == id) return static_cast<int>(numbers_[i]);
    const int number = planner_.fusion.root(id) == root_ ? translate_member(planner_.graph[id])
                                                         : translate_input(id);
    translated_.push_back(id);
    numbers_.push_back(number);
    return number;
  }

  constexpr int translate_member(const Node& node) {
    int operands[3] = {};
    for (Index i = 0; i < node.operands.size(); ++i) operands[i] = translate(node.operands[i]);
    operations_ += operations_of(node.op->function);
    if (node.is(ops::cast)) return program_.cast(operands[0], node.dtype);
    return program_.apply(node.op->function, operands[0], operands[1], operands[2]);
  }

  constexpr int translate_input(NodeId id) {
    const Node& node = planner_.graph[id];
    if (is_scalar_literal(node)) {
      const std::uint64_t low_bytes = ~std::uint64_t{0} >> (64 - 8 * size_of(node.dtype));
      return program_.constant_bits(
          node.dtype,
          static_cast<std::uint64_t>(node.attributes.as<ops::Literal>().bits[0]) & low_bytes);
    }
    inputs_.push_back(planner_.value(id).broadcast_to(shape_));
    input_nodes_.push_back(id);
    return program_.input(node.dtype);
  }

  /// That of the largest input, so that a layout carries through; but row-major if a reshape
  /// would otherwise have to copy the result.
  constexpr Ints result_order() const {
    const IntSpan shape = planner_.graph[root_].shape;
    if (inputs_.empty()) return row_major(shape.size());
    Index largest = 0;
    for (Index i = 1; i < inputs_.size(); ++i)
      if (weight(inputs_[i]) > weight(inputs_[largest])) largest = i;
    Ints order = order_like(inputs_[largest], shape);
    const NodeId user = planner_.usage.only_user(root_);
    Ints strides;
    if (user != no_node && planner_.graph[user].is(ops::reshape) &&
        !reshape_strides(shape, strides_in_order(shape, order), planner_.graph[user].shape,
                         strides))
      return row_major(shape.size());
    return order;
  }

  /// Between inputs of one size, the layout that an earlier kernel chose wins.
  constexpr Index weight(const Placed& input) const {
    return 2 * (input.bytes() / size_of(input.dtype)) +
           (planner_.plan.storages[input.storage].space == Storage::Space::arena ? 1 : 0);
  }

  Planner& planner_;
  NodeId root_;
  IntSpan shape_;
  MapProgram program_;
  Vec<Placed> inputs_;
  Ints input_nodes_;
  Ints translated_;
  Ints numbers_;
  Index operations_ = 0;
};

inline constexpr Lowering map_lowering{is_mappable, [](Planner& planner, NodeId id) {
                                         if (!lower_if_clamp_gradient(planner, id))
                                           MapGroup(planner, id).emit();
                                       }};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
