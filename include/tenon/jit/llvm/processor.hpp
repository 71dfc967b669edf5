// The processor that code is generated for, which need not be the one the kernels were built for.
#pragma once

#include <string>

#include <tenon/core/error.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// As LLVM names it. The features are a list such as `+avx2,-avx512f`.
struct Processor {
  std::string name;
  std::string features;

  bool has(std::string_view feature) const {
    return join(features, ',').find(join('+', feature, ',')) != std::string::npos;
  }

  int vector_bytes() const { return has("avx512f") ? 64 : has("avx") ? 32 : 16; }

  bool converts_float16() const {
#ifdef __aarch64__
    return true;
#else
    return has("f16c");
#endif
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
