#pragma once

#include <tenon/ops/axes.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Var select_axes_at_run_time(Var x, IntSpan axes) { return reshape_to_axes(x, axes); }

} // namespace tenon::inline TENON_ABI::detail
