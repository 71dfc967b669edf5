#pragma once

#include <tenon/sparsify/sparsify.hpp>

namespace tenon::inline TENON_ABI {

TENON_DECL Graph sparsify(const Graph& graph, const SparsifyOptions& options) {
  return detail::at_best_level([&](auto level) { return sparsify_at(level, graph, options); });
}

} // namespace tenon::inline TENON_ABI
