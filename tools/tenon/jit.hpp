// The command's JIT, which a build without LLVM lacks.
#pragma once

#include <optional>

#include <tenon/jit/jit.hpp>

#include "model.hpp"

namespace tool {

/// The same one for every session of the process. Null if the back end uses none.
std::shared_ptr<tenon::detail::PlanCompiler> jit_for(const EngineOptions& options);

/// Nothing unless a session has been given the JIT.
std::optional<tenon::JitStatistics> jit_statistics();

} // namespace tool
