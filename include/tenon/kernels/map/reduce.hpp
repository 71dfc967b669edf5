// The reduction that may end a map.
//
// Each tile is folded in registers to a line of partial results, and lines of floats are added up
// in double. How the work is split depends on the spec alone, so threads do not change the result.
//
// Layout: any strides. Loops: tile of the kept axes, tile of the reduced ones, and then vector and
// row if the columns are kept, or row and vector if they are reduced.
#pragma once

#include <limits>

#include <tenon/core/numerics/scaled_product.hpp>
#include <tenon/kernels/common/status.hpp>
#include <tenon/kernels/map/spec.hpp>
#include <tenon/simd/fold.hpp>
#include <tenon/simd/lane_functions.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// The results of one tile of a reduction of `T`s, on their way to the output.
template <class T, class From, bool IsSum, int Width> struct ReducedLine {
  const From* line;
  Index size;
  void* output;
  Index offset; ///< in elements

  TENON_KERNEL void write(const MapSpec& spec) const {
    visit_dtype(spec.program.output_type, [&]<class To>(To) {
      keep_stores();
      if constexpr (is_floating(dtype_of<To>) == std::is_floating_point_v<T>) write_as<To>(spec);
    });
  }

  template <class To> TENON_INLINE void write_as(const MapSpec& spec) const {
    const Index stride =
        (spec.walk.col().is_reduced() ? spec.walk.row() : spec.walk.col()).stride[0];
    const bool is_mean = IsSum && spec.program.reduction == Reduction::mean;
    const auto count = static_cast<From>(spec.reduced_elements);
    // The stores could otherwise be thought to change the members.
    const From* const from = line;
    const Index length = size;
    std::byte* to = static_cast<std::byte*>(output) + offset * Index{sizeof(To)};
    Index done = 0;
    if constexpr (std::is_same_v<To, T> && std::is_floating_point_v<T>) {
      done = stride == 1 ? length / Width * Width : 0;
      for (Index i = 0; i < done; i += Width) {
        auto vector = load_simd<From, Width>(from + i, Constant<Width>{});
        vector.lanes = from_zero(vector.lanes);
        if (is_mean) vector.lanes /= count;
        store_simd(to + i * Index{sizeof(To)}, convert_simd<To>(vector), Constant<Width>{});
      }
    }
    for (Index i = done; i < length; ++i) {
      const From total = from_zero(from[i]);
      const To value = convert<To>(is_mean ? total / count : total);
      std::memcpy(to + i * stride * Index{sizeof(To)}, &value, sizeof(To));
    }
  }

  /// A sum starts from zero, so it is never -0, whereas the folds start from an element.
  template <class X> TENON_INLINE static X from_zero(X total) {
    if constexpr (IsSum) return total + X{};
    else return total;
  }
};

/// Multiplies doubles. A subnormal product has lost digits, and becomes zero so that this shows.
struct FlushingProduct {
  template <class X> TENON_INLINE X operator()(X a, X b) const {
    constexpr double least = std::numeric_limits<double>::min();
    const X product = a * b;
    return (product < 0 ? -product : product) < least ? X{} : product;
  }
};

/// `Engine` evaluates tiles, whose results are of type `T`.
template <class Holder, class Engine, class T, Reduction R> class MapReduction {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  static constexpr bool is_real_product = std::is_same_v<T, double> && R == Reduction::prod;
  static constexpr std::conditional_t<is_real_product, FlushingProduct, Reducer<R>> combine{};
  static constexpr bool is_rounded =
      std::is_floating_point_v<T> && R != Reduction::min && R != Reduction::max;
  static constexpr Index max_parts = 16;
  static constexpr Index shared_totals = 4 * max_reduced_line;

public:
  TENON_INLINE MapReduction(Holder holder, const void* const* inputs, void* output,
                            const Cancellation* cancellation = nullptr)
      : holder_(holder), inputs_(inputs), output_(output), cancellation_(cancellation) {}

  /// Computes the outputs of the given tiles of the kept axes.
  TENON_INLINE Status reduce_range(Index begin, Index end) const {
    alignas(64) std::byte slots[Engine::slot_space];
    Engine engine(holder_, inputs_, slots);
    for (Index kept = begin; kept < end; ++kept) {
      const MapTile first = locate_tile(holder_, kept);
      if (spec().reduced_tiles == 1) {
        alignas(64) T line[max_reduced_line];
        fold_tile(engine, first, line);
        if constexpr (is_real_product) mend_products(kept, line);
        emit(line, first);
      } else {
        alignas(64) Total totals[max_reduced_line];
        accumulate(engine, kept, 0, spec().reduced_tiles, totals);
        if constexpr (is_real_product) mend_products(kept, totals);
        emit(totals, first);
      }
    }
    return engine.status();
  }

  Status run(const Workers& workers) const {
    keep_stores();
    SharedStatus status;
    const Index work = spec().reduced_tiles * spec().tile_elements();
    const Index pitch = round_up(line_length(locate_tile(holder_, 0)), 8);
    const Index parts = lesser(lesser(max_parts, shared_totals / pitch),
                               lesser(spec().reduced_tiles, work / (2 * elements_per_task)));
    if (spec().kept_tiles > 1 || parts < 2) {
      run_ranges(workers, spec().kept_tiles, work, [&](Index begin, Index end) {
        keep_stores();
        status.report(reduce_range(begin, end));
      });
      return status.get();
    }

    // There is one line of outputs, so it is the reduced axes that are shared out.
    alignas(64) Total totals[shared_totals];
    workers.run(parts, [&](Index part, std::byte* /*scratch*/) {
      keep_stores();
      alignas(64) std::byte slots[Engine::slot_space];
      Engine engine(holder_, inputs_, slots);
      const Index tiles = spec().reduced_tiles;
      accumulate(engine, 0, tiles * part / parts, tiles * (part + 1) / parts,
                 totals + part * pitch);
      status.report(engine.status());
    });
    const MapTile first = locate_tile(holder_, 0);
    for (Index part = 1; part < parts; ++part)
      merge(totals, totals + part * pitch, line_length(first));
    if constexpr (is_real_product) mend_products(0, totals);
    emit(totals, first);
    return status.get();
  }

private:
  TENON_INLINE const MapSpec& spec() const { return holder_.value; }
  TENON_INLINE bool keeps_cols() const { return !spec().walk.col().is_reduced(); }
  TENON_INLINE bool keeps_rows() const { return !spec().walk.row().is_reduced(); }
  TENON_INLINE Index line_length(const MapTile& tile) const {
    return keeps_cols() ? tile.cols : keeps_rows() ? tile.rows : 1;
  }

  template <class Results>
  static constexpr int width_of = sizeof(std::declval<Results>()(0, 0, Index{1})) / sizeof(T);

  TENON_INLINE void fold_tile(Engine& engine, const MapTile& tile, T* line) const
    requires is_fixed<Holder>
  {
    const auto results = engine.template results<T>(tile);
    constexpr int width = width_of<decltype(results)>;
    if constexpr (Holder::value.walk.col().is_reduced()) fold_across<width>(results, tile, line);
    else fold_down<width>(results, tile, line);
  }

  /// With a given spec, this holds every case, so its callers share one copy.
  TENON_KERNEL void fold_tile(Engine& engine, const MapTile& tile, T* line) const {
    const auto results = engine.template results<T>(tile);
    constexpr int width = width_of<decltype(results)>;
    const MapTile sizes{tile.rows, tile.cols}; // which no store can be thought to change
    if (keeps_cols()) fold_down<width>(results, sizes, line);
    else fold_across<width>(results, sizes, line);
  }

  /// Whether the whole reduction is so little work that its loops would show.
  static constexpr bool is_tiny(Index width) {
    constexpr Index most_vector_values = 96;
    if constexpr (!is_fixed<Holder>) return false;
    else
      return Holder::value.kept_tiles * Holder::value.reduced_tiles == 1 &&
             Holder::value.tile_elements() * Holder::value.program.size <=
                 most_vector_values * width;
  }

  template <int W, class Results>
  TENON_INLINE void fold_down(const Results& results, const MapTile& tile, T* line) const {
    for_each_vector<W, Engine::has_rest>(tile.cols, [&](Index c, auto count) TENON_INLINE_LAMBDA {
      const auto item = [&](Index r) TENON_INLINE_LAMBDA { return results(r, c, count); };
      store_simd(line + c, Simd<T, W>{fold_vectors<is_tiny(W)>(tile.rows, combine, item)},
                 Constant<W>{});
    });
  }

  /// Short rows then stay in registers until they are folded together.
  static constexpr bool unrolls_rows(Index width) {
    if constexpr (!is_fixed<Holder>) return false;
    else
      return width <= 4 ||
             (Holder::value.walk.row().extent % width == 0 &&
              Holder::value.walk.col().step * Holder::value.program.size <= 8 * width);
  }

  template <int W, class Results>
  TENON_INLINE void fold_across(const Results& results, const MapTile& tile, T* line) const {
    using Lanes = typename Simd<T, W>::Lanes;
    const auto fold = [&](Index r) TENON_INLINE_LAMBDA {
      const auto item = [&](Index c, auto count)
                            TENON_INLINE_LAMBDA { return results(r, c, count); };
      return fold_row<W, Engine::has_rest, is_tiny(W)>(tile.cols, identity_of<T>(R), combine, item);
    };
    for (Index first = 0; first < tile.rows; first += W) {
      const Index count = lesser<Index>(W, tile.rows - first);
      Lanes rows[W];
      if constexpr (unrolls_rows(W)) {
#pragma GCC unroll 16
        for (Index r = 0; r < count; ++r) rows[r] = fold(first + r);
      } else {
        for (Index r = 0; r < count; ++r) rows[r] = fold(first + r);
      }
      // Equal rows must give equal sums, so a last few are folded in the order of the others.
      if (count == W || (is_rounded && keeps_rows() && spec().walk.row().extent > W)) {
        for (Index r = count; r < W; ++r) rows[r] = rows[0];
        store_simd(line + first, Simd<T, W>{simd::fold_each<W>(rows, combine)}, Constant<W>{});
      } else {
        for (Index r = 0; r < count; ++r) line[first + r] = simd::fold_lanes(rows[r], combine);
      }
    }
    if (!keeps_rows())
      for (Index r = 1; r < tile.rows; ++r) line[0] = combine(line[0], line[r]);
  }

  template <class From>
  TENON_INLINE static void merge(Total* totals, const From* line, Index size) {
    constexpr int width = simd_width<Total>;
    for_each_vector<width, false>(size, [&](Index i, auto all) TENON_INLINE_LAMBDA {
      const auto more = convert_simd<Total>(load_simd<From, width>(line + i, all));
      const auto sum = combine(load_simd<Total, width>(totals + i, all).lanes, more.lanes);
      store_simd(totals + i, Simd<Total, width>{sum}, all);
    });
    for (Index i = size / width * width; i < size; ++i)
      totals[i] = combine(totals[i], static_cast<Total>(line[i]));
  }

  void accumulate(Engine& engine, Index kept, Index begin, Index end, Total* totals) const {
    keep_stores();
    const Index size = line_length(locate_tile(holder_, kept));
    for (Index i = 0; i < size; ++i) totals[i] = identity_of<Total>(R);
    for (Index reduced = begin; reduced < end; ++reduced) {
      if (cancellation_ != nullptr && cancellation_->is_requested()) return;
      alignas(64) T line[max_reduced_line];
      fold_tile(engine, locate_tile(holder_, kept, reduced), line);
      merge(totals, line, size);
    }
  }

  /// A lane's share of the factors may overflow or vanish where all of them together do not. The
  /// result is then not a normal number, and is computed again, one factor at a time.
  TENON_INLINE void mend_products(Index kept, double* line) const {
    const Index size = line_length(locate_tile(holder_, kept));
    for (Index i = 0; i < size; ++i)
      if (!std::isnormal(line[i])) return multiply_again(kept, line, size);
  }

  TENON_KERNEL void multiply_again(Index kept, double* line, Index size) const {
    alignas(64) std::byte slots[Engine::slot_space];
    Engine engine(holder_, inputs_, slots);
    ScaledProduct products[max_reduced_line];
    for (Index reduced = 0; reduced < spec().reduced_tiles; ++reduced) {
      if (cancellation_ != nullptr && cancellation_->is_requested()) return;
      const MapTile tile = locate_tile(holder_, kept, reduced);
      const auto results = engine.template results<T>(tile);
      constexpr int width = width_of<decltype(results)>;
      for (Index r = 0; r < tile.rows; ++r)
        for_each_vector<width, Engine::has_rest>(tile.cols, [&](Index c, auto count) {
          keep_stores();
          const auto factors = results(r, c, count).lanes;
          for (Index lane = 0; lane < count; ++lane)
            products[keeps_cols() ? c + lane : keeps_rows() ? r : 0].multiply(factors[lane]);
        });
    }
    for (Index i = 0; i < size; ++i)
      if (!std::isnormal(line[i])) line[i] = products[i].value();
  }

  template <class From> TENON_INLINE void emit(const From* line, const MapTile& tile) const {
    constexpr int width = lesser(simd_width<From>, Engine::width);
    using Writer = ReducedLine<T, From, R == Reduction::sum, width>;
    const Writer writer{line, line_length(tile), output_, tile.offset[0]};
    if constexpr (is_fixed<Holder>)
      writer.template write_as<ElementOf<Holder::value.program.output_type>>(spec());
    else writer.write(spec());
  }

  Holder holder_;
  const void* const* inputs_;
  void* output_;
  const Cancellation* cancellation_;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
