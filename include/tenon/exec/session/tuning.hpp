// Which of a graph's tunings is for this processor.
#pragma once

#include <string>

#include <tenon/plan/options.hpp>
#include <tenon/plan/pin.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr std::string_view tuning_key_start = "tenon.tuning: ";

/// The metadata that has the tuning for this processor, its kernels and that many threads:
/// `tenon.tuning: AuthenticAMD 25.1, avx2, threads 1`.
TENON_DECL std::string tuning_key(int threads);

/// The key under which the planner finds a tuning for the kernels that run here.
TENON_DECL std::string followed_key();

/// Checks that tuning, if the graph has it, and tells the planner to follow it. Options that pin
/// every layer come before it.
TENON_DECL Graph following_tuning(Graph graph, int threads, const KernelOptions& options = {});

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/session/tuning.ipp>
#endif
