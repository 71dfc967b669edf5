// One program serves every target: TENON_FUZZ_TARGET names the one to feed.
#include <cstdlib>

#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>

#include "../targets.hpp"
#include "chain.hpp"
#include "mutator.hpp"

namespace {

std::string_view target() {
  static const char* const name = std::getenv("TENON_FUZZ_TARGET");
  return name == nullptr ? "onnx" : name;
}

/// Empty if the bytes are no model.
template <class Edit> std::string edited_model(std::string_view bytes, const Edit& edit) try {
  if (target() != "onnx") return {};
  fuzz::proto::Model model = fuzz::proto::parse_model(bytes);
  edit(model);
  return serialize(model);
} catch (const tenon::Error&) {
  return {};
}

} // namespace

extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t capacity);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* bytes, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  const auto edit = [&](fuzz::proto::Model& model) { fuzz::Mutator(seed).edit(model); };
  const std::string model = seed % 5 != 0 ? edited_model({bytes, size}, edit) : "";
  if (model.empty() || model.size() > capacity) return LLVMFuzzerMutate(bytes, size, capacity);
  return model.copy(bytes, capacity);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const char* first, std::size_t first_size,
                                                 const char* second, std::size_t second_size,
                                                 char* joined, std::size_t capacity,
                                                 unsigned seed) {
  if (seed % 3 != 0) return 0;
  const std::string model = edited_model({first, first_size}, [&](fuzz::proto::Model& head) {
    fuzz::chain(head, fuzz::proto::parse_model({second, second_size}), std::to_string(seed % 999));
  });
  return model.size() > capacity ? 0 : model.copy(joined, capacity);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  fuzz::feed(target(), {bytes, size});
  return 0;
}
