// The paired product's register tile and its loops. See paired_spec.hpp for the method.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/paired_pack.hpp>

namespace tenon::inline TENON_ISA::detail {

/// The work on one panel. `operands` start at the next tile's first row and column, and `a` and
/// `b` are packed.
template <class T> struct PairedJob {
  ProductOperands<T> operands;
  const PairedRow* rows;
  Index steps; ///< groups of the depth
  Index out_row;
  Index residual_row;
  Index last_lanes;
  ClampBounds<T> bounds;
  std::uintptr_t prefetch; ///< walks over the next panel while this one is used
  std::uintptr_t prefetch_step;
};

/// `sum + a * b` in the register that `sum` has. Compilers would move sums about, and the loop
/// has no time for more instructions.
template <class Vector> TENON_INLINE Vector add_product(Vector sum, Vector a, Vector b) {
#if defined(__FMA__) || defined(__AVX512F__)
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return sum + a * b;
#endif
}

/// Adds `Terms` terms, which if there are two are paired.
template <int Terms, class T, int Rows, int Vectors>
TENON_INLINE void add_terms(simd::Raw<float> (&sums)[Rows][Vectors], const T* a, const T* b) {
  simd::Raw<T> weights[Terms][Vectors];
  unroll<Terms * Vectors>([&](auto i) TENON_INLINE_LAMBDA {
    weights[i / Vectors][i % Vectors] =
        simd::to_raw(simd::in_register(simd::load(b + i * simd::lanes<T>)));
  });
  unroll<Rows>([&](auto row) TENON_INLINE_LAMBDA {
    const auto first = simd::to_raw(simd::broadcast(a[row * paired_pitch]));
    [[maybe_unused]] const auto last =
        simd::to_raw(simd::broadcast(a[row * paired_pitch + Terms - 1]));
    unroll<Vectors>([&](auto v) TENON_INLINE_LAMBDA {
      if constexpr (Terms == 1) sums[row][v] = add_product(sums[row][v], first, weights[0][v]);
      else sums[row][v] = add_product(sums[row][v], first + weights[1][v], last + weights[0][v]);
    });
  });
}

template <int Prefetches, bool Pairs, class T, int Rows, int Vectors>
TENON_INLINE void add_groups(simd::Raw<float> (&sums)[Rows][Vectors], PairedJob<T>& job) {
  constexpr Index width = Vectors * simd::lanes<T>;
  const T* a = job.operands.a;
  const T* b = job.operands.b + 2 * width;
  const std::uintptr_t prefetch_step = job.prefetch_step;
  std::uintptr_t prefetch = job.prefetch;
  const T* const end = a + paired_group * job.steps;
  while (a != end) {
    unroll<paired_group>([&](auto term) TENON_INLINE_LAMBDA {
      unroll<Prefetches>([&](int line) TENON_INLINE_LAMBDA {
        if (line * paired_group / Prefetches == term)
          simd::prefetch_to_l2(prefetch + line * cache_line_bytes);
      });
      if constexpr (!Pairs || term != 1)
        add_terms<Pairs && term == 0 ? 2 : 1>(sums, a + term, b + term * width);
    });
    prefetch += prefetch_step;
    a += paired_group;
    b += paired_group * width;
  }
  job.prefetch = prefetch;
}

template <class T, int Rows, int Vectors, int Prefetches, bool Pairs>
TENON_INLINE void multiply_paired_tile(PairedJob<T>& job) {
  constexpr Index lanes = simd::lanes<T>;
  constexpr Index width = Vectors * lanes;
  const ProductOperands<T> operands = job.operands;
  const auto residual_row = [&](int row) TENON_INLINE_LAMBDA {
    return operands.residual + row * job.residual_row;
  };
  RegisterTile<T, Rows, Vectors> tile;
  const auto out_row = [&](int row)
                           TENON_INLINE_LAMBDA { return operands.out + row * job.out_row; };
  if (operands.residual != nullptr) tile.prefetch_rows(residual_row);
  simd::Raw<T> sums[Rows][Vectors];
  unroll<Rows * Vectors>([&](auto i) TENON_INLINE_LAMBDA {
    if constexpr (Pairs)
      sums[i / Vectors][i % Vectors] =
          job.rows[i / Vectors].start -
          simd::to_raw(simd::load(operands.b + width + i % Vectors * lanes));
    else sums[i / Vectors][i % Vectors] = simd::Raw<T>{};
  });
  add_groups<Prefetches, Pairs>(sums, job);

  simd::Batch<T> bias[Vectors];
  for (auto& value : bias) value = simd::broadcast(T{0});
  if (operands.bias != nullptr) tile.load_row(operands.bias, job.last_lanes, bias);
  unroll<Rows * Vectors>([&](auto i) TENON_INLINE_LAMBDA {
    constexpr int row = i / Vectors;
    constexpr int vector = i % Vectors;
    const auto rescaled = simd::pinned(simd::from_raw<T>(sums[row][vector] * job.rows[row].scale));
    tile.sums[row][vector] =
        simd::fma(rescaled, simd::load(operands.b + vector * lanes), bias[vector]);
  });
  if (operands.residual != nullptr) tile.add_rows(residual_row, job.last_lanes);
  tile.clamp(job.bounds);
  tile.store_rows(out_row, job.last_lanes);
}

/// Computes `count` tiles, and moves `job` past them.
template <class T, int Rows, int Vectors, int Prefetches, bool Pairs>
void multiply_paired_tiles(PairedJob<T>& job, Index count) {
  for (; count > 0; --count) {
    multiply_paired_tile<T, Rows, Vectors, Prefetches, Pairs>(job);
    job.operands.a += Rows * paired_pitch;
    job.operands.out += Rows * job.out_row;
    job.operands.residual = offset_if_present(job.operands.residual, Rows * job.residual_row);
    job.rows += Rows;
  }
}

/// Some rows of the product, over one block of the depth.
template <class T> class PairedBlock {
public:
  /// `operands.b` is the block's weights, and `scratch` receives the packed rows.
  PairedBlock(const PairedSpec& spec, const ProductOperands<T>& operands,
              Index rows, // NOLINT(*-member-init)
              IndexRange depths, T* scratch)
      : spec_(spec), operands_(operands), rows_(rows),
        tiles_(ceil_div(rows, rows < least_paired_rows ? unpaired_tile_rows : paired_tile_rows)),
        depths_(depths), packed_(scratch) {
    // Each row is balanced one turn late, when its largest magnitude is ready.
    T largest = 0;
    for (Index row = 0; row <= rows; ++row) {
      const T previous = largest;
      if (row < rows)
        largest = weigh_row(operands.a + row * spec.a_row, operands.b, depths.size(),
                            packed_ + row * paired_pitch, 4 * spec.a_row);
      if (row > 0)
        balances_[row - 1] =
            balance_row(packed_ + (row - 1) * paired_pitch, depths.size(), previous);
    }
  }

  void multiply_panel(Index column, ActivationPass<T> activate) const {
    const bool starts = depths_.first == 0;
    const bool ends = depths_.last == spec_.k;
    const Index columns = lesser(paired_width, spec_.n - column);
    const Index vectors = ceil_div(columns, simd::lanes<T>);
    const Index steps = ceil_div(depths_.size(), paired_group);
    const T* const panel =
        operands_.b + round_up(depths_.size(), paired_chunk) + column * (2 + paired_group * steps);
    const T* const addend = starts ? operands_.residual : operands_.out;
    PairedJob<T> job{
        .operands = {packed_, panel, operands_.out + column,
                     starts ? offset_if_present(operands_.bias, column) : nullptr,
                     offset_if_present(addend, column)},
        .rows = balances_,
        .steps = steps,
        .out_row = spec_.out_row,
        .residual_row = starts ? spec_.residual_row : spec_.out_row,
        .last_lanes = columns - (vectors - 1) * simd::lanes<T>,
        .bounds = ends ? ClampBounds<T>::of(spec_.epilogue) : ClampBounds<T>{},
        .prefetch = simd::address_of(panel + vectors * simd::lanes<T> * (2 + paired_group * steps)),
        .prefetch_step =
            static_cast<std::uintptr_t>(ceil_div(paired_group * paired_width * 4, tiles_))};
    // The heights of the tiles differ by at most one.
    const Index height = rows_ / tiles_;
    const Index taller = rows_ % tiles_;
    if (taller > 0) tile_function(height + 1, vectors)(job, taller);
    tile_function(height, vectors)(job, tiles_ - taller);
    if (ends && activate != nullptr)
      activate(operands_.out + column, rows_, spec_.out_row, columns);
  }

private:
  using TileFunction = void (*)(PairedJob<T>&, Index);

  /// With few rows the time goes to fetching the weights, so tiles are taller instead of paired,
  /// and each prefetches more of the next panel.
  TileFunction tile_function(Index rows, Index vectors) const {
    constexpr int widest = paired_tile_vectors;
    constexpr int lines = paired_group * paired_width * sizeof(T) / cache_line_bytes;
    if (vectors == 1) return tile_of<1, unpaired_tile_rows, 1, 2, false>(rows);
    if (vectors < widest) return tile_of<1, unpaired_tile_rows, 2, 2, false>(rows);
    if (tiles_ == 1) return tile_of<1, unpaired_tile_rows, widest, lines, false>(rows);
    if (rows_ < least_paired_rows)
      return tile_of<unpaired_tile_rows / 2, unpaired_tile_rows, widest, lines / 2, false>(rows);
    return tile_of<paired_tile_rows - 1, paired_tile_rows, widest, ceil_div(lines, 6), true>(rows);
  }

  template <int Least, int Most, int Vectors, int Prefetches, bool Pairs>
  static TileFunction tile_of(Index rows) {
    return [rows]<int... I>(std::integer_sequence<int, I...>) {
      static constexpr TileFunction functions[] = {
          multiply_paired_tiles<T, Least + I, Vectors, Prefetches, Pairs>...};
      return functions[rows - Least];
    }(simd::LaneList<Most - Least + 1>{});
  }

  const PairedSpec& spec_;
  ProductOperands<T> operands_;
  Index rows_;
  Index tiles_;
  IndexRange depths_;
  T* packed_;
  PairedRow balances_[max_block_rows];
};

template <class T>
void multiply_paired_rows(const PairedSpec& spec, ProductOperands<T> operands, IndexRange rows,
                          IndexRange panels, ActivationPass<T> activate, T* scratch) {
  operands.a += rows.first * spec.a_row;
  operands.out += rows.first * spec.out_row;
  operands.residual = offset_if_present(operands.residual, rows.first * spec.residual_row);
  for (Index k = 0; k < spec.k; k += spec.block_depth) {
    const IndexRange depths{k, lesser(k + spec.block_depth, spec.k)};
    const PairedBlock<T> block(spec, operands, rows.size(), depths, scratch);
    for (Index panel = panels.first; panel < panels.last; ++panel)
      block.multiply_panel(panel * paired_width, activate);
    operands.a += depths.size();
    operands.b += spec.block_size(depths.size());
  }
}

/// `operands.b` is what `pack_paired_weights` wrote. Each worker needs `scratch_bytes`.
template <class T>
void multiply_paired(const PairedSpec& spec, const ProductOperands<T>& operands,
                     ActivationPass<T> activate, const Workers& workers) {
  const Index steps = spec.m * spec.k * ceil_div(spec.n, simd::lanes<T>);
  const ProductShares shares =
      share_product({1, spec.m, ceil_div(spec.n, paired_width), 1, paired_width},
                    threads_worth(steps, workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    const IndexRange rows = shares.rows_of(task);
    const Index block = even_block(rows.size(), spec.block_rows);
    for (Index first = rows.first; first < rows.last; first += block)
      multiply_paired_rows(spec, used_by(spec.epilogue, operands),
                           {first, lesser(first + block, rows.last)}, shares.panels_of(task),
                           activate, reinterpret_cast<T*>(scratch));
  });
}

#ifdef TENON_SEPARATE_COMPILATION
extern template void pack_paired_weights(const PairedSpec&, const float*, float*);
extern template void multiply_paired(const PairedSpec&, const ProductOperands<float>&,
                                     ActivationPass<float>, const Workers&);
#endif

} // namespace tenon::inline TENON_ISA::detail
