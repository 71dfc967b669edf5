// A sparse tensor is a node whose value is the dense one. Whatever uses it keeps its attributes and
// its shape rule, and the planner reads the blocks directly where it has a kernel for that.
#pragma once

#include <optional>

#include <tenon/core/sparse_array.hpp>
#include <tenon/ops/axes.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/pad.hpp>
#include <tenon/ops/slice.hpp>
#include <tenon/ops/transpose.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct BlockSparse {
  IntSpan shape = {}; ///< of the dense tensor
  TENON_ATTRIBUTES(shape)
};
} // namespace ops

namespace detail {

constexpr BlockShape block_of(const Node& values) { return {values.shape[1], values.shape[2]}; }

constexpr void infer_block_sparse(Inference& in) {
  const IntSpan shape = in.attributes.as<ops::BlockSparse>().shape;
  if (!in.require(is_floating(in[0].dtype), "needs floats") ||
      !in.require(in[0].rank() == 3, "values are not a list of blocks") ||
      !in.require(in[1].dtype == DType::i32 && in[2].dtype == DType::i32, "indices must be int32"))
    return;
  const BlockShape block = block_of(in[0]);
  in.store_in(block);
  if (in.require(is_valid_grid(shape, block), fault_in_grid(shape, block)) &&
      in.require(may_equal(in[1].shape, in[0].shape.first(1)), "needs a column for each block") &&
      in.require(may_equal(in[2].shape, {BlockGrid::of(shape, block).rows() + 1}),
                 "block size and rows disagree"))
    in.result(in[0].dtype, shape);
}

inline void reference_block_sparse(const Call& call) {
  const Span<ArrayView> parts = call.operands;
  write_dense(checked_pattern(call.results[0].shape, parts[0], parts[1], parts[2]), parts[0],
              call.results[0]);
}

} // namespace detail

namespace ops {
/// (values, columns, row starts), as a `SparseArray` has them.
inline constexpr Op block_sparse = detail::built_in({.name = "block_sparse",
                                                     .min_operands = 3,
                                                     .attributes = fields_of<BlockSparse>,
                                                     .infer = detail::infer_block_sparse,
                                                     .reference = detail::reference_block_sparse,
                                                     .spell = detail::spell_as_defined});
} // namespace ops

/// The tensor of that shape whose blocks are stored in these three arrays, as a `SparseArray` has
/// them. Operators take it as the dense tensor that it stands for.
///
///     matmul(block_sparse<8, 16>(values, columns, row_starts), x)
constexpr Var block_sparse(Var values, Var columns, Var row_starts, IntSpan shape) {
  return values.graph().add(ops::block_sparse, {values, columns, row_starts},
                            ops::BlockSparse{shape});
}
TENON_TYPED_LIST(block_sparse, ComputingBuild)

/// How the value is stored, or nothing if it is dense: `sparse_format(w)->block`.
constexpr std::optional<SparseFormat> sparse_format(Var value) {
  if (!value->is(ops::block_sparse)) return {};
  const Index capacity = value.operand(0).extent(0);
  return SparseFormat{value->block, detail::is_symbolic(capacity) ? -1 : capacity};
}

namespace detail {

// The values have the sparse tensor's own name, and its pattern has these.
constexpr Text columns_name(std::string_view name) { return {name, ".columns"}; }
constexpr Text row_starts_name(std::string_view name) { return {name, ".row_starts"}; }

/// A sparse tensor whose three arrays are made by `declare(name, dtype, shape)`.
template <class Declare>
constexpr Var declare_sparse(std::string_view name, DType dtype, IntSpan shape, BlockShape block,
                             Index capacity, const Declare& declare) {
  if (const std::string_view fault = fault_in_grid(shape, block); !fault.empty())
    fail("sparse '", name, "': ", fault);
  const Var values = declare(name, dtype, {capacity, block.rows, block.columns});
  const Var columns = declare(columns_name(name), DType::i32, {capacity});
  const Var row_starts =
      declare(row_starts_name(name), DType::i32, {BlockGrid::of(shape, block).rows() + 1});
  values.graph().set_origin(name);
  const Var sparse = block_sparse(values, columns, row_starts, shape);
  values.graph().set_origin({});
  return sparse;
}

/// The node itself, or its operand if it is a matrix's transpose.
constexpr NodeId behind_transpose(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.rank() != 2) return id;
  if (node.is(ops::transpose) && node.attributes.as<ops::Transpose>().order[0] == 1)
    return node.operands[0];
  // The transpose of one row or one column is simplified to a reshape.
  const bool turns = node.is(ops::reshape) && node.shape.contains(1) &&
                     graph[node.operands[0]].shape == IntSpan{node.shape[1], node.shape[0]};
  return turns ? node.operands[0] : id;
}

/// Whether a product can read the node as it is stored.
constexpr bool is_sparse(const Graph& graph, NodeId id) {
  return graph[behind_transpose(graph, id)].is_sparse();
}

/// The row of each of a sparse node's blocks; one past the last for spare room.
constexpr Var block_rows(Var sparse) {
  const Var ends = slice(sparse.operand(2), 0, 1);
  const Var none = pad(full_like(sparse.operand(1), 0), {0, 1});
  const Var steps = scatter_elements(none, ends, full_like(ends, 1), 0, Combine::add);
  return slice(cumsum(steps), 0, 0, -1);
}

/// The blocks of `dense` that lie where those of `sparse` do, with `padding` outside it.
constexpr Var blocks_like(Var dense, Var sparse, double padding) {
  const BlockShape block = sparse->block;
  const BlockGrid grid = BlockGrid::of(sparse.shape(), block);
  const Index rows = grid.rows() + 1;
  const Index groups = grid.columns() / grid.taps;
  const Var padded =
      pad(reshape(dense, {grid.outputs, grid.inputs, grid.taps}),
          {0, 0, 0, rows * block.rows - grid.outputs, groups * block.columns - grid.inputs, 0},
          PadMode::constant, padding);
  const Var cut = reshape(padded, {rows, block.rows, groups, block.columns, grid.taps});
  const Var blocks =
      reshape(transpose(cut, {0, 2, 4, 1, 3}), {rows * grid.columns(), block.rows, block.columns});
  const Var row = cast(block_rows(sparse), DType::i64);
  return gather(blocks, row * grid.columns() + cast(sparse.operand(1), DType::i64));
}

} // namespace detail

/// Adds the weights `name`, `name.columns` and `name.row_starts`.
///
///     const Var w = sparse_param(g, "w", SparseArray::from_dense(pruned, {4, 1}));
inline Var sparse_param(Graph& graph, std::string_view name, const SparseArray& value) {
  detail::with_context([&] { return detail::join("weight '", name, "'"); },
                       [&] { detail::checked_pattern(value); });
  const Array parts[] = {value.values, value.columns, value.row_starts};
  const Array* next = parts;
  return detail::declare_sparse(name, value.values.dtype(), value.shape, value.block(),
                                value.columns.size(),
                                [&](std::string_view part, DType /*dtype*/, IntSpan /*shape*/) {
                                  return graph.param(part, *next++);
                                });
}

/// Adds three inputs, for the arrays of a `SparseArray` with any number of blocks.
///
///     const Var a = sparse_input(g, "a", DType::f32, {8, 16});
constexpr Var sparse_input(Graph& graph, std::string_view name, DType dtype, IntSpan shape,
                           BlockShape block = {}) {
  return detail::declare_sparse(name, dtype, shape, block, graph.symbol(Text(name, ".blocks")),
                                [&](std::string_view part, DType type, IntSpan extents) {
                                  return graph.input(part, type, extents);
                                });
}

} // namespace tenon::inline TENON_ABI
