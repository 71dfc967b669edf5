#pragma once

#include <tenon/jit/compiler.hpp>
#include <tenon/jit/jit.hpp>

namespace tenon::inline TENON_ABI::detail {

template <int Level>
std::shared_ptr<CountingCompiler> make_jit_at(AtLevel<Level> /*level*/, const JitOptions& options) {
  return std::make_shared<jit::Compiler>(options, jit::host_processor());
}

#ifdef TENON_SEPARATE_COMPILATION
template std::shared_ptr<CountingCompiler> make_jit_at(AtLevel<TENON_LEVEL>, const JitOptions&);
#endif

} // namespace tenon::inline TENON_ABI::detail
