// The register tile that does the arithmetic of every product and convolution.
#pragma once

#include <tenon/core/unroll.hpp>
#include <tenon/kernels/common/epilogue.hpp>
#include <tenon/kernels/gemm/panels.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// `Rows` by `Vectors` sums.
template <class T, int Rows, int Vectors> struct RegisterTile {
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

  /// Adds the outer product of the column `a[rows[...]]` and the row at `b`, which if `Ragged` ends
  /// early.
  template <bool Ragged = false>
  TENON_INLINE void step(const T* a, const Index (&rows)[Rows], const T* b,
                         Index last_lanes = lanes) {
    Batch weights[Vectors];
    TENON_UNROLLED
    for (int vector = 0; vector < Vectors; ++vector) {
      const T* const from = b + vector * lanes;
      weights[vector] =
          Ragged && vector == Vectors - 1 ? simd::load_up_to(from, last_lanes) : simd::load(from);
      if constexpr (Rows > 1) weights[vector] = simd::in_register(weights[vector]);
    }
    TENON_UNROLLED
    for (int row = 0; row < Rows; ++row) {
      const T factor = a[rows[row]];
      TENON_UNROLLED
      for (int vector = 0; vector < Vectors; ++vector)
        sums[row][vector] = simd::fma_scalar(factor, weights[vector], sums[row][vector]);
    }
  }

  /// `count` steps. A tile with too few sums to hide the latency of a multiply-add keeps several.
  template <bool Ragged = false>
  TENON_INLINE void steps(const T* a, const Index (&rows)[Rows], Index a_step, const T* b,
                          Index b_step, Index count, Index last_lanes = lanes) {
    constexpr int chains = Rows * Vectors <= 2 ? 4 : Rows * Vectors <= 4 ? 2 : 1;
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
template <class T> struct PanelJob {
  ProductOperands<T> operands;
  DepthRuns runs;
  Index b_step = 0;
  Index last_lanes = 0;
  bool resumes = false; ///< add what `out` holds, in place of the residual
  ClampBounds<T> bounds;
  std::uintptr_t prefetch = 0; ///< walks over the next panel while this one is used
  Index prefetch_step = 0;
};

/// How many cache lines a tile may prefetch at each step. On Intel's processors a second one takes
/// the turn of a load.
template <class T> constexpr int prefetches_for(Index vectors) {
  return is_amd && vectors * simd::lanes<T> * Index{sizeof(T)} > 2 * cache_line_bytes ? 2 : 1;
}

/// The bytes between prefetches that spread the next panel over `tiles` passes through this one.
template <class T> constexpr Index prefetch_step_for(Index vectors, Index tiles) {
  const Index row_bytes = vectors * simd::lanes<T> * Index{sizeof(T)};
  return lesser(ceil_div(row_bytes, tiles * prefetches_for<T>(vectors)), cache_line_bytes);
}

template <class T, int Rows, int Vectors>
TENON_INLINE void sum_runs(RegisterTile<T, Rows, Vectors>& tile, PanelJob<T>& job,
                           const RowOffsets* rows) {
  // Rows are addressed from the first, which leaves just enough integer registers on x86.
  Index from_first[Rows] = {};
  TENON_UNROLLED
  for (int row = 1; row < Rows; ++row) from_first[row] = simd::opaque(rows[row].a - rows[0].a);
  constexpr int prefetches = prefetches_for<T>(Vectors);
  const DepthRuns runs = job.runs;
  const Index b_step = job.b_step;
  const auto prefetch_step = static_cast<std::uintptr_t>(job.prefetch_step);
  std::uintptr_t prefetch = job.prefetch;
  const T* const first = job.operands.a + rows[0].a;
  const T* b = job.operands.b;
  for (const Index* run = runs.offsets; run != runs.offsets + runs.count; ++run) {
    const T* a = first + *run;
    const T* const end = b + runs.depth * b_step;
    if constexpr (Rows * Vectors <= 4) {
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
template <class T, int Rows, int Vectors>
void multiply_tiles(PanelJob<T>& job, const RowOffsets* rows, Index count) {
  keep_stores();
  const Index last_lanes = job.last_lanes;
  for (; count > 0; --count, rows += Rows) {
    const auto addend = [&]() TENON_INLINE_LAMBDA {
      return job.resumes ? job.operands.out : job.operands.residual;
    };
    const auto addend_row = [&](int row) TENON_INLINE_LAMBDA {
      return addend() + (job.resumes ? rows[row].out : rows[row].residual);
    };
    RegisterTile<T, Rows, Vectors> tile;
    const auto out_row = [&](int row)
                             TENON_INLINE_LAMBDA { return job.operands.out + rows[row].out; };
    if (addend() != nullptr) tile.prefetch_rows(addend_row);
    else tile.prefetch_rows(out_row);
    tile.start(job.operands.bias, last_lanes);
    sum_runs(tile, job, rows);
    if (addend() != nullptr) tile.add_rows(addend_row, last_lanes);
    T* const out = job.operands.out;
    tile.clamp(job.bounds);
    tile.store_rows([&](int row) TENON_INLINE_LAMBDA { return out + rows[row].out; }, last_lanes);
  }
}

template <class T> using TileFunction = void (*)(PanelJob<T>&, const RowOffsets*, Index);

/// The tiles of one width, for one row, two rows, ...
template <class T, int Vectors> const TileFunction<T>* tile_family() {
  return []<int... Row>(std::integer_sequence<int, Row...>) {
    static constexpr TileFunction<T> family[] = {multiply_tiles<T, Row + 1, Vectors>...};
    return family;
  }(std::make_integer_sequence<int, tile_rows_for(Vectors)>{});
}

template <class T> const TileFunction<T>* find_tile_family(Index vectors) {
  const TileFunction<T>* found = nullptr;
  unroll<max_tile_vectors>([&](auto i) {
    if (i + 1 == vectors) found = tile_family<T, i + 1>();
  });
  return found;
}

/// The code that a product runs. Passing it as pointers lets all layers share one driver, while a
/// declared model still instantiates only the tiles and activations that it uses.
template <class T> struct TileRoutines {
  const TileFunction<T>* full = nullptr;
  const TileFunction<T>* last = nullptr; ///< for a last panel that is narrower
  ActivationPass<T> activate = nullptr;
};

/// For a spec with the members `panels` and `epilogue`.
template <class T, class Holder> TileRoutines<T> tile_routines_of(Holder holder) {
  if constexpr (is_fixed<Holder>) {
    constexpr PanelLayout panels = Holder::value.panels;
    return {tile_family<T, panels.vectors>(), tile_family<T, panels.last_vectors()>(),
            activation_pass_of<T>(holder)};
  } else {
    const PanelLayout& panels = holder.value.panels;
    return {find_tile_family<T>(panels.vectors), find_tile_family<T>(panels.last_vectors()),
            activation_pass_of<T>(holder)};
  }
}

#ifdef TENON_EXTERN_KERNELS
extern template const TileFunction<float>* find_tile_family<float>(Index);
extern template const TileFunction<double>* find_tile_family<double>(Index);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
