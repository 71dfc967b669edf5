// The register tile that does the arithmetic of every product and convolution.
#pragma once

#include <tenon/core/unroll.hpp>
#include <tenon/kernels/epilogue.hpp>
#include <tenon/kernels/panels.hpp>

namespace tenon::inline TENON_ISA::detail {

/// `Rows` by `Vectors` sums.
template <class T, int Rows, int Vectors> struct RegisterTile {
  using Batch = simd::Batch<T>;
  static constexpr Index lanes = simd::lanes<T>;

  Batch sums[Rows][Vectors];

  template <class Body> TENON_INLINE void each(const Body& body) {
    unroll<Rows * Vectors>([&](auto i) TENON_INLINE_LAMBDA {
      body(sums[i / Vectors][i % Vectors], i / Vectors, i % Vectors);
    });
  }

  /// The last vector of a row holds `last_lanes` columns.
  TENON_INLINE static Batch load(const T* row, int vector, Index last_lanes) {
    const T* const from = row + vector * lanes;
    return vector + 1 < Vectors ? simd::load(from) : simd::load_up_to(from, last_lanes);
  }

  TENON_INLINE void clear() {
    each([](Batch& sum, int, int) TENON_INLINE_LAMBDA { sum = simd::broadcast(T{0}); });
  }

  /// Starts every row from `bias`, which may be null.
  TENON_INLINE void start(const T* bias, Index last_lanes) {
    if (bias == nullptr) return clear();
    each([&](Batch& sum, int row, int vector) TENON_INLINE_LAMBDA {
      sum = row == 0 ? load(bias, vector, last_lanes) : sums[0][vector];
    });
  }

  /// Adds the outer product of `a[row][offset]` and the row at `b`.
  TENON_INLINE void step(const T* const (&a)[Rows], Index offset, const T* b,
                         Index last_lanes = lanes) {
    Batch weights[Vectors];
    unroll<Vectors>([&](auto vector) TENON_INLINE_LAMBDA {
      weights[vector] =
          last_lanes == lanes ? simd::load(b + vector * lanes) : load(b, vector, last_lanes);
      if constexpr (Rows > 1) weights[vector] = simd::in_register(weights[vector]);
    });
    each([&](Batch& sum, int row, int vector)
             TENON_INLINE_LAMBDA { sum = simd::fma_scalar(a[row][offset], weights[vector], sum); });
  }

  /// `count` steps. A tile with too few sums to hide the latency of a multiply-add keeps several.
  TENON_INLINE void steps(const T* const (&a)[Rows], Index a_step, const T* b, Index b_step,
                          Index count, Index last_lanes = lanes) {
    constexpr int chains = clamped(8 / (Rows * Vectors), 1, 4);
    Index done = 0;
    if constexpr (chains > 1) {
      RegisterTile others[chains - 1];
      unroll<chains - 1>([&](auto chain) TENON_INLINE_LAMBDA { others[chain].clear(); });
      for (; done + chains <= count; done += chains) {
        unroll<chains>([&](auto chain) TENON_INLINE_LAMBDA {
          RegisterTile& tile = chain == 0 ? *this : others[greater_of(chain - 1, 0)];
          tile.step(a, (done + chain) * a_step, b + (done + chain) * b_step, last_lanes);
        });
      }
      if constexpr (chains == 4) others[1].add(others[2]);
      unroll<chains / 2>([&](auto chain) TENON_INLINE_LAMBDA { add(others[chain]); });
    }
    for (; done < count; ++done) step(a, done * a_step, b + done * b_step, last_lanes);
  }

  TENON_INLINE void add(const RegisterTile& other) {
    each([&](Batch& sum, int row, int vector)
             TENON_INLINE_LAMBDA { sum += other.sums[row][vector]; });
  }

  /// Adds the rows at `row_at(0)`, `row_at(1)`, ...
  template <class RowAt> TENON_INLINE void add_rows(const RowAt& row_at, Index last_lanes) {
    each([&](Batch& sum, int row, int vector)
             TENON_INLINE_LAMBDA { sum += load(row_at(row), vector, last_lanes); });
  }

  TENON_INLINE void clamp(const ClampBounds<T>& bounds) {
    if (bounds.active) each([&](Batch& sum, int, int) TENON_INLINE_LAMBDA { sum = bounds(sum); });
  }

  template <class RowAt> TENON_INLINE void store_rows(const RowAt& row_at, Index last_lanes) {
    unroll<Rows>([&](auto row) TENON_INLINE_LAMBDA {
      T* const to = row_at(row);
      unroll<Vectors - 1>([&](auto vector) TENON_INLINE_LAMBDA {
        simd::store(to + vector * lanes, sums[row][vector]);
      });
      simd::store_up_to(to + (Vectors - 1) * lanes, sums[row][Vectors - 1], last_lanes);
    });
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

/// How many cache lines a tile may prefetch at each step.
template <class T> constexpr int prefetches_for(Index vectors) {
  return vectors * simd::lanes<T> * Index{sizeof(T)} > 2 * cache_line_bytes ? 2 : 1;
}

/// The bytes between prefetches that spread the next panel over `tiles` passes through this one.
template <class T> constexpr Index prefetch_step_for(Index vectors, Index tiles) {
  const Index row_bytes = vectors * simd::lanes<T> * Index{sizeof(T)};
  return lesser(ceil_div(row_bytes, tiles * prefetches_for<T>(vectors)), cache_line_bytes);
}

template <class T, int Rows, int Vectors>
TENON_INLINE void sum_runs(RegisterTile<T, Rows, Vectors>& tile, PanelJob<T>& job,
                           const RowOffsets* rows) {
  const DepthRuns runs = job.runs;
  const T* a[Rows];
  unroll<Rows>([&](auto row) TENON_INLINE_LAMBDA { a[row] = job.operands.a + rows[row].a; });
  const T* b = job.operands.b;
  std::uintptr_t prefetch = job.prefetch;
  for (Index run = 0; run < runs.count; ++run) {
    Index offset = runs.offsets[run];
    if constexpr (Rows * Vectors <= 4) {
      const T* shifted[Rows];
      unroll<Rows>([&](auto row) TENON_INLINE_LAMBDA { shifted[row] = a[row] + offset; });
      tile.steps(shifted, runs.step, b, job.b_step, runs.depth);
      b += runs.depth * job.b_step;
    } else {
      for (Index left = runs.depth; left > 0; --left) {
        unroll<prefetches_for<T>(Vectors)>([&](auto) TENON_INLINE_LAMBDA {
          simd::prefetch_to_l2(prefetch);
          prefetch += static_cast<std::uintptr_t>(job.prefetch_step);
        });
        tile.step(a, offset, b);
        offset += runs.step;
        b += job.b_step;
      }
    }
  }
  job.prefetch = prefetch;
}

/// Computes `count` tiles of one panel, whose rows are listed at `rows`.
template <class T, int Rows, int Vectors>
void multiply_tiles(PanelJob<T>& job, const RowOffsets* rows, Index count) {
  for (; count > 0; --count, rows += Rows) {
    RegisterTile<T, Rows, Vectors> tile;
    tile.start(job.operands.bias, job.last_lanes);
    sum_runs(tile, job, rows);
    T* const out = job.operands.out;
    const T* const addend = job.resumes ? out : job.operands.residual;
    if (addend != nullptr) {
      const auto offset = job.resumes ? &RowOffsets::out : &RowOffsets::residual;
      tile.add_rows([&](int row) TENON_INLINE_LAMBDA { return addend + rows[row].*offset; },
                    job.last_lanes);
    }
    tile.clamp(job.bounds);
    tile.store_rows([&](int row) TENON_INLINE_LAMBDA { return out + rows[row].out; },
                    job.last_lanes);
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

#ifdef TENON_SEPARATE_COMPILATION
extern template const TileFunction<float>* find_tile_family<float>(Index);
extern template const TileFunction<double>* find_tile_family<double>(Index);
#endif

} // namespace tenon::inline TENON_ISA::detail
