// Calling a declared model with arrays, whose types are checked as it runs.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/exec/model/ports.hpp>
#include <tenon/exec/session/reused_outputs.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL void require_inputs(const PortTable& table, Span<Array> inputs);

TENON_DECL Vec<Array> in_order_of(const PortTable& table, const Weights& inputs);

/// Arrays to compute the outputs in and then `deliver`, or none if those that are there will do.
TENON_DECL Vec<Array> new_outputs(const PortTable& table, Span<Array> outputs, Span<Array> inputs);

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/model/arrays.ipp>
#endif
