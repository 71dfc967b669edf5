// Quantising, dequantising, sums and max pooling of bytes against their definitions, bit for bit.
#include <algorithm>

#include <tenon/kernels/integer/pool.hpp>
#include <tenon/kernels/integer/quantize.hpp>

#include "integer_support.hpp"

namespace {

using namespace integer_support;
using namespace tenon::detail;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

struct Quantized {
  DType type;
  std::uint8_t zero;
  float scale;
  Bytes bytes;

  Quantized(Dice& dice, Index count)
      : type(dice.pick({DType::u8, DType::i8})),
        zero(random_bytes(dice, 1, type, any_spread(dice), 60)[0]),
        scale(dice.pick({0.25F, 0.5F, 0.0173F, 0.3F, 1e-12F})),
        bytes(random_bytes(dice, count, type, Spread::uniform, 0)) {}

  ScaledValues operand() { return {bytes.data(), &scale, &zero}; }

  float real(Index i) const {
    return rounded_alone(static_cast<float>(value_of(at(bytes, i), type) - value_of(zero, type)) *
                         scale);
  }
  std::uint8_t byte(float x, const Epilogue& clamp) const {
    return to_byte(x / scale, value_of(zero, type), type, clamp);
  }
};

Index any_count(Dice& dice) { return dice.one_in(20) ? 40001 : dice.between(1, 200); }

} // namespace

TEST_CASE("quantising rounds ties to even, saturates, and takes NaN to 0") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Index count = any_count(dice);
    Quantized out(dice, count);
    const Epilogue clamp = byte_clamp(dice, out.type);
    std::vector<float> x;
    Bytes expected;
    for (Index i = 0; i < count; ++i) {
      x.push_back(static_cast<float>(dice.between(-600, 600)) * out.scale / 2);
      if (dice.one_in(10))
        x.back() = dice.pick({not_a_number, infinity, -infinity, 3e9F, -3e9F, 4e4F, -0.0F});
      expected.push_back(out.byte(x.back(), clamp));
    }
    map_bytes({.count = count, .out = out.type, .clamp = clamp}, {{x.data()}, {}, out.operand()},
              PretendWorkers(3, 0).workers());
    CHECK((out.bytes == expected));
  }
}

TEST_CASE("bytes are dequantised and added as their real values are") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Index count = any_count(dice);
    Quantized a(dice, count);
    Quantized b(dice, count);
    Quantized out(dice, count);
    const Epilogue clamp = byte_clamp(dice, out.type);
    std::vector<float> reals;
    Bytes sums;
    for (Index i = 0; i < count; ++i) {
      reals.push_back(a.real(i));
      sums.push_back(out.byte(a.real(i) + b.real(i), clamp));
    }
    PretendWorkers pretend(dice.between(1, 3), 0);
    std::vector<float> actual(reals.size());
    map_bytes({.count = count, .a = a.type, .out = DType::f32}, {a.operand(), {}, {actual.data()}},
              pretend.workers());
    CHECK((actual == reals));
    map_bytes({count, a.type, b.type, out.type, true, clamp},
              {a.operand(), b.operand(), out.operand()}, pretend.workers());
    CHECK((out.bytes == sums));
  }
}

TEST_CASE("a dynamic scale spans the data and zero") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Index count = dice.one_in(20) ? 300001 : dice.between(1, 200);
    std::vector<float> x = dice.values<float>(count);
    const float shift = dice.pick({0.0F, 0.7F, 2.0F, -2.0F});
    for (float& value : x) value = seed == 0 ? 0 : value + shift;
    at(x, dice.between(0, count - 1)) *= 3;
    const float low = std::min(*std::ranges::min_element(x), 0.0F);
    const float width = std::max(*std::ranges::max_element(x), 0.0F) - low;
    PretendWorkers pretend(3, 0);
    float scale = 0;
    std::uint8_t zero = 1;
    choose_byte_range({count}, x.data(), &scale, &zero, pretend.workers());
    CHECK(scale == (width == 0 ? 1 : width / 255));
    CHECK(zero == to_byte(-low / scale, 0, DType::u8, {}));

    at(x, dice.between(0, count - 1)) = not_a_number;
    choose_byte_range({count}, x.data(), &scale, &zero, pretend.workers());
    CHECK(std::isnan(scale));
    CHECK(zero == 0);
  }
}

TEST_CASE("max pooling of bytes") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    BytePoolSpec spec{{.batch = dice.between(1, 2),
                       .channels = dice.pick<Index>({1, 5, 32, 64, 83}),
                       .type = dice.pick({DType::u8, DType::i8})}};
    PoolSpec& pool = spec.pool;
    spec.out_row = pool.channels + dice.between(0, 1);
    pool.in_batch_step = choose_window(dice, pool.window, pool.channels);
    const Bytes input =
        random_bytes(dice, pool.batch * pool.in_batch_step, pool.type, Spread::uniform, 0);
    const Index pixels = pool.batch * pool.window.outputs();
    Bytes actual(static_cast<std::size_t>(pixels * spec.out_row), 7);
    Bytes expected = actual;
    for (Index i = 0; i < pixels * pool.channels; ++i) {
      int largest = lowest(pool.type);
      for_each_batch_tap(
          pool.window, pool.in_batch_step, i / pool.channels, [&](Index, Index offset) {
            largest = std::max(largest, value_of(at(input, offset + i % pool.channels), pool.type));
          });
      at(expected, i / pool.channels * spec.out_row + i % pool.channels) =
          static_cast<std::uint8_t>(largest);
    }
    PretendWorkers pretend(dice.between(1, 3), spec.scratch_bytes());
    max_pool_bytes(spec, input.data(), actual.data(), pretend.workers());
    CHECK(pretend.stayed_in_scratch());
    CHECK((actual == expected));
  }
}
