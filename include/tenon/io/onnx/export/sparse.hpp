// A sparse tensor is saved as a call of the model's own function `tenon.BlockSparse`. Tenon knows
// it by name; other tools evaluate its body, which builds the dense tensor from standard operators.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/ops/block_sparse.hpp>

namespace tenon::inline TENON_ABI::detail::exporting {

inline constexpr std::string_view own_domain = "tenon";
inline constexpr std::string_view sparse_function_name = "BlockSparse";

inline Names write_block_sparse(const NodeExport& e) {
  return e.as(sparse_function_name, {ints_field("shape", e.node.shape)});
}

/// Writes the body of the function, for any shape and any blocks.
class SparseFunctionWriter {
public:
  static proto::Function write() {
    SparseFunctionWriter writer;
    proto::Function& function = writer.function_;
    function.name = sparse_function_name;
    function.domain = own_domain;
    function.inputs = {"values", "columns", "row_starts"};
    function.attribute_names = {"shape"};
    function.opsets = {{"", opset}};
    function.outputs = {writer.dense()};
    return function;
  }

private:
  std::string dense() {
    proto::Attribute given = field("value_ints", proto::Attribute::Kind::ints);
    given.ref_attr_name = "shape";
    const std::string shape = emit("Constant", {}, {given});
    const std::string one = integers({1});
    const std::string matrix = part(shape, 0, 2);
    const std::string taps = emit("ReduceProd", {part(joined({shape, one}), 2, max_rank + 1)});
    const std::string block = part(emit("Shape", {"values"}), 1, 3);
    // One more row of blocks takes the spare ones.
    const std::string rounded_up = emit("Sub", {emit("Add", {matrix, block}), one});
    const std::string grid = emit("Add", {emit("Div", {rounded_up, block}), integers({1, 0})});

    const std::string columns = emit("Mul", {part(grid, 1, 2), taps});
    const std::string zeros = emit("ConstantOfShape", {joined({part(grid, 0, 1), columns, block})});
    const std::string blocks =
        emit("ScatterND", {emit("CastLike", {zeros, "values"}), places(), "values"},
             {text_field("reduction", "add")});
    const std::string cut = emit("Reshape", {blocks, joined({grid, taps, block})});
    const std::string ordered = emit("Transpose", {cut}, {ints_field("perm", {0, 3, 1, 4, 2})});
    const std::string padded =
        emit("Reshape", {ordered, joined({emit("Mul", {grid, block}), taps})});
    return emit("Reshape", {emit("Slice", {padded, integers({0, 0}), matrix}), shape});
  }

  /// The row and the column of each block. Its row is the number of rows that end before it.
  std::string places() {
    const Fields to_int64 = {int_field("to", proto::to_data_type(DType::i64))};
    const std::string ends = emit("Cast", {part("row_starts", 1, most_blocks)}, to_int64);
    const std::string count = emit("Add", {emit("Shape", {"columns"}), integers({1})});
    const std::string none = emit("Expand", {integers({0}), count});
    const std::string ones = emit("Expand", {integers({1}), emit("Shape", {ends})});
    const std::string steps =
        emit("ScatterElements", {none, ends, ones}, {text_field("reduction", "add")});
    const std::string axis = emit("Constant", {}, {int_field("value_int", 0)});
    const std::string rows = part(emit("CumSum", {steps, axis}), 0, -1);
    const std::string columns = emit("Cast", {"columns"}, to_int64);
    return joined(
        {emit("Unsqueeze", {rows, integers({1})}), emit("Unsqueeze", {columns, integers({1})})}, 1);
  }

  std::string emit(std::string_view op_type, Names inputs, Fields fields = {}) {
    proto::Node& node = function_.nodes.emplace_back();
    node.op_type = op_type;
    node.inputs = std::move(inputs);
    node.attributes = std::move(fields);
    return node.outputs.emplace_back(join('t', function_.nodes.size()));
  }

  std::string integers(IntSpan values) {
    return emit("Constant", {}, {ints_field("value_ints", values)});
  }
  std::string part(const std::string& list, Index start, Index end) {
    return emit("Slice", {list, integers({start}), integers({end})});
  }
  std::string joined(Names lists, Index axis = 0) {
    return emit("Concat", std::move(lists), {int_field("axis", axis)});
  }

  proto::Function function_;
};

inline bool calls_own_domain(const proto::Graph& graph) {
  for (const proto::Node& node : graph.nodes) {
    if (node.domain == own_domain) return true;
    for (const proto::Attribute& attribute : node.attributes)
      if (std::ranges::any_of(attribute.graphs, calls_own_domain)) return true;
  }
  return false;
}

inline void define_sparse_function_if_used(proto::Model& model) {
  if (!calls_own_domain(model.graph)) return;
  model.opsets.push_back({join(own_domain), 1});
  model.functions.push_back(SparseFunctionWriter::write());
}

} // namespace tenon::inline TENON_ABI::detail::exporting
