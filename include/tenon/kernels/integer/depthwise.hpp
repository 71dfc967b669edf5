// Depthwise convolution of bytes, with vectors along the channels.
//
//     for each block of pixels: list their taps                   windows.hpp
//       for each chunk of channels
//         for each vector of bytes, each pixel, and each pair of taps
//         the epilogue                                            epilogue.hpp
//
// Two taps are interleaved and widened to 16 bits, so that one instruction multiplies both and adds
// them in 32. Interleaving is cheap only within 128 bits, so it leaves the channels out of order.
// The packed weights have that order, less their zero points, and the sums are stored back in
// pieces of 128 bits:
//
//     [vector of channels]{ sums of the weights, [pair of taps][4 vectors][channel][2 taps] }
#pragma once

#include <tenon/kernels/integer/epilogue.hpp>
#include <tenon/kernels/integer/windows.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The bytes within which lanes are interleaved, and the sums that they hold.
inline constexpr int zip_bytes = 16;
inline constexpr int zip_words = zip_bytes / quad_bytes;

/// Where a channel of a vector of bytes lands among the lanes of its four vectors of sums.
constexpr Index zipped_lane(Index channel) {
  return channel % zip_bytes / zip_words * lanes_of(DType::i32) + channel / zip_bytes * zip_words +
         channel % zip_words;
}

template <class Byte>
void pack_depthwise_bytes(const IntegerSpec& spec, const Byte* weights, const Byte* zero_points,
                          std::byte* packed) {
  keep_stores();
  constexpr Index width = simd::register_bytes;
  const Index taps = spec.window.taps();
  const bool is_signed = spec.types.right == DType::i8;
  std::memset(packed, 0, static_cast<std::size_t>(spec.packed_bytes));
  for (Index channel = 0; channel < spec.groups; ++channel) {
    std::byte* const block = packed + channel / width * depthwise_block_bytes(taps);
    const int zero = value_of_byte(zero_points[channel * spec.weight_zero_step], is_signed);
    std::uint32_t sum = 0;
    for (Index tap = 0; tap < taps; ++tap) {
      const Byte bits = weights[channel * spec.weight_group_step + spec.window.weight_offset(tap)];
      const auto weight = static_cast<std::int16_t>(value_of_byte(bits, is_signed) - zero);
      const Index word = (1 + tap / 2) * width + zipped_lane(channel % width);
      simd::store_raw(block + word * quad_bytes + tap % 2 * size_of(DType::i16), weight);
      sum += static_cast<std::uint32_t>(weight);
    }
    simd::store_raw(block + channel % width * quad_bytes, sum);
  }
}

/// One vector of channels of a block of pixels.
struct DepthwiseBytes {
  const std::uint8_t* const* taps;
  Index tap_count;
  Index pixels;
  Index channel;
  std::uint8_t flip;
  const std::byte* weights;
  const std::uint32_t* seeds;
  std::uint32_t* sums;
};

/// `Taps` is the number of taps, or 0 for any number, and then the input may be signed too.
template <int Taps, bool IsWhole>
TENON_KERNEL void sum_depthwise_bytes(const DepthwiseBytes job, const TapTable<> table) {
  using simd::Bytes;
  using simd::Words;
  constexpr int width = simd::register_bytes;
  const Index count = Taps == 0 ? job.tap_count : Taps;
  std::uint32_t zipped[width];
  for (Index channel = 0; channel < width; channel += zip_words)
    std::memcpy(zipped + zipped_lane(channel), job.seeds + channel, zip_bytes);
  for (Index pixel = 0; pixel < job.pixels; ++pixel) {
    Words sums[4];
    TENON_UNROLLED
    for (int i = 0; i < 4; ++i) sums[i] = simd::load_raw<Words>(zipped + i * width / 4);
    const auto load = [&](Index tap) TENON_INLINE_LAMBDA {
      const Bytes x = table.load<IsWhole>(job.taps[pixel * count + tap], job.channel);
      return Taps == 0 ? x ^ job.flip : x;
    };
    const auto add = [&](Index tap, Bytes first, Bytes second) TENON_INLINE_LAMBDA {
      constexpr simd::LaneList<width> all;
      const Bytes low = simd::zip<zip_bytes, 1, 0>(first, second, all);
      const Bytes high = simd::zip<zip_bytes, 1, 1>(first, second, all);
      const Bytes wide[] = {simd::zip<zip_bytes, 1, 0>(low, Bytes{}, all),
                            simd::zip<zip_bytes, 1, 1>(low, Bytes{}, all),
                            simd::zip<zip_bytes, 1, 0>(high, Bytes{}, all),
                            simd::zip<zip_bytes, 1, 1>(high, Bytes{}, all)};
      TENON_UNROLLED
      for (int i = 0; i < 4; ++i) {
        const auto weights = simd::load_raw<simd::Shorts>(job.weights + (2 * tap + i) * width);
        sums[i] = simd::to_raw(simd::in_register(simd::from_raw<std::uint32_t>(
            sums[i] + simd::multiply_shorts(simd::Shorts(wide[i]), weights))));
      }
    };
    if constexpr (Taps == 0) {
      for (Index tap = 0; tap + 1 < count; tap += 2) add(tap, load(tap), load(tap + 1));
    } else {
      TENON_UNROLLED
      for (int tap = 0; tap < Taps - 1; tap += 2) add(tap, load(tap), load(tap + 1));
    }
    if (count % 2 == 1) add(count - 1, load(count - 1), Bytes{});
    unroll<width / zip_bytes>([&](auto piece) TENON_INLINE_LAMBDA {
      TENON_UNROLLED
      for (int i = 0; i < 4; ++i)
        simd::store_raw(job.sums + pixel * chunk_columns + piece * zip_bytes + i * zip_words,
                        simd::lanes_from<piece * zip_words>(sums[i], simd::LaneList<zip_words>{}));
    });
  }
}

template <class Byte = std::uint8_t> void convolve_depthwise_bytes(const IntegerShare& share) {
  keep_stores();
  constexpr Index width = simd::register_bytes;
  constexpr int common_taps = 9;
  const IntegerSpec& spec = share.spec;
  const Index taps = spec.window.taps();
  const Byte zero = *share.operands.a_zero;
  const Byte flip = flip_to(false, spec.types.left);
  auto* const sums = reinterpret_cast<std::uint32_t*>(share.scratch);
  std::byte* const list = share.scratch + near_block_rows * chunk_columns * quad_bytes;
  const TapTable<Byte> table(static_cast<const Byte*>(share.operands.a), spec.input_extent(), list,
                             list + tap_table_bytes(taps), spec.groups, zero);
  ChunkEpilogue<> epilogue(spec, share.operands, share.activate);
  share.for_each_block(1, [&](IndexRange rows) TENON_INLINE_LAMBDA {
    const Byte* const* const listed = table.list(spec.window, spec.in_batch_step, rows);
    for (Index chunk = share.chunks.first; chunk < share.chunks.last; ++chunk) {
      const Index first = chunk * chunk_columns;
      const Index columns = lesser(chunk_columns, spec.groups - first);
      epilogue.aim(0, first, columns);
      for (Index at = 0; at < columns; at += width) {
        const std::byte* const block =
            share.operands.packed + (first + at) / width * depthwise_block_bytes(taps);
        epilogue.add_to_seeds(at, block, width, -(zero ^ flip));
        const DepthwiseBytes job{listed,
                                 taps,
                                 rows.size(),
                                 first + at,
                                 flip,
                                 block + width * quad_bytes,
                                 epilogue.seeds() + at,
                                 sums + at};
        if (at + width > columns) sum_depthwise_bytes<0, false>(job, table);
        else if (taps == common_taps && flip == 0)
          sum_depthwise_bytes<common_taps, true>(job, table);
        else sum_depthwise_bytes<0, true>(job, table);
      }
      epilogue.finish(sums, rows);
    }
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
