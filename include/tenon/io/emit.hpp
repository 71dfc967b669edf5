// Writes a graph as C++: a declared model that the compiler checks and specialises.
#pragma once

#include <string>

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail {

struct EmitOptions {
  /// Of the namespace and the files: an identifier.
  std::string name = "model";
  /// Where the program will find the weight file; by default, in the folder it runs in.
  std::string weights_folder = {};
  /// More than this goes in NAME.safetensors instead of the header.
  Index max_embedded_bytes = 256 * Index{1024};
  bool with_main = false;
  bool with_library = false; ///< NAME.h and NAME.cpp, a C interface
};

/// Why these options cannot be followed; empty if they can.
TENON_DECL std::string fault_in(const EmitOptions& options);

/// Writes NAME.hpp, and the weights, as the graph has them, and main.cpp as needed. A graph with a
/// size that is not fixed is refused, naming the node, before anything is written.
TENON_DECL void emit_cpp(const std::string& folder, const Graph& graph,
                         const EmitOptions& options = {});

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/io/emit.ipp>
#endif
