// What the fuzzers feed. Each takes the bytes of a file, and may only succeed or raise an `Error`.
#pragma once

#include <string_view>

namespace fuzz {

/// `target` is onnx, tensor_proto, npy, npz or safetensors. Returns whether the file was accepted.
bool feed(std::string_view target, std::string_view bytes);

} // namespace fuzz
