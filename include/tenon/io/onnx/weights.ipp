#pragma once

#include <tenon/io/onnx/import/weights/file_weights.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/weights.hpp>
#include <tenon/ir/note_table.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

inline Weights weights_in(const proto::Model& model) {
  const importer::FileWeights file(model);
  const WeightNotes saved(importer::property(model.metadata, weight_notes_key));
  Weights weights;
  for (const proto::Tensor& tensor : file.graph().initializers) {
    if (file.is_saved_literal(tensor)) continue;
    if (const std::string* const equal = file.notes().find(note::twin, tensor.name)) {
      weights[tensor.name] = weights.at(*equal);
      weights.tied.insert({tensor.name, *equal});
    } else {
      weights[tensor.name] = lacks_dtype(tensor) ? Array() : to_stored_array(tensor);
    }
    if (file.is_literal(tensor) || file.notes().has(note::constant, tensor.name) ||
        saved.has(note::constant, tensor.name) || file.notes().has(note::restored, tensor.name))
      weights.constants.insert(tensor.name);
  }
  for (const proto::SparseTensor& tensor : model.graph.sparse_initializers)
    weights[tensor.values.name] = lacks_dtype(tensor.values) ? Array() : to_array(tensor);
  for (const proto::Node& node : model.graph.nodes)
    if (const proto::Tensor* const tensor = importer::large_constant_of(node)) {
      weights[node.outputs[0]] = to_stored_array(*tensor);
      weights.constants.insert(node.outputs[0]);
    }
  weights.built_in = file.built_in();
  return weights;
}

} // namespace detail

TENON_DECL Weights onnx::load_weights(const std::string& path) {
  const detail::proto::Model model = detail::proto::read_model(path);
  return detail::with_context([&] { return path; }, [&] { return detail::weights_in(model); });
}

} // namespace tenon::inline TENON_ABI
