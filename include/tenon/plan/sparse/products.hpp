// Before planning, each product with a sparse operand takes that operand's three arrays as its own,
// so that the dense tensor is made only if something else reads it. These nodes exist only here.
#pragma once

#include <tenon/ir/rebuild.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/ops/conv.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/plan/layer_choices.hpp>
#include <tenon/rewrite/sparsity/convolutions.hpp>

namespace tenon::inline TENON_ABI::detail {

struct SparseProduct : ops::Conv {
  IntSpan weight_shape = {};
  bool is_transposed = false;
  IntSpan result_shape = {};
  TENON_ATTRIBUTES(strides, pads, dilations, groups, weight_shape, is_transposed, result_shape)
};

constexpr Op sparse_product(std::string_view name) {
  return built_in({.name = name,
                   .min_operands = 4,
                   .attributes = fields_of<SparseProduct>,
                   .infer = [](Inference& in) {
                     in.result(in[0].dtype, in.attributes.as<SparseProduct>().result_shape);
                   }});
}

/// (x, values, columns, row starts): x is [images, channels, space...].
inline constexpr Op sparse_conv = sparse_product("sparse_conv");
/// The same where x is [rows..., channels], and there is no window.
inline constexpr Op sparse_matmul = sparse_product("sparse_matmul");

/// Whether a convolution is left to the dense kernels even if its weight is sparse.
constexpr bool lacks_sparse_kernel(const Graph& graph, const Node& conv) {
  return !is_matrix_like(graph, conv);
}

/// The operand of a product that a sparse kernel will read, or -1.
constexpr Index sparse_side(const Graph& graph, const Node& node) {
  const bool is_conv = node.is(ops::conv);
  if (!is_conv && !node.is(ops::matmul)) return -1;
  if (node.size() <= 0 || size_of(node.dtype) < 4 || graph[node.operands[0]].size() <= 0) return -1;
  if (is_conv)
    return is_sparse(graph, node.operands[1]) && !lacks_sparse_kernel(graph, node) ? 1 : -1;
  for (const Index side : {1, 0})
    if (graph[node.operands[side]].rank() == 2 && is_sparse(graph, node.operands[side]))
      return side;
  return -1;
}

constexpr Var claim_sparse_product(const Copier& copier, const Node& node, Index side) {
  const NodeId weight = behind_transpose(copier.source, node.operands[side]);
  const bool is_swapped = weight != node.operands[side];
  const Var sparse = copier[weight];
  const auto add = [&](const Op& op, Var x, const ops::Conv& conv, bool is_transposed,
                       IntSpan result) {
    return copier.target.add(op, {x, sparse.operand(0), sparse.operand(1), sparse.operand(2)},
                             SparseProduct{conv, sparse.shape(), is_transposed, result});
  };
  const Var x = copier[node.operands[1 - side]];
  if (node.is(ops::conv))
    return add(sparse_conv, x, node.attributes.as<ops::Conv>(), false, node.shape);
  if (side == 1) return add(sparse_matmul, x, {}, !is_swapped, node.shape);
  // On the left it is a pointwise convolution, with the other matrix's columns for pixels.
  const Index images = product(batch_shape(node.shape));
  const Var nchw = reshape(x, {images, x.extent(-2), x.extent(-1)});
  const Ints result{images, node.shape[node.rank() - 2], x.extent(-1)};
  const Ints one{1};
  const Ints no_pads{0, 0};
  const ops::Conv pointwise{{one, no_pads, one}};
  return reshape(add(sparse_conv, nchw, pointwise, is_swapped, result), node.shape);
}

inline namespace TENON_ISA {

/// Whether the product's choice leaves it to the dense kernels. A file cannot so make a weight take
/// memory and time out of all proportion to what it stores.
constexpr bool is_kept_dense(const Graph& graph, const LayerChoices& choices, NodeId id) {
  constexpr Index most_growth = 64;
  const Node& weight = graph[behind_transpose(graph, graph[id].operands[1])];
  return choices.of(id).dense && weight.size() / most_growth <= graph[weight.operands[0]].size();
}

constexpr void claim_sparse_products(Graph& graph) {
  NodeId first = 0;
  while (first < graph.size() && !graph[first].is(ops::block_sparse)) ++first;
  if (first == graph.size()) return;
  const LayerChoices choices(graph);
  graph = without_dead_code(rebuild(graph, [&](Copier& copier, NodeId id) {
    const Index side = sparse_side(graph, graph[id]);
    if (side < 0 || (side == 1 && is_kept_dense(graph, choices, id))) copier.copy(id);
    else copier.bind(id, claim_sparse_product(copier, graph[id], side));
  }));
}

} // namespace TENON_ISA
} // namespace tenon::inline TENON_ABI::detail
