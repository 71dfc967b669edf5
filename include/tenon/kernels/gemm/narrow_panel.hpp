// Reads packed narrow weights, for the tiles of narrow.hpp and nibble_dot.hpp.
#pragma once

#include <tenon/kernels/gemm/narrow_spec.hpp>
#include <tenon/kernels/gemm/tile.hpp>
#include <tenon/simd/widen.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// A byte's low half is stored with this added. A mask and a subtraction then widen it, which more
/// ports can do than the two shifts that would extend a sign.
inline constexpr int low_nibble_offset = 8;

template <NarrowFormat Format> class NarrowPanel {
public:
  using Floats = simd::Batch<float>;

  NarrowPanel() = default;
  TENON_INLINE NarrowPanel(const NarrowGemmSpec& spec, const std::byte* packed, Index panel)
      : start_(packed + panel * spec.panel_bytes()), scales_(spec.scales()),
        zero_points_(spec.zero_points()) {}

  TENON_INLINE const std::byte* row(Index depth) const { return start_ + depth * bytes; }
  TENON_INLINE Floats scales(Index block, int vector) const { return read(scales_, block, vector); }
  TENON_INLINE Floats zero_points(Index block, int vector) const {
    return read(zero_points_, block, vector);
  }

  /// A row as floats, without its scales.
  TENON_INLINE void widen(Index depth, Index block, Floats (&row)[narrow_panel_vectors]) const {
    const std::byte* const from = start_ + depth * bytes;
    if constexpr (Format == NarrowFormat::bfloat16) {
      const auto both = simd::load_raw<simd::Words>(from);
      row[0] = simd::from_raw<float>(simd::Raw<float>(both << 16U));
      row[1] = simd::from_raw<float>(simd::Raw<float>(both & 0xFFFF0000U));
    } else if constexpr (bits_of(Format) == 4) {
      const auto both = simd::widen_bytes(from);
      row[0] = simd::to_floats((both & 0xF) - low_nibble_offset);
      row[1] = simd::to_floats(both >> 4);
    } else {
      TENON_UNROLLED
      for (int vector = 0; vector < narrow_panel_vectors; ++vector) {
        const std::byte* const part = from + vector * bytes / narrow_panel_vectors;
        if constexpr (is_quantized(Format)) row[vector] = simd::to_floats(simd::widen_bytes(part));
        else row[vector] = simd::widen_float16(part);
      }
    }
    if constexpr (has_offset(Format)) {
      TENON_UNROLLED
      for (int vector = 0; vector < narrow_panel_vectors; ++vector)
        row[vector] -= zero_points(block, vector);
    }
  }

private:
  static constexpr Index bytes = narrow_row_bytes(Format);

  TENON_INLINE Floats read(Index offset, Index block, int vector) const {
    return simd::from_raw<float>(simd::load_raw<simd::Raw<float>>(
        start_ + offset + (block * narrow_panel_vectors + vector) * simd::register_bytes));
  }

  const std::byte* start_ = nullptr;
  Index scales_ = 0;
  Index zero_points_ = 0;
};

/// What one tile multiplies. Where it has room for more rows or panels, it repeats the last.
struct NarrowTileJob {
  const void* a;              ///< floats, or rounded bytes
  const RoundedPiece* pieces; ///< of those bytes, row after row
  Index a_row;
  Index rows;
  const std::byte* packed;
  IndexRange panels;
};

/// Writes its results as `totals[panel][row][column]`.
using NarrowTile = void (*)(const NarrowGemmSpec&, const NarrowTileJob&, float* totals);

/// A lone row waits on memory, and the processor's own prefetcher starts too late on short panels.
/// So its tile fetches the next panels as it reads these, a line of each in turn. One call of
/// `fetch` goes with `Depths` of the product.
template <NarrowFormat Format, int Rows, int Panels, Index Depths> class NextPanels {
public:
  TENON_INLINE NextPanels(const NarrowGemmSpec& spec, const NarrowTileJob& job)
      : panel_bytes_(spec.panel_bytes()),
        step_((panel_bytes_ << fraction_bits) * Depths / (spec.product.k * lines)) {
    // Long panels would not stay in L2, so a place further on in the same ones is fetched.
    constexpr Index near_bytes = 16 * cache_line_bytes;
    const Index ahead = Panels * panel_bytes_ <= l2_bytes / 4 ? Panels * panel_bytes_ : near_bytes;
    start_ = simd::address_of(job.packed + job.panels.first * panel_bytes_) +
             static_cast<std::uintptr_t>(ahead);
  }

  TENON_INLINE void fetch() {
    TENON_UNROLLED
    for (Index line = 0; line < (Rows == 1 ? lines : 0); ++line, ++done_) {
      const Index panel = done_ & (Panels - 1);
      simd::prefetch_to_l2(start_ + static_cast<std::uintptr_t>(panel * panel_bytes_ +
                                                                (done_ * step_ >> fraction_bits)));
    }
  }

private:
  static_assert((Panels & (Panels - 1)) == 0);
  static constexpr int fraction_bits = 8;
  /// Scales add about a fifth bit to each weight of four.
  static constexpr Index lines =
      ceil_div(Depths * Panels * narrow_panel_columns * greater_of<Index>(bits_of(Format), 5),
               8 * cache_line_bytes);

  Index panel_bytes_;
  Index step_; ///< along a panel, for each line
  std::uintptr_t start_ = 0;
  Index done_ = 0;
};

template <NarrowFormat Format, int Rows, int Panels> struct NarrowTilePlaces {
  Index rows[Rows] = {};
  NarrowPanel<Format> panels[Panels];

  TENON_INLINE NarrowTilePlaces(const NarrowGemmSpec& spec, const NarrowTileJob& job,
                                float* totals) {
    TENON_UNROLLED
    for (int i = 0; i < Rows * Panels * narrow_panel_vectors; ++i)
      simd::store(totals + i * simd::lanes<float>, simd::broadcast(0.0F));
    TENON_UNROLLED
    for (int row = 1; row < Rows; ++row) rows[row] = lesser<Index>(row, job.rows - 1) * job.a_row;
    TENON_UNROLLED
    for (int i = 0; i < Panels; ++i)
      panels[i] = {spec, job.packed, lesser(job.panels.first + i, job.panels.last - 1)};
  }

  /// Scales one vector of a block's sums, and adds it to its total.
  TENON_INLINE void add_block(float* totals, Index block, int panel, int row, int vector,
                              simd::Batch<float> sum) const {
    float* const total =
        totals + (panel * Rows + row) * narrow_panel_columns + vector * simd::lanes<float>;
    if constexpr (is_quantized(Format))
      simd::store(total, simd::fma(sum, panels[panel].scales(block, vector), simd::load(total)));
    else simd::store(total, sum);
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
