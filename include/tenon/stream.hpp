// Streaming: a model that was written for a whole signal, run a block at a time.
#pragma once

#include <tenon/exec/model/stream.hpp>
#include <tenon/rewrite/stream/streamed.hpp>
#include <tenon/rewrite/transformed.hpp>

namespace tenon::inline TENON_ABI {

/// The graph that takes `options.block` steps of its signals in each run, and keeps in state what
/// later runs need. Its outputs, joined, are zeros for the delay that `stream_layout` gives, and
/// then those of the whole signal. Any other size that is open is taken as 1. What cannot be
/// streamed raises an `Error` that names the node.
///
///     const Session session(streamed(onnx::load("amp.onnx"), {.axes = {{"x", 2}}, .block = 64}));
constexpr Graph streamed(const Graph& graph, const StreamOptions& options) {
  return detail::streaming::stream(graph, options);
}

/// The same for a declared graph, during compilation: `Model<streamed<"x", 2, 64>(net)>`.
template <detail::Say Input, Index Axis, Index Block, Recipe Net> constexpr auto streamed(Net net) {
  return transformed(net, [](const Graph& graph) {
    return streamed(graph, {.axes = {{Text(Input.text), Axis}}, .block = Block});
  });
}

} // namespace tenon::inline TENON_ABI
