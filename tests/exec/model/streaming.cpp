#include <support/arrays.hpp>

#include <tenon/runtime.hpp>

#include "../../../examples/streaming_audio/amplifier.hpp"
#include "counting.hpp"

using namespace tenon;

TEST_CASE("audio streamed in pieces of any size equals the whole, with no allocation or lock") {
  constexpr Index block = 8;
  constexpr Index length = amplifier::length;
  Graph whole = amplifier::network;
  Weights weights;
  for (const NodeId id : whole.params())
    weights.emplace(whole[id].name,
                    support::random_array(DType::f32, whole[id].shape, static_cast<unsigned>(id)));
  for (const auto& [name, value] : weights) whole.set_weight(name, value);
  const Vec<Array> inputs{support::random_array(DType::f32, {length}, 1)};

  amplifier::Amplifier<block> effect(weights);
  const Array signal = inputs[0].clone();
  auto* const samples = static_cast<float*>(signal.data());
  const long before = support::allocations_and_locks();
  for (Index first = 0, count = 0; first < length; first += count) {
    count = std::min((count + 7) % 20, length - first);
    effect.process(count, samples + first, samples + first);
  }
  const long after = support::allocations_and_locks();
  CHECK(after == before);
  support::check_close(signal.view(), evaluate(whole, inputs)[0].view(), 1e-4);
}

TEST_CASE("subnormal numbers are zero only while they are flushed") {
  const volatile float least_normal = 0x1p-126F;
  volatile float half = 1;
  {
    const FlushSubnormals flush;
    half = least_normal / 2;
  }
  CHECK(std::bit_cast<std::uint32_t>(float{half}) == 0);
  half = least_normal / 2;
  CHECK(std::bit_cast<std::uint32_t>(float{half}) == 0x00400000);
}
