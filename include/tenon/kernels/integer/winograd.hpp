// 3x3 convolution of bytes by Winograd's F(4, 3), in integers and exact.
//
//     for each block of tiles, which are 4x4 outputs over 6x6 inputs
//       transform their inputs to 16 bits                     [tile][point][channel]
//       for each chunk of columns
//         for each of the 36 points: a product in 32 bits     [tile][point][column]
//         for each tile: transform back, and the epilogue
//
// The packed weights are one stream, [chunk][point][panel][pair of channels][column][2], after a
// header and the sum of each column. The products are the blocked ones of gemm/, on pairs of 16
// bits.
//
// The weights' transform is scaled by 24 along each axis to make it whole, so the result comes out
// 576 times too large, modulo 2^32. The 9 of that has an inverse modulo 2^32, and the 64 is shifted
// out, which leaves 26 bits. Packing checks that no input can need more, and otherwise packs for
// the direct product.
#pragma once

#include <tenon/kernels/gemm/block_product.hpp>
#include <tenon/kernels/integer/epilogue.hpp>
#include <tenon/kernels/integer/pack.hpp>
#include <tenon/kernels/integer/windows.hpp>
#include <tenon/kernels/integer/winograd_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

using ShortProduct = ProductTypes<simd::ShortPair, std::uint32_t, std::uint32_t>;

template <class Byte> class WinogradBytePacker {
public:
  WinogradBytePacker(const IntegerSpec& spec, const Byte* weights, const Byte* zero_points)
      : spec_(spec), layout_(spec), weights_(weights), zero_points_(zero_points) {}

  /// Returns whether the method is exact on these weights; if not, what it wrote is of no use.
  bool pack(std::byte* packed) {
    keep_stores();
    simd::store_raw(packed, ByteMatrixHeader{.is_winograd = true});
    for (Index column = 0; column < layout_.columns; column += lanes) {
      const Index chunk = column / chunk_columns * chunk_columns;
      const Index panel = column / byte_panel_columns * byte_panel_columns;
      std::byte* const first = packed + layout_.chunk(chunk) +
                               (panel - chunk) * layout_.column_bytes() +
                               (column - panel) * quad_bytes;
      Totals totals;
      for (Index pair = 0; pair < layout_.depth / 2; ++pair) {
        Shorts filters[taps];
        read_filters(column, pair, filters);
        totals.add(filters);
        write_points(filters, first + pair * byte_panel_columns * quad_bytes,
                     layout_.chunk_width(chunk) * layout_.column_bytes());
      }
      if (!totals.are_in_range()) return false;
      simd::store_raw(packed + ByteMatrixLayout::column_sums() + column * quad_bytes, totals.sums);
    }
    return true;
  }

private:
  using Shorts = simd::Shorts;
  using Words = simd::Words;
  static constexpr int taps = 9;
  static constexpr int lanes = simd::lanes<float>;

  /// Of the weights of a vector of columns.
  struct Totals {
    Words sums{};
    Words magnitudes{};
    Shorts largest{};

    TENON_INLINE void add(const Shorts (&filters)[taps]) {
      const auto ones = simd::repeated<Shorts>(1);
      for (const Shorts weights : filters) {
        const Shorts sizes = weights < -weights ? weights : -weights; // compared unsigned
        sums += simd::multiply_shorts(weights, ones);
        magnitudes += simd::multiply_shorts(sizes, ones);
        largest = largest < sizes ? sizes : largest;
      }
    }

    /// Whether every transformed weight fits 16 bits, and every sum 26. Inputs are unsigned, so the
    /// positive and the negative weights pull opposite ways, and each kind is bounded on its own.
    TENON_INLINE bool are_in_range() const {
      constexpr int gain = 12 * 12; // the most that `transform` has, along both axes
      constexpr std::uint16_t most_weight = std::numeric_limits<std::int16_t>::max() / gain;
      constexpr std::uint32_t most_total = ((1U << 25U) - 1) / 255;
      return simd::nonzero_lanes(Words(largest > most_weight) |
                                 Words(magnitudes + sums > 2 * most_total) |
                                 Words(magnitudes - sums > 2 * most_total)) == 0;
    }
  };

  /// The input's transform takes the even channels of a vector, and then the odd ones.
  static constexpr Index channel_at(Index depth) {
    constexpr Index width = simd::register_bytes;
    return depth / width * width + depth % (width / 2) * 2 + depth % width / (width / 2);
  }

  /// Each tap of two channels of a vector of columns, less their zero points.
  TENON_INLINE void read_filters(Index first, Index pair, Shorts (&filters)[taps]) const {
    const Byte flip = flip_to(false, spec_.types.right);
    const Index across = spec_.window.width.weight_step;
    const Index down = spec_.window.height.weight_step;
    std::int16_t values[taps][2 * lanes] = {};
    for (Index lane = 0; lane < 2 * lesser<Index>(lanes, spec_.out_channels - first); ++lane) {
      const Index column = first + lane / 2;
      const Index channel = channel_at(2 * pair + lane % 2);
      if (channel >= spec_.in_channels) continue;
      const int zero = zero_points_[column * spec_.weight_zero_step] ^ flip;
      const Byte* const from =
          weights_ + column * spec_.weight_out_step + channel * spec_.weight_in_step;
      TENON_UNROLLED
      for (int tap = 0; tap < taps; ++tap)
        values[tap][lane] =
            static_cast<std::int16_t>((from[tap / 3 * down + tap % 3 * across] ^ flip) - zero);
    }
    std::memcpy(filters, values, sizeof(values));
  }

  /// 24 times the usual one, but for the last point, which `WinogradBytes` multiplies by 4.
  template <class Write>
  TENON_INLINE static void transform(Shorts a, Shorts b, Shorts c, const Write& write) {
    write(0, 6 * a);
    write(1, -(4 * (a + b + c)));
    write(2, -(4 * (a - b + c)));
    write(3, a + 2 * b + 4 * c);
    write(4, a - 2 * b + 4 * c);
    write(5, 6 * c);
  }

  TENON_INLINE static void write_points(const Shorts (&filters)[taps], std::byte* to, Index step) {
    Shorts lines[3][winograd_byte_side];
    for (int y = 0; y < 3; ++y)
      transform(filters[3 * y], filters[3 * y + 1], filters[3 * y + 2],
                [&](int x, Shorts value) TENON_INLINE_LAMBDA { lines[y][x] = value; });
    for (int x = 0; x < winograd_byte_side; ++x)
      transform(lines[0][x], lines[1][x], lines[2][x],
                [&](int y, Shorts value) TENON_INLINE_LAMBDA {
                  simd::store_raw(to + (y * winograd_byte_side + x) * step, value);
                });
  }

  const IntegerSpec& spec_;
  WinogradByteLayout layout_;
  const Byte* weights_;
  const Byte* zero_points_;
};

/// One thread's work, whose rows are tiles.
template <class Byte = std::uint8_t> class WinogradBytes {
public:
  explicit WinogradBytes(const IntegerShare& share)
      : share_(share), spec_(share.spec), layout_(spec_), tiles_(winograd_byte_tiles(spec_.window)),
        flip_(flip_to(false, spec_.types.left)),
        table_(static_cast<const Byte*>(share.operands.a), spec_.input_extent(),
               share.scratch + layout_.table(), share.scratch + layout_.padding(),
               spec_.in_channels, *share.operands.a_zero),
        epilogue_(spec_, share.operands, share.activate) {}

  void run() {
    keep_stores();
    const Index block = even_block(share_.rows.size(), winograd_byte_block);
    for (Index first = share_.rows.first;
         first < share_.rows.last && !share_.workers.is_cancelled(); first += block) {
      const IndexRange tiles{first, lesser(first + block, share_.rows.last)};
      transform_inputs(tiles);
      for (Index chunk = share_.chunks.first; chunk < share_.chunks.last; ++chunk)
        run_chunk(tiles, chunk * chunk_columns);
    }
  }

private:
  using Shorts = simd::Shorts;
  using Words = simd::Words;
  static constexpr int side = winograd_byte_side;
  static constexpr int outputs = side - 2;
  static constexpr Index tile_products = winograd_byte_points * chunk_columns;

  /// It gains at most tenfold along an axis, so bytes stay within 16 bits: 100 * 255.
  template <class Read, class Write>
  TENON_INLINE static void forward(const Read& read, const Write& write) {
    const Shorts d[] = {read(0), read(1), read(2), read(3), read(4), read(5)};
    const Shorts even = d[4] - d[2];
    const Shorts odd = d[3] - d[1];
    const Shorts far_even = d[4] - (d[2] << 2U);
    const Shorts far_odd = d[3] - (d[1] << 2U);
    write(0, ((d[0] - d[2]) << 2U) + even);
    write(1, far_even + far_odd);
    write(2, far_even - far_odd);
    write(3, even + (odd + odd));
    write(4, even - (odd + odd));
    write(5, d[5] - d[3] - (odd << 2U));
  }

  template <class Read, class Write>
  TENON_INLINE static void backward(const Read& read, const Write& write) {
    const Words near_sum = read(1) + read(2);
    const Words near_difference = read(1) - read(2);
    const Words far_sum = read(3) + read(4);
    const Words far_difference = (read(3) - read(4)) << 1U;
    write(0, read(0) + near_sum + far_sum);
    write(1, near_difference + far_difference);
    write(2, near_sum + (far_sum << 2U));
    write(3, near_difference + ((far_difference + read(5)) << 2U));
  }

  /// Transforms the squares of one vector of channels.
  TENON_INLINE void transform_channels(const Byte* const* taps, Index channel,
                                       std::byte* to) const {
    const bool is_whole = channel + simd::register_bytes <= spec_.in_channels;
    Shorts square[winograd_byte_points];
    for (int i = 0; i < winograd_byte_points; ++i)
      square[i] = Shorts((is_whole ? table_.template load<true>(taps[i], channel)
                                   : table_.template load<false>(taps[i], channel)) ^
                         flip_);
    const Index step = layout_.column_bytes();
    for (int parity = 0; parity < 2; ++parity, to += simd::register_bytes) {
      Shorts lines[side][side];
      for (int x = 0; x < side; ++x)
        forward(
            [&](int y) TENON_INLINE_LAMBDA {
              return parity == 0 ? square[y * side + x] & 0xFF : square[y * side + x] >> 8U;
            },
            [&](int y, Shorts value) TENON_INLINE_LAMBDA { lines[y][x] = value; });
      for (int y = 0; y < side; ++y)
        forward([&](int x) TENON_INLINE_LAMBDA { return lines[y][x]; },
                [&](int x, Shorts value)
                    TENON_INLINE_LAMBDA { simd::store_raw(to + (y * side + x) * step, value); });
    }
  }

  void transform_inputs(IndexRange tiles) const {
    keep_stores();
    const Byte* const* const taps = table_.list(tiles_, spec_.in_batch_step, tiles);
    for (Index tile = 0; tile < tiles.size(); ++tile)
      for (Index channel = 0; channel < layout_.depth; channel += simd::register_bytes)
        transform_channels(taps + tile * winograd_byte_points, channel,
                           share_.scratch + layout_.inputs() + tile * layout_.tile_bytes() +
                               2 * channel);
  }

  void run_chunk(IndexRange tiles, Index column) {
    keep_stores();
    const std::byte* const packed = share_.operands.packed;
    const Index width = layout_.chunk_width(column);
    const Index pairs = layout_.depth / 2;
    auto* const products = reinterpret_cast<std::uint32_t*>(share_.scratch + layout_.products());
    const TileFunction<ShortProduct>* const family =
        tile_family<ShortProduct, byte_panel_vectors>();
    BlockProduct<ShortProduct> product{
        .operands = {reinterpret_cast<const simd::ShortPair*>(share_.scratch + layout_.inputs()),
                     reinterpret_cast<const std::uint32_t*>(packed + layout_.chunk(column)),
                     products},
        .rows = RowGrid::line(tiles.size(), {layout_.tile_bytes() / quad_bytes, tile_products}),
        .runs = {.depth = pairs},
        .panels = {width, simd::lanes<float>, byte_panel_vectors},
        .access = {.depth = pairs},
        .bounds = {},
        .routines = {family, family}};
    const RowTable rows(product.rows, {0, tiles.size()});
    for (int point = 0; point < winograd_byte_points; ++point) {
      multiply_rows(product, rows);
      product.operands.a += pairs;
      product.operands.b += pairs * width;
      product.operands.out += chunk_columns;
    }
    epilogue_.aim(0, column, lesser(chunk_columns, spec_.out_channels - column));
    epilogue_.add_to_seeds(0, packed + ByteMatrixLayout::column_sums() + column * quad_bytes, width,
                           -(*share_.operands.a_zero ^ flip_));
    for (Index tile = 0; tile < tiles.size(); ++tile)
      finish_tile(tiles.first + tile, products + tile * tile_products, width);
  }

  void finish_tile(Index tile, const std::uint32_t* products, Index width) {
    keep_stores();
    constexpr std::uint32_t ninth = 0x38E38E39;
    static_assert(ninth * 9 == 1);
    auto* const sums = reinterpret_cast<std::uint32_t*>(share_.scratch);
    for (Index at = 0; at < width; at += simd::lanes<float>) {
      const auto seeds = simd::load_raw<Words>(epilogue_.seeds() + at);
      Words lines[outputs][side];
      for (int x = 0; x < side; ++x)
        backward(
            [&](int y) TENON_INLINE_LAMBDA {
              return simd::load_raw<Words>(products + (y * side + x) * chunk_columns + at);
            },
            [&](int y, Words value) TENON_INLINE_LAMBDA { lines[y][x] = value; });
      for (int y = 0; y < outputs; ++y)
        backward([&](int x) TENON_INLINE_LAMBDA { return lines[y][x]; },
                 [&](int x, Words value) TENON_INLINE_LAMBDA {
                   simd::store_raw(sums + (y * outputs + x) * chunk_columns + at,
                                   Words(simd::Raw<std::int32_t>(value * ninth) >> 6) + seeds);
                 });
    }
    const Index columns = spec_.window.width.output;
    const Index lines = spec_.window.height.output;
    const Index x = tile % tiles_.width.output * outputs;
    const Index y = tile / tiles_.width.output % tiles_.height.output * outputs;
    const Index corner = (tile / tiles_.outputs() * lines + y) * columns + x;
    for (Index line = 0; line < lesser<Index>(outputs, lines - y); ++line) {
      const Index first = corner + line * columns;
      epilogue_.finish(sums + line * outputs * chunk_columns,
                       {first, first + lesser<Index>(outputs, columns - x)});
    }
  }

  const IntegerShare& share_;
  const IntegerSpec& spec_;
  const WinogradByteLayout layout_;
  const SlidingWindow tiles_;
  const Byte flip_;
  const TapTable<Byte> table_;
  ChunkEpilogue<> epilogue_;
};

template <class Byte = std::uint8_t> void convolve_winograd_bytes(const IntegerShare& share) {
  WinogradBytes<Byte>(share).run();
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
