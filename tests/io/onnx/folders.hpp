// Runs a folder in the layout of ONNX's backend tests.
#pragma once

#include <string>

#include <tenon/runtime.hpp>

/// Empty if every data set gives the expected outputs. Errors from Tenon are thrown.
std::string find_mismatch(const std::string& folder, tenon::Backend backend);

inline constexpr tenon::Backend backends[] = {
    tenon::Backend::reference,
    tenon::Backend::kernels,
#ifdef TENON_WITH_JIT
    tenon::Backend::jit,
#endif
};
