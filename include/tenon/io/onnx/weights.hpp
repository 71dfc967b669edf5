// The weights of an ONNX model, without its graph.
#pragma once

#include <string>

#include <tenon/core/weights.hpp>
#include <tenon/io/onnx/parse.hpp>
#include <tenon/io/onnx/tensor.hpp>

namespace tenon::inline TENON_ISA::onnx {

/// The model's initializers by name, whatever operators it uses. One of a type that Tenon lacks is
/// an array without a value.
inline Weights load_weights(const std::string& path) {
  const detail::proto::Model model = detail::proto::read_model(path);
  return detail::with_context([&] { return path; },
                              [&] {
                                Weights weights;
                                for (const auto& tensor : model.graph.initializers)
                                  weights[tensor.name] =
                                      lacks_dtype(tensor) ? Array() : to_array(tensor);
                                for (const auto& tensor : model.graph.sparse_initializers)
                                  weights[tensor.values.name] =
                                      lacks_dtype(tensor.values) ? Array() : to_array(tensor);
                                return weights;
                              });
}

} // namespace tenon::inline TENON_ISA::onnx
