// Products with 16-bit, 8-bit and 4-bit weights against sums in double precision.
#include <bit>

#include <tenon/kernels/gemm/narrow.hpp>

#include "integer_support.hpp"

namespace {

using namespace integer_support;
using namespace tenon::detail;

/// Random weights in the spec's format, and the real numbers that they stand for.
struct Weights {
  Bytes stored;
  Bytes zeros;
  std::vector<float> scales;
  std::vector<double> real; ///< [depth, column]

  Weights(Dice& dice, const NarrowGemmSpec& spec) {
    const Index bits = bits_of(spec.format);
    const Index columns = spec.product.n;
    const Index span = Index{1} << std::min<Index>(bits, 8);
    const Index low = spec.is_signed ? -span / 2 : 0;
    std::vector<Index> zero_values;
    for (Index i = 0; i < spec.blocks() * columns; ++i) {
      zero_values.push_back(low + (has_offset(spec.format) ? dice.between(0, span - 1) : span / 2));
      zeros.push_back(static_cast<std::uint8_t>(zero_values.back()));
      scales.push_back(static_cast<float>(dice.between(-99, 99)) / static_cast<float>(100 * span));
    }
    stored.resize(static_cast<std::size_t>(ceil_div(spec.product.k * columns * bits, 8)));
    for (Index i = 0; i < spec.product.k * columns; ++i) {
      const Index place = i / columns * spec.weight_depth + i % columns * spec.weight_column;
      const Index value = low + dice.between(0, span - 1);
      if (bits == 16) {
        // Both types hold every such fraction.
        real.push_back(static_cast<double>(value) / 256);
        const auto number = static_cast<float>(real.back());
        const auto word = spec.format == NarrowFormat::float16
                              ? std::bit_cast<std::uint16_t>(tenon::Float16(number))
                              : std::bit_cast<std::uint16_t>(tenon::BFloat16(number));
        std::memcpy(&at(stored, 2 * place), &word, 2);
      } else {
        const Index block = i / columns / spec.block * columns + i % columns;
        real.push_back(static_cast<double>(value - at(zero_values, block)) * at(scales, block));
        at(stored, place * bits / 8) |=
            static_cast<std::uint8_t>((value & (span - 1)) << place * bits % 8);
      }
    }
  }
};

NarrowGemmSpec random_spec(Dice& dice) {
  using enum NarrowFormat;
  const NarrowFormat format = dice.pick(
      {float16, bfloat16, int8, int8_offset, int4, int4_offset, int4_dot, int4_dot_offset});
  const Index unit = rounds_input(format) ? nibble_step : 1;
  const Index m = dice.pick<Index>({1, 1, 2, 4, 7, 9, 30, 69});
  const Index n = dice.between(2, 150);
  const Index k = round_up(dice.one_in(10) ? 1100 : dice.between(1, 100), unit);
  const bool is_transposed = dice.one_in(2);
  return tuned(
      {.product = {.m = m,
                   .n = n,
                   .k = k,
                   .a_row = k + 1,
                   .a_depth = 1,
                   .out_row = n + 2,
                   .residual_row = n,
                   .epilogue = dice.epilogue()},
       .format = format,
       .is_signed = dice.one_in(2),
       .block = is_quantized(format) ? round_up(dice.pick<Index>({5, 16, 32, k}), unit) : k,
       .weight_depth = is_transposed ? 1 : n,
       .weight_column = is_transposed ? k : 1,
       .scale_steps = {n, 1},
       .zero_steps = {n, 1}});
}

/// If the kernel rounds it, each piece is 127 steps of a power of two, and the rest lie a quarter
/// of a step from a whole number of them. `rounded` is what it must take them for.
struct Input {
  std::vector<float> values;
  std::vector<float> rounded;
};

Input random_input(Dice& dice, const NarrowGemmSpec& spec) {
  const GemmSpec& product = spec.product;
  const auto values = dice.values<float>(product.m * product.a_row);
  Input input{values, values};
  float step = 0;
  for (Index i = 0; rounds_input(spec.format) && i < product.m * product.k; ++i) {
    const Index place = i / product.k * product.a_row + i % product.k;
    const Index in_piece = i % product.k % spec.piece();
    if (in_piece == 0) step = dice.pick({0.0F, 1.0F / 128, -1.0F / 128, 1.0F / 1024});
    const bool is_largest = in_piece == 3;
    at(input.rounded, place) =
        step * static_cast<float>(is_largest ? 127 : dice.between(-126, 126));
    at(input.values, place) =
        at(input.rounded, place) + (is_largest ? 0 : step * dice.pick({-0.25F, 0.25F}));
  }
  return input;
}

} // namespace

TEST_CASE("products with narrow weights") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const NarrowGemmSpec spec = random_spec(dice);
    const GemmSpec& product = spec.product;
    const Weights weights(dice, spec);
    const auto a = random_input(dice, spec);
    const auto bias = dice.values<float>(product.n);
    const auto residual = dice.values<float>(product.m * product.n);
    auto actual = dice.values<float>(product.m * product.out_row);
    auto expected = actual;
    for (Index row = 0; row < product.m; ++row) {
      for (Index column = 0; column < product.n; ++column) {
        double sum = product.epilogue.bias ? at(bias, column) : 0;
        if (product.epilogue.residual) sum += at(residual, row * product.n + column);
        for (Index depth = 0; depth < product.k; ++depth)
          sum += at(a.rounded, row * product.a_row + depth) *
                 at(weights.real, depth * product.n + column);
        at(expected, row * product.out_row + column) =
            static_cast<float>(activated(product.epilogue, sum));
      }
    }
    const Buffer packed(spec.packed_bytes());
    pack_narrow_weights(spec, {weights.stored.data(), weights.scales.data(), weights.zeros.data()},
                        packed.data());
    PretendWorkers pretend(dice.between(1, 3), spec.scratch_bytes);
    multiply_narrow(Given{spec},
                    {a.values.data(), packed.data(), actual.data(), bias.data(), residual.data()},
                    pretend.workers());
    CHECK(pretend.stayed_in_scratch());
    CHECK(count_wrong(actual, expected, 16 + static_cast<double>(product.k)) == 0);
  }
}
