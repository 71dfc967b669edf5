#pragma once

#include <tenon/jit/compiler.hpp>
#include <tenon/jit/jit.hpp>

namespace tenon::inline TENON_ISA {

TENON_DECL Jit::Jit(const JitOptions& options)
    : compiler_(std::make_shared<detail::jit::Compiler>(options, detail::jit::host_processor())) {}

TENON_DECL JitStatistics Jit::statistics() const { return compiler_->statistics(); }

TENON_DECL Jit::operator std::shared_ptr<detail::PlanCompiler>() const { return compiler_; }

} // namespace tenon::inline TENON_ISA
