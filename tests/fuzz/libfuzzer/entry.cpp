// One program serves every target: TENON_FUZZ_TARGET names the one to feed.
#include <cstdint>
#include <cstdlib>

#include "../targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const char* const target = std::getenv("TENON_FUZZ_TARGET");
  fuzz::feed(target == nullptr ? "onnx" : target, {reinterpret_cast<const char*>(bytes), size});
  return 0;
}
