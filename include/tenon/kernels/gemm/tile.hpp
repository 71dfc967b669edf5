// The register tile that does the arithmetic of every product and convolution.
//
//     for each tile of a few rows                      multiply_tiles
//       sums = bias
//       for each run, and each depth in it             sum_runs
//         sums[row][vector] += a[row][depth] * b[depth][vector]
//       out = clamp(sums + residual)
//
// `a` is read one element at a time, so it may have any strides. `b` is one panel of packed weights
// (panels.hpp), or a plain matrix whose columns are contiguous, as those of `out` are.
#pragma once

#include <tenon/core/compiler/unroll.hpp>
#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/gemm/panels.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `Rows` by `Vectors` sums. Each step is `fma_scalar(Left, Batch<Sum>, Batch<Sum>)`, which a left
/// type other than the sums' overloads. A right type other than theirs is widened by the caller,
/// for `add_products`.
template <class Types, int Rows, int Vectors> struct RegisterTile {
  using Left = LeftOf<Types>;
  using Right = RightOf<Types>;
  using T = SumOf<Types>;
  using Batch = simd::Batch<T>;
  static constexpr Index lanes = simd::lanes<T>;

  Batch sums[Rows][Vectors];

  /// The last vector of a row holds `last_lanes` columns.
  TENON_INLINE static void load_row(const T* from, Index last_lanes, Batch (&row)[Vectors]) {
    TENON_UNROLLED
    for (int vector = 0; vector < Vectors - 1; ++vector)
      row[vector] = simd::load(from + vector * lanes);
    row[Vectors - 1] = simd::load_up_to(from + (Vectors - 1) * lanes, last_lanes);
  }

  template <class Body> TENON_INLINE void each(const Body& body) {
    TENON_UNROLLED
    for (int i = 0; i < Rows * Vectors; ++i)
      body(sums[i / Vectors][i % Vectors], i / Vectors, i % Vectors);
  }

  /// Starts every row from `bias`, which may be null.
  TENON_INLINE void start(const T* bias, Index last_lanes) {
    Batch first[Vectors];
    TENON_UNROLLED
    for (Batch& value : first) value = simd::broadcast(T{0});
    if (bias != nullptr) load_row(bias, last_lanes, first);
    each([&](Batch& sum, int, int vector) TENON_INLINE_LAMBDA { sum = first[vector]; });
  }

  /// Adds the outer product of the column `a[rows[...]]` and a row that is in registers.
  TENON_INLINE void add_products(const Left* a, const Index (&rows)[Rows],
                                 const Batch (&weights)[Vectors]) {
    using simd::fma_scalar;
    TENON_UNROLLED
    for (int row = 0; row < Rows; ++row) {
      const Left factor = a[rows[row]];
      TENON_UNROLLED
      for (int vector = 0; vector < Vectors; ++vector)
        sums[row][vector] = fma_scalar(factor, weights[vector], sums[row][vector]);
    }
  }

  /// The same for the row at `b`, which if `Ragged` ends early.
  template <bool Ragged = false>
  TENON_INLINE void step(const Left* a, const Index (&rows)[Rows], const Right* b,
                         [[maybe_unused]] Index last_lanes = lanes) {
    Batch weights[Vectors];
    TENON_UNROLLED
    for (int vector = 0; vector < Vectors; ++vector) {
      const Right* const from = b + vector * lanes;
      if constexpr (Ragged)
        weights[vector] =
            vector == Vectors - 1 ? simd::load_up_to(from, last_lanes) : simd::load(from);
      else weights[vector] = simd::load(from);
      if constexpr (Rows > 1) weights[vector] = simd::in_register(weights[vector]);
    }
    add_products(a, rows, weights);
  }

  /// `count` steps. A tile with too few sums to keep the multipliers busy keeps several chains.
  template <bool Ragged = false>
  TENON_INLINE void steps(const Left* a, const Index (&rows)[Rows], Index a_step, const Right* b,
                          Index b_step, Index count, Index last_lanes = lanes) {
    constexpr int chains = clamped(sums_in_flight / (Rows * Vectors), 1, 4);
    const Index chained = chains == 1 ? 0 : count / chains * chains;
    if constexpr (chains > 1) {
      RegisterTile tiles[chains];
      tiles[0] = *this;
      TENON_UNROLLED
      for (int chain = 1; chain < chains; ++chain) tiles[chain].start(nullptr, 0);
      for (Index done = 0; done < chained; done += chains) {
        TENON_UNROLLED
        for (int chain = 0; chain < chains; ++chain)
          tiles[chain].template step<Ragged>(a + (done + chain) * a_step, rows,
                                             b + (done + chain) * b_step, last_lanes);
      }
      each([&](Batch& sum, int row, int vector) TENON_INLINE_LAMBDA {
        sum = tiles[0].sums[row][vector] + tiles[1].sums[row][vector];
        if constexpr (chains == 4) sum += tiles[2].sums[row][vector] + tiles[3].sums[row][vector];
      });
    }
#pragma GCC unroll 4
    for (Index done = chained; done < count; ++done)
      step<Ragged>(a + done * a_step, rows, b + done * b_step, last_lanes);
  }

  template <class RowAt> TENON_INLINE static void prefetch_rows(const RowAt& row_at) {
    for (int row = 0; row < Rows; ++row) {
      TENON_UNROLLED
      for (std::uintptr_t byte = 0; byte < sizeof(Batch) * Vectors; byte += cache_line_bytes)
        simd::prefetch_to_l2(simd::address_of(row_at(row)) + byte);
    }
  }

  /// Adds the rows at `row_at(0)`, `row_at(1)`, ...
  template <class RowAt> TENON_INLINE void add_rows(const RowAt& row_at, Index last_lanes) {
    TENON_UNROLLED
    for (int row = 0; row < Rows; ++row) {
      Batch addends[Vectors];
      load_row(row_at(row), last_lanes, addends);
      TENON_UNROLLED
      for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] += addends[vector];
    }
  }

  TENON_INLINE void clamp(const ClampBounds<T>& bounds) {
    if (bounds.active) each([&](Batch& sum, int, int) TENON_INLINE_LAMBDA { sum = bounds(sum); });
  }

  template <class RowAt> TENON_INLINE void store_rows(const RowAt& row_at, Index last_lanes) {
    TENON_UNROLLED
    for (int row = 0; row < Rows; ++row) {
      T* const to = row_at(row);
      TENON_UNROLLED
      for (int vector = 0; vector < Vectors - 1; ++vector)
        simd::store(to + vector * lanes, sums[row][vector]);
      simd::store_up_to(to + (Vectors - 1) * lanes, sums[row][Vectors - 1], last_lanes);
    }
  }
};

/// Where one row of a product lies in each operand.
struct RowOffsets {
  Index a = 0;
  Index out = 0;
  Index residual = 0;
};

/// The elements of a row of `a` that are summed over: `depth` of them, `step` apart, from each of
/// `count` offsets. A matrix has one such run, and a convolution one for each tap of its window.
struct DepthRuns {
  static constexpr Index origin = 0;

  Index depth = 0;
  Index step = 1;
  Index count = 1;
  const Index* offsets = &origin;
};

/// One panel's share of a product.
template <class Types> struct PanelJob {
  ProductOperands<Types> operands;
  DepthRuns runs;
  Index b_step = 0;
  Index last_lanes = 0;
  bool resumes = false; ///< add what `out` holds, in place of the residual
  ClampBounds<SumOf<Types>> bounds;
  std::uintptr_t prefetch = 0; ///< walks over the next panel while this one is used
  Index prefetch_step = 0;
};

template <class Types> constexpr Index panel_row_bytes(Index vectors) {
  return vectors * simd::lanes<SumOf<Types>> * Index{sizeof(RightOf<Types>)};
}

/// How many cache lines a tile may prefetch at each step. On Intel's processors a second one takes
/// the turn of a load.
template <class Types> constexpr int prefetches_for(Index vectors) {
  return is_amd && panel_row_bytes<Types>(vectors) > 2 * cache_line_bytes ? 2 : 1;
}

/// The bytes between prefetches that spread the next panel over `tiles` passes through this one.
template <class Types> constexpr Index prefetch_step_for(Index vectors, Index tiles) {
  const Index row_bytes = panel_row_bytes<Types>(vectors);
  return lesser(ceil_div(row_bytes, tiles * prefetches_for<Types>(vectors)), cache_line_bytes);
}

template <class Types, int Rows, int Vectors>
TENON_INLINE void sum_runs(RegisterTile<Types, Rows, Vectors>& tile, PanelJob<Types>& job,
                           const RowOffsets* rows) {
  // Rows are addressed from the first, which leaves just enough integer registers on x86.
  Index from_first[Rows] = {};
  TENON_UNROLLED
  for (int row = 1; row < Rows; ++row) from_first[row] = simd::opaque(rows[row].a - rows[0].a);
  constexpr int prefetches = prefetches_for<Types>(Vectors);
  const DepthRuns runs = job.runs;
  const Index b_step = job.b_step;
  const auto prefetch_step = static_cast<std::uintptr_t>(job.prefetch_step);
  std::uintptr_t prefetch = job.prefetch;
  const auto* const first = job.operands.a + rows[0].a;
  const auto* b = job.operands.b;
  for (const Index* run = runs.offsets; run != runs.offsets + runs.count; ++run) {
    const auto* a = first + *run;
    const auto* const end = b + runs.depth * b_step;
    if constexpr (2 * Rows * Vectors <= sums_in_flight) {
      tile.steps(a, from_first, runs.step, b, b_step, runs.depth);
      b = end;
    } else {
      for (; b != end; a = simd::opaque(a + runs.step), b = simd::opaque(b + b_step)) {
        TENON_UNROLLED
        for (int i = 0; i < prefetches; ++i, prefetch = simd::opaque(prefetch + prefetch_step))
          simd::prefetch_to_l2(prefetch);
        tile.step(a, from_first, b);
      }
    }
  }
  job.prefetch = prefetch;
}

/// Computes `count` tiles of one panel, whose rows are listed at `rows`.
template <class Types, int Rows, int Vectors>
void multiply_tiles(PanelJob<Types>& job, const RowOffsets* rows, Index count) {
  static_assert(std::is_same_v<SumOf<Types>, OutOf<Types>>,
                "a result of another type takes a pass over the sums: see integer/epilogue.hpp");
  keep_stores();
  const Index last_lanes = job.last_lanes;
  for (; count > 0; --count, rows += Rows) {
    const auto addend = [&]() TENON_INLINE_LAMBDA {
      return job.resumes ? job.operands.out : job.operands.residual;
    };
    const auto addend_row = [&](int row) TENON_INLINE_LAMBDA {
      return addend() + (job.resumes ? rows[row].out : rows[row].residual);
    };
    RegisterTile<Types, Rows, Vectors> tile;
    const auto out_row = [&](int row)
                             TENON_INLINE_LAMBDA { return job.operands.out + rows[row].out; };
    if (addend() != nullptr) tile.prefetch_rows(addend_row);
    else tile.prefetch_rows(out_row);
    tile.start(job.operands.bias, last_lanes);
    sum_runs(tile, job, rows);
    if (addend() != nullptr) tile.add_rows(addend_row, last_lanes);
    auto* const out = job.operands.out;
    tile.clamp(job.bounds);
    tile.store_rows([&](int row) TENON_INLINE_LAMBDA { return out + rows[row].out; }, last_lanes);
  }
}

template <class Types> using TileFunction = void (*)(PanelJob<Types>&, const RowOffsets*, Index);

/// The tiles of one width, for one row, two rows, ...
template <class Types, int Vectors> const TileFunction<Types>* tile_family() {
  return []<int... Row>(std::integer_sequence<int, Row...>) {
    static constexpr TileFunction<Types> family[] = {multiply_tiles<Types, Row + 1, Vectors>...};
    return family;
  }(std::make_integer_sequence<int, tile_rows_for(Vectors)>{});
}

template <class Types> const TileFunction<Types>* find_tile_family(Index vectors) {
  const TileFunction<Types>* found = nullptr;
  unroll<max_tile_vectors>([&](auto i) {
    if (i + 1 == vectors) found = tile_family<Types, i + 1>();
  });
  return found;
}

/// The code that a product runs. Passing it as pointers lets all layers share one driver, while a
/// declared model still instantiates only the tiles and activations that it uses.
template <class Types> struct TileRoutines {
  const TileFunction<Types>* full = nullptr;
  const TileFunction<Types>* last = nullptr; ///< for a last panel that is narrower
  ActivationPass<OutOf<Types>> activate = nullptr;
};

/// For a spec with the members `panels` and `epilogue`.
template <class Types, class Holder> TileRoutines<Types> tile_routines_of(Holder holder) {
  if constexpr (is_fixed<Holder>) {
    constexpr PanelLayout panels = Holder::value.panels;
    return {tile_family<Types, panels.vectors>(), tile_family<Types, panels.last_vectors()>(),
            activation_pass_of<OutOf<Types>>(holder)};
  } else {
    const PanelLayout& panels = holder.value.panels;
    return {find_tile_family<Types>(panels.vectors), find_tile_family<Types>(panels.last_vectors()),
            activation_pass_of<OutOf<Types>>(holder)};
  }
}

#ifdef TENON_EXTERN_KERNELS
extern template const TileFunction<float>* find_tile_family<float>(Index);
extern template const TileFunction<double>* find_tile_family<double>(Index);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
