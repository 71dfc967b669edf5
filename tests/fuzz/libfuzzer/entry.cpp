// One program serves every target: TENON_FUZZ_TARGET names the one to feed.
#include <cstdlib>

#include <tenon/io/onnx/parse.hpp>
#include <tenon/io/onnx/serialize.hpp>

#include "../targets.hpp"
#include "mutator.hpp"

namespace {

std::string_view target() {
  static const char* const name = std::getenv("TENON_FUZZ_TARGET");
  return name == nullptr ? "onnx" : name;
}

/// Empty if the bytes are no model.
std::string mutated_model(std::string_view bytes, unsigned seed) try {
  fuzz::proto::Model model = fuzz::proto::parse_model(bytes);
  fuzz::Mutator(seed).edit(model);
  return serialize(model);
} catch (const tenon::Error&) {
  return {};
}

} // namespace

extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t capacity);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* bytes, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  const bool keeps_form = target() == "onnx" && seed % 3 != 0;
  const std::string model = keeps_form ? mutated_model({bytes, size}, seed) : "";
  if (model.empty() || model.size() > capacity) return LLVMFuzzerMutate(bytes, size, capacity);
  return model.copy(bytes, capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  fuzz::feed(target(), {bytes, size});
  return 0;
}
