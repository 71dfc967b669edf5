// Integer products and convolutions against 64-bit arithmetic, bit for bit.
#include <bit>

#include <tenon/kernels/integer/integer.hpp>

#include "integer_support.hpp"

namespace {

using namespace integer_support;
using namespace tenon::detail;

/// Random operands for a spec whose input is described, and what it must give on them.
class Layer {
public:
  Layer(Dice& dice, IntegerSpec described, Spread inputs, Spread weights) : spec_(described) {
    describe_rest(dice);
    const ProductDTypes types = spec_.types;
    const Index channels = spec_.groups * spec_.out_channels;
    a_zero_ = random_bytes(dice, 1, types.left, any_spread(dice), 100)[0];
    a_ =
        random_bytes(dice, spec_.input_extent(), types.left, inputs, value_of(a_zero_, types.left));
    const int middle = lowest(types.right) + 128;
    b_ = random_bytes(dice, channels * spec_.depth(), types.right, weights, middle);
    b_zero_ = random_bytes(dice, channels, types.right, any_spread(dice), middle);
    if (dice.one_in(2)) b_zero_.assign(b_zero_.size(), static_cast<std::uint8_t>(middle));
    out_zero_ = random_bytes(dice, 1, DType::u8, any_spread(dice), 100)[0];
    const double size = 40 * std::sqrt(static_cast<double>(spec_.depth()));
    for (Index i = 0; i < channels; ++i) {
      // Powers of two make ties.
      scale_.push_back(
          dice.one_in(3)
              ? 1.0F / 64
              : static_cast<float>(static_cast<double>(dice.between(1, 999)) / 500 / size));
      const auto bias = static_cast<std::int32_t>(dice.between(-5000, 5000));
      bias_.push_back(spec_.bias_type == DType::i32
                          ? bias
                          : std::bit_cast<std::int32_t>(static_cast<float>(bias) / 7));
    }
    residual_ = dice.values<float>(spec_.rows() * spec_.residual_row);
  }

  /// Returns whether Winograd's method ran.
  bool check(Index threads) {
    const IntegerSpec spec = tuned(spec_);
    const Buffer packed(spec.packed_bytes);
    pack_integer_weights(spec, b_.data(), b_zero_.data(), packed.data());
    const Index size = spec_.rows() * spec_.out_row * tenon::size_of(spec_.types.out);
    Bytes actual(static_cast<std::size_t>(size), 0x55);
    Bytes expected = actual;
    for (Index row = 0; row < spec_.rows(); ++row)
      for (Index channel = 0; channel < spec_.groups * spec_.out_channels; ++channel)
        write_result(expected, row, channel);
    PretendWorkers pretend(threads, spec.scratch_bytes);
    multiply_integers(Given{spec},
                      {a_.data(), &a_zero_, packed.data(),
                       spec_.epilogue.bias ? bias_.data() : nullptr, scale_.data(), &out_zero_,
                       spec_.epilogue.residual ? residual_.data() : nullptr, actual.data()},
                      pretend.workers());
    CHECK(pretend.stayed_in_scratch());
    CHECK((actual == expected));
    return spec.method == IntegerMethod::winograd &&
           load_element<ByteMatrixHeader>(packed.data()).is_winograd;
  }

private:
  void describe_rest(Dice& dice) {
    IntegerSpec& spec = spec_;
    spec.types.left = dice.pick({DType::u8, DType::u8, DType::i8});
    spec.types.right = dice.pick({DType::u8, DType::i8});
    spec.types.out = dice.pick({DType::i32, DType::i32, DType::u8, DType::i8, DType::f32});
    spec.in_group_step = spec.in_channels;
    spec.out_group_step = spec.residual_group_step = spec.channel_group_step = spec.out_channels;
    spec.out_row = spec.groups * spec.out_channels + dice.between(0, 2);
    spec.residual_row = spec.out_row + 1;
    spec.window.width.weight_step = 1;
    spec.window.height.weight_step = spec.window.width.size;
    spec.window.depth.weight_step = spec.window.width.size * spec.window.height.size;
    spec.weight_in_step = spec.window.taps();
    spec.weight_out_step = spec.depth();
    spec.weight_group_step = spec.out_channels * spec.depth();
    spec.weight_zero_step = dice.between(0, 1);
    spec.bias_step = dice.between(0, 1);
    spec.scale_step = dice.between(0, 1);
    if (spec.types.out != DType::i32) {
      const bool is_real = spec.types.out == DType::f32;
      spec.epilogue = byte_clamp(dice, spec.types.out);
      spec.epilogue.bias = !dice.one_in(4);
      spec.epilogue.residual = is_real && dice.one_in(2);
      spec.bias_type = is_real || dice.one_in(3) ? DType::f32 : DType::i32;
    }
  }

  std::int64_t sum(Index row, Index channel) const {
    const ProductDTypes types = spec_.types;
    const int a_zero = value_of(a_zero_, types.left);
    const int b_zero = value_of(at(b_zero_, channel * spec_.weight_zero_step), types.right);
    const Index first = channel / spec_.out_channels * spec_.in_channels;
    const Index taps = spec_.window.taps();
    std::int64_t total = 0;
    for_each_batch_tap(spec_.window, spec_.in_batch_step, row, [&](Index tap, Index offset) {
      for (Index i = 0; i < spec_.in_channels; ++i)
        total += (value_of(at(a_, offset + first + i), types.left) - a_zero) *
                 (value_of(at(b_, (channel * spec_.in_channels + i) * taps + tap), types.right) -
                  b_zero);
    });
    return total;
  }

  void write_result(Bytes& out, Index row, Index channel) const {
    const DType type = spec_.types.out;
    const auto write = [&](auto value) {
      std::memcpy(&at(out, (row * spec_.out_row + channel) * Index{sizeof(value)}), &value,
                  sizeof(value));
    };
    const std::int64_t total = sum(row, channel);
    if (type == DType::i32) return write(static_cast<std::int32_t>(total));
    const std::int32_t bias = spec_.epilogue.bias ? at(bias_, channel * spec_.bias_step) : 0;
    const float scale = at(scale_, channel * spec_.scale_step);
    if (type == DType::f32) {
      float x = rounded_alone(static_cast<float>(total) * scale);
      if (spec_.epilogue.bias) x += std::bit_cast<float>(bias);
      if (spec_.epilogue.residual) x += at(residual_, row * spec_.residual_row + channel);
      return write(static_cast<float>(activated(spec_.epilogue, x)));
    }
    const float biased = spec_.bias_type == DType::i32
                             ? static_cast<float>(total + bias)
                             : static_cast<float>(total) + std::bit_cast<float>(bias);
    write(to_byte(biased * scale, value_of(out_zero_, type), type, spec_.epilogue));
  }

  IntegerSpec spec_;
  Bytes a_;
  Bytes b_;
  Bytes b_zero_;
  std::uint8_t a_zero_ = 0;
  std::uint8_t out_zero_ = 0;
  std::vector<std::int32_t> bias_; ///< or the bits of floats
  std::vector<float> scale_;
  std::vector<float> residual_;
};

IntegerSpec matrix_product(Index rows, Index depth, Index columns, Index gap = 0) {
  IntegerSpec spec{.in_channels = depth, .out_channels = columns};
  spec.window.width = {.input = rows, .output = rows, .in_step = depth + gap};
  return spec;
}

IntegerSpec convolution(Dice& dice, Index groups, Index inputs, Index outputs) {
  IntegerSpec spec{.batch = dice.between(1, 2),
                   .groups = groups,
                   .in_channels = inputs,
                   .out_channels = outputs};
  spec.in_batch_step =
      choose_window(dice, spec.window, groups * inputs + dice.pick<Index>({0, 0, 3}));
  return spec;
}

template <class Describe> void check_layers(unsigned count, const Describe& describe) {
  for (unsigned seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const IntegerSpec spec = describe(dice);
    const Spread inputs = any_spread(dice);
    const Spread weights = any_spread(dice);
    Layer(dice, spec, inputs, weights).check(dice.between(1, 3));
  }
}

} // namespace

TEST_CASE("integer matrix products are exact") {
  check_layers(300, [](Dice& dice) {
    const Index rows = dice.pick<Index>({1, 1, 2, 7, 24, 53, 110});
    const Index depth = dice.one_in(2) ? 8 * dice.between(1, 20) : dice.between(1, 100);
    const Index columns = dice.between(1, 150);
    return matrix_product(rows, depth, columns, dice.pick<Index>({0, 0, 5}));
  });
}

TEST_CASE("deep products of extreme bytes do not saturate") {
  Dice dice(1);
  for (const Spread inputs :
       {Spread::lowest, Spread::highest, Spread::extremes, Spread::bell_with_extremes})
    for (const Spread weights : {Spread::lowest, Spread::highest, Spread::extremes})
      for (int round = 0; round < 4; ++round)
        Layer(dice, matrix_product(9, 4104, 17), inputs, weights).check(1);
}

TEST_CASE("integer convolutions are exact") {
  check_layers(200, [](Dice& dice) {
    const Index groups = dice.pick<Index>({1, 1, 1, 3});
    const Index inputs = dice.pick<Index>({1, 3, 8, 16, 21, 32});
    return convolution(dice, groups, inputs, dice.between(1, 70 / groups));
  });
}

TEST_CASE("integer convolutions of narrow groups are exact") {
  check_layers(100, [](Dice& dice) {
    const Index groups = dice.pick<Index>({2, 6, 7, 16});
    const Index inputs = dice.between(1, 5);
    return convolution(dice, groups, inputs, dice.between(1, 8));
  });
}

TEST_CASE("integer depthwise convolutions are exact") {
  check_layers(200, [](Dice& dice) {
    return convolution(dice, dice.pick<Index>({2, 16, 31, 32, 64, 72, 144}), 1, 1);
  });
}

TEST_CASE("integer Winograd convolutions are exact, or give way to the direct product") {
  Index transformed = 0;
  constexpr unsigned count = 40;
  for (unsigned seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Index inputs = dice.pick<Index>({59, 64, 112, 128, 250});
    IntegerSpec spec{
        .batch = dice.between(1, 2), .in_channels = inputs, .out_channels = inputs > 64 ? 14 : 70};
    spec.in_batch_step = inputs;
    for (SlidingAxis* axis : {&spec.window.width, &spec.window.height}) {
      const Index output = dice.pick<Index>({7, 8, 12, 15});
      const Index pad = dice.between(0, 1);
      *axis = {.input = output + 2 - 2 * pad,
               .output = output,
               .size = 3,
               .pad = pad,
               .in_step = spec.in_batch_step};
      spec.in_batch_step *= axis->input;
    }
    const Spread input = any_spread(dice);
    const Spread weights = any_spread(dice);
    transformed += Layer(dice, spec, input, weights).check(dice.between(1, 3)) ? 1 : 0;
  }
  CHECK(transformed < count);
  if (simd::has_paired_dot && !simd::finds_direct_dot()) CHECK(transformed > count / 8);
}
