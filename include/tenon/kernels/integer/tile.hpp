// The register tile of integer products.
//
//     for each tile of a block's rows
//       sums = seeds
//       for each step of 8 depths, by the instructions that packing chose for it
//         sums[row][vector] += two quads of a[row] . two quads of each column
//
// `a` is dense rows of whole steps, `b` panels as pack.hpp lays them out, and the sums go to rows
// of `chunk_columns`. A lone row crosses all the panels of a chunk at once, as memory delivers
// several streams faster than one.
#pragma once

#include <tenon/kernels/gemm/tile.hpp>
#include <tenon/kernels/integer/spec.hpp>
#include <tenon/simd/bytes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Sums are unsigned, so that they wrap.
using ByteProduct = ProductTypes<std::uint8_t, std::int8_t, std::uint32_t>;

/// A dot product instruction leaves all but a row of the panel and a broadcast to the sums. The
/// other ways hold two rows, two broadcasts, a vector of ones and their partial sums.
template <simd::ByteDot Best>
inline constexpr int byte_tile_rows =
    Best != simd::ByteDot::direct                   ? simd::register_count / 2 / byte_panel_vectors
    : byte_panel_vectors * 8 < simd::register_count ? 8
                                                    : 6;

struct ByteTileJob {
  const std::uint8_t* a;
  Index depth;
  const std::byte* b;
  const simd::ByteDot* dots;
  const std::uint32_t* seeds;
  std::uint32_t* sums;
};

template <simd::ByteDot Dot, int Rows>
TENON_INLINE void add_byte_step(RegisterTile<ByteProduct, Rows, byte_panel_vectors>& tile,
                                const std::uint8_t* a, Index stride, const std::byte* b) {
  using simd::Words;
  using Sums = simd::Batch<std::uint32_t>;
  const auto held = [](Words value) TENON_INLINE_LAMBDA {
    return simd::in_register(simd::from_raw<std::uint32_t>(value));
  };
  const auto quad = [&](int row, int half) TENON_INLINE_LAMBDA {
    return simd::repeated<Words>(load_element<std::uint32_t>(a + row * stride + half * quad_bytes));
  };
  Words weights[2][byte_panel_vectors];
  const auto load_weights = [&](int half) TENON_INLINE_LAMBDA {
    TENON_UNROLLED
    for (int vector = 0; vector < byte_panel_vectors; ++vector)
      weights[half][vector] = simd::to_raw(held(
          simd::load_raw<Words>(b + (half * byte_panel_vectors + vector) * simd::register_bytes)));
  };
  if constexpr (Dot == simd::ByteDot::joined) {
    load_weights(0);
    load_weights(1);
    tile.each([&](Sums& sums, int row, int vector) TENON_INLINE_LAMBDA {
      sums = held(simd::dot_joined(simd::to_raw(sums), {quad(row, 0), quad(row, 1)},
                                   weights[0][vector], weights[1][vector]));
    });
  } else {
    TENON_UNROLLED
    for (int half = 0; half < 2; ++half) {
      load_weights(half);
      tile.each([&](Sums& sums, int row, int vector) TENON_INLINE_LAMBDA {
        sums =
            held(simd::dot_bytes<Dot>(simd::to_raw(sums), quad(row, half), weights[half][vector]));
      });
    }
  }
}

/// `count` tiles, one below another, of `Rows` by `Panels` panels.
template <simd::ByteDot Best, int Rows, int Panels>
TENON_KERNEL void multiply_byte_tiles(const ByteTileJob job, Index count) {
  using enum simd::ByteDot;
  constexpr Index lanes = simd::lanes<std::uint32_t>;
  constexpr Index step_bytes = step_depth * byte_panel_columns;
  const Index steps = job.depth / step_depth;
  // The next panel is prefetched in the course of all the tiles.
  std::uintptr_t prefetch = simd::address_of(job.b + steps * step_bytes);
  const auto prefetch_step =
      static_cast<std::uintptr_t>(lesser(ceil_div(step_bytes, count), cache_line_bytes));
  for (Index first = 0; first < count * Rows; first += Rows) {
    RegisterTile<ByteProduct, Rows, byte_panel_vectors> tiles[Panels];
    TENON_UNROLLED
    for (int panel = 0; panel < Panels; ++panel)
      tiles[panel].start(job.seeds + panel * byte_panel_columns, lanes);
    const std::uint8_t* a = job.a + first * job.depth;
    const std::byte* b = job.b;
    const simd::ByteDot* dots = job.dots;
    const simd::ByteDot* const end = dots + steps;
    const auto slowest = [&]() TENON_INLINE_LAMBDA {
      simd::ByteDot dot = dots[0];
      TENON_UNROLLED
      for (int panel = 1; panel < Panels; ++panel) dot = greater_of(dot, dots[panel * steps]);
      return dot;
    };
    const auto step = [&]<simd::ByteDot Dot>() TENON_INLINE_LAMBDA {
      if constexpr (Rows > 1) simd::prefetch_to_l2(prefetch += prefetch_step);
      TENON_UNROLLED
      for (int panel = 0; panel < Panels; ++panel)
        add_byte_step<Dot>(tiles[panel], a, job.depth, b + panel * steps * step_bytes);
      a = simd::opaque(a + step_depth);
      b = simd::opaque(b + step_bytes);
      ++dots;
    };
    // Each way has a loop of its own, which keeps the sums in the same registers throughout.
    while (dots != end) {
      while (dots != end && (Best != joined || slowest() == joined))
        step.template operator()<Best>();
      if constexpr (Best == joined) {
        if constexpr (simd::has_paired_dot)
          while (dots != end && slowest() == paired) step.template operator()<paired>();
        while (dots != end && slowest() == widened) step.template operator()<widened>();
      }
    }
    TENON_UNROLLED
    for (int panel = 0; panel < Panels; ++panel)
      tiles[panel].store_rows(
          [&](int row) TENON_INLINE_LAMBDA {
            return job.sums + (first + row) * chunk_columns + panel * byte_panel_columns;
          },
          lanes);
  }
}

/// The sums of `rows` rows by the `panels` of a chunk.
template <simd::ByteDot Best>
TENON_INLINE void multiply_byte_chunk(const ByteTileJob& job, Index rows, Index panels) {
  constexpr int height = byte_tile_rows<Best>;
  constexpr int together =
      lesser<int>(sums_in_flight / byte_panel_vectors, chunk_columns / byte_panel_columns);
  static_assert(byte_tile_rows_multiple % height == 0);
  const auto at = [&](Index row, Index panel) TENON_INLINE_LAMBDA {
    const Index column = panel * byte_panel_columns;
    return ByteTileJob{job.a + row * job.depth,    job.depth,
                       job.b + column * job.depth, job.dots + panel * (job.depth / step_depth),
                       job.seeds + column,         job.sums + row * chunk_columns + column};
  };
  const Index tall = rows / height * height;
  for (Index panel = 0; panel < panels && tall > 0; ++panel)
    multiply_byte_tiles<Best, height, 1>(at(0, panel), rows / height);
  for (Index panel = 0; panel < panels && tall < rows;) {
    const bool has_all = panel + together <= panels;
    if (has_all) multiply_byte_tiles<Best, 1, together>(at(tall, panel), rows - tall);
    else multiply_byte_tiles<Best, 1, 1>(at(tall, panel), rows - tall);
    panel += has_all ? together : 1;
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
