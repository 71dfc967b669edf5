// How an ONNX model is imported.
#pragma once

#include <map>
#include <string>

#include <tenon/core/extents.hpp>

namespace tenon::inline TENON_ABI::onnx {

/// For `onnx::load`: `{.input_shapes = {{"x", {unknown, 3, 224, 224}}}}`.
struct LoadOptions {
  /// Shapes for inputs, by name, in place of those in the file, which they must fit. An extent may
  /// be `unknown`. Needed where the file gives no rank, or where a rank depends on a size.
  /// An input that has a default becomes a required one; saving gives it the default again.
  std::map<std::string, Ints, std::less<>> input_shapes = {};
  /// How many nodes the bodies of functions, branches and loops may expand to.
  Index max_expanded_nodes = 1'000'000;
  /// Takes inputs that have a default for ordinary initializers, which passes may fold away.
  bool freezes_defaults = false;
};

} // namespace tenon::inline TENON_ABI::onnx
