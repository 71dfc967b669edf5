// Packs the weights of an integer product, and finds the fastest instructions that are exact on
// them.
//
// The weights become signed, and are cut into panels of `byte_panel_columns`. A panel is stored
// quad by quad down its depth, which runs over the channels of one tap after another:
//
//     [panel][depth / 4][column][4 bytes]
//
// Before the panels lie a header, each column's sum and zero point, and a `ByteDot` for each step.
// Without a dot product instruction, the fast ways add products in 16 bits. Whether that can
// overflow depends only on the weights that meet in a lane and on the input's range, so each step
// is given the fastest way that no input can overflow.
#pragma once

#include <tenon/kernels/integer/bytes.hpp>
#include <tenon/kernels/integer/spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct ByteMatrixHeader {
  bool is_winograd = false;     ///< then the rest is laid out as winograd.hpp says
  bool has_zero_points = false; ///< some column's is not 0
  bool gains_by_clipping = false;
};

/// The largest value of an input that clip.hpp has clipped. A pair of products then always fits 16
/// bits: 128 * (127 + 127) does, and so does 128 * (-128 - 128).
inline constexpr int clipped_limit = 128;

/// The magnitudes of the positive and of the negative weights that meet in each 16-bit lane.
struct LaneWeights {
  simd::Shorts positive;
  simd::Shorts negative;
};

template <class Vector> TENON_INLINE LaneWeights lane_weights(Vector quads) {
  using Signed = simd::Raw<std::int16_t, 2 * simd::width_of<Vector>>;
  const auto even = Signed(simd::even_signed_bytes(quads));
  const auto odd = Signed(simd::odd_signed_bytes(quads));
  const Signed zero{};
  const Signed positive = (even > zero ? even : zero) + (odd > zero ? odd : zero);
  return {simd::Shorts(positive), simd::Shorts(positive - even - odd)};
}

/// The lanes where an input of magnitude `Limit` could take a sum out of 16 bits. An unsigned input
/// moves it up by the positive weights and down by the negative ones; a signed one, by all.
template <int Limit> TENON_INLINE simd::Words overflows(LaneWeights lanes) {
  constexpr std::uint16_t most = std::numeric_limits<std::int16_t>::max() / Limit;
  if constexpr (simd::is_left_signed) return simd::Words(lanes.positive + lanes.negative > most);
  else return simd::Words((lanes.positive > most) | (lanes.negative > most));
}

/// The fastest exact way to take the step of a panel at `step`, for inputs up to `Limit`.
template <int Limit> TENON_INLINE simd::ByteDot choose_dot(const std::byte* step) {
  simd::Words in_pairs{};
  simd::Words in_fours{};
  TENON_UNROLLED
  for (int vector = 0; vector < byte_panel_vectors; ++vector) {
    const std::byte* const quads = step + vector * simd::register_bytes;
    const LaneWeights first = lane_weights(simd::load_raw<simd::Words>(quads));
    const LaneWeights second =
        lane_weights(simd::load_raw<simd::Words>(quads + byte_panel_columns * quad_bytes));
    in_pairs |= overflows<Limit>(first) | overflows<Limit>(second);
    in_fours |=
        overflows<Limit>({first.positive + second.positive, first.negative + second.negative});
  }
  if (simd::nonzero_lanes(in_fours) == 0) return simd::ByteDot::joined;
  const bool pairs_fit = Limit == clipped_limit || simd::nonzero_lanes(in_pairs) == 0;
  return simd::has_paired_dot && pairs_fit ? simd::ByteDot::paired : simd::ByteDot::widened;
}

template <class Byte = std::uint8_t> class ByteMatrixPacker {
public:
  ByteMatrixPacker(const IntegerSpec& spec, std::byte* packed)
      : spec_(spec), layout_(spec), packed_(packed), flip_(flip_to(true, spec.types.right)) {}

  void pack(const Byte* weights, const Byte* zero_points) {
    keep_stores();
    ByteMatrixHeader header{};
    for (Index column = 0; column < layout_.columns; ++column) {
      const int zero =
          column < spec_.out_channels
              ? value_of_byte(zero_points[column * spec_.weight_zero_step] ^ flip_, true)
              : 0;
      simd::store_raw(packed_ + layout_.zero_points() + column * quad_bytes, zero);
      header.has_zero_points |= zero != 0;
    }
    for (Index column = 0; column < layout_.columns; column += byte_panel_columns) {
      std::byte* const panel = packed_ + layout_.panels() + column * layout_.depth;
      if (spec_.merged > 1) fill_diagonal(weights, zero_points, panel);
      else
        fill_panel(weights + column * spec_.weight_out_step,
                   lesser(byte_panel_columns, spec_.out_channels - column), panel);
      check_panel(panel, column);
    }
    // An estimate: looking for outliers, and adding a few, costs about a tenth of a product.
    constexpr double outlier_share = 0.1;
    header.gains_by_clipping =
        simd::has_paired_dot &&
        static_cast<double>(clipped_cost_) < (1 - outlier_share) * static_cast<double>(plain_cost_);
    simd::store_raw(packed_, header);
  }

private:
  /// Of a panel's first column.
  static constexpr Index offset_of(Index depth) {
    return depth / quad_bytes * quad_bytes * byte_panel_columns + depth % quad_bytes;
  }

  void fill_panel(const Byte* weights, Index columns, std::byte* panel) const {
    keep_stores();
    std::memset(panel, 0, static_cast<std::size_t>(layout_.panel_bytes()));
    const Index channels = spec_.in_channels;
    const Index in_step = spec_.weight_in_step;
    const Index out_step = spec_.weight_out_step;
    const Byte flip = flip_;
    for (Index tap = 0; tap < spec_.window.taps(); ++tap) {
      const Byte* const first = weights + spec_.window.weight_offset(tap);
      for (Index channel = 0; channel < channels;) {
        const Index depth = tap * channels + channel;
        const Byte* const from = first + channel * in_step;
        std::byte* const to = panel + offset_of(depth);
        const bool is_quad = depth % quad_bytes == 0 && channel + quad_bytes <= channels;
        for (Index column = 0; column < columns; ++column) {
          const auto at = [&](unsigned i) TENON_INLINE_LAMBDA {
            return static_cast<std::uint32_t>(from[column * out_step + i * in_step] ^ flip)
                   << 8 * i;
          };
          if (is_quad) simd::store_raw(to + column * quad_bytes, at(0) | at(1) | at(2) | at(3));
          else to[column * quad_bytes] = static_cast<std::byte>(at(0));
        }
        channel += is_quad ? quad_bytes : 1;
      }
    }
  }

  /// Merged groups are one panel. Off the diagonal is each column's zero point, which adds nothing.
  void fill_diagonal(const Byte* weights, const Byte* zero_points, std::byte* panel) const {
    keep_stores();
    std::memset(panel, 0, static_cast<std::size_t>(layout_.panel_bytes()));
    const Index inputs = spec_.in_channels / spec_.merged;
    const Index outputs = spec_.out_channels / spec_.merged;
    for (Index depth = 0; depth < spec_.depth(); ++depth) {
      const Index channel = depth % spec_.in_channels;
      const Index group = channel / inputs;
      const Byte* const own = weights + group * spec_.weight_group_step +
                              channel % inputs * spec_.weight_in_step +
                              spec_.window.weight_offset(depth / spec_.in_channels);
      for (Index column = 0; column < spec_.out_channels; ++column) {
        const Index output = column - group * outputs;
        const Byte weight = output >= 0 && output < outputs
                                ? own[output * spec_.weight_out_step]
                                : zero_points[column * spec_.weight_zero_step];
        panel[offset_of(depth) + column * quad_bytes] = static_cast<std::byte>(weight ^ flip_);
      }
    }
  }

  void check_panel(const std::byte* panel, Index column) {
    keep_stores();
    for (int vector = 0; vector < byte_panel_vectors; ++vector) {
      simd::Words sums{};
      for (Index depth = 0; depth < layout_.depth; depth += quad_bytes)
        sums = simd::dot_bytes<simd::ByteDot::widened>(
            sums, simd::Words(simd::repeated<simd::Bytes>(1)),
            simd::load_raw<simd::Words>(panel + depth * byte_panel_columns +
                                        vector * simd::register_bytes));
      simd::store_raw(packed_ + layout_.column_sums() + column * quad_bytes +
                          vector * simd::register_bytes,
                      sums);
    }
    const Index first = column / byte_panel_columns * layout_.steps();
    for (Index step = 0; step < layout_.steps(); ++step) {
      const std::byte* const weights = panel + step * step_depth * byte_panel_columns;
      const simd::ByteDot plain = choose_dot<(simd::is_left_signed ? 128 : 255)>(weights);
      const simd::ByteDot clipped = choose_dot<clipped_limit>(weights);
      simd::store_raw(packed_ + layout_.dots(false) + first + step, plain);
      simd::store_raw(packed_ + layout_.dots(true) + first + step, clipped);
      plain_cost_ += step_cost(plain);
      clipped_cost_ += step_cost(clipped);
    }
  }

  const IntegerSpec& spec_;
  ByteMatrixLayout layout_;
  std::byte* packed_;
  Byte flip_;
  Index plain_cost_ = 0;
  Index clipped_cost_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
