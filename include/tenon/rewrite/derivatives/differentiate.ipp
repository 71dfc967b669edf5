#pragma once

#include <tenon/rewrite/derivatives/differentiate.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Graph build_derivative_at_run_time(const Graph& graph, NameSpan names, Derivative kind) {
  return build_derivative<void>(graph, names, kind);
}

} // namespace tenon::inline TENON_ABI::detail
