#pragma once

#include <tenon/jit/jit.hpp>

namespace tenon::inline TENON_ABI {

TENON_DECL Jit::Jit(const JitOptions& options)
    : compiler_(detail::at_best_level([&](auto level) { return make_jit_at(level, options); })) {}

TENON_DECL JitStatistics Jit::statistics() const { return compiler_->statistics(); }

TENON_DECL Jit::operator std::shared_ptr<detail::PlanCompiler>() const { return compiler_; }

} // namespace tenon::inline TENON_ABI
