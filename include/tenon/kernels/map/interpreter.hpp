// Running a map program that is known only at run time: one loop per value, over a tile at a time.
//
// Layout: each value has a dense slot of a tile's size. Loops over a tile: value, row, vector.
#pragma once

#include <tenon/kernels/common/status.hpp>
#include <tenon/kernels/map/staging.hpp>
#include <tenon/simd/lane_functions.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Computes `size` contiguous elements. False if an integer was divided by zero.
using MapLoop = bool (*)(std::byte* to, const std::byte* a, const std::byte* b, const std::byte* c,
                         Index size);

template <Function F, class T>
bool function_loop(std::byte* to, const std::byte* a, [[maybe_unused]] const std::byte* b,
                   [[maybe_unused]] const std::byte* c, Index size) {
  keep_stores();
  constexpr int width = simd_width<T>;
  using First = std::conditional_t<F == Function::where, bool, T>;
  using Result = std::conditional_t<gives_bool(F), bool, T>;
  bool failed = false;
  for_each_vector<width>(size, [&](Index i, auto count) TENON_INLINE_LAMBDA {
    const auto x = load_simd<First, width>(a + i * sizeof(First), count);
    std::byte* result = to + i * sizeof(Result);
    if constexpr (arity_of(F) == 1) {
      store_simd(result, compute<F>(x), count);
    } else {
      const auto y = load_simd<T, width>(b + i * sizeof(T), count);
      if constexpr (arity_of(F) == 2) failed |= divides_by_zero<F>(x, y, count);
      if constexpr (arity_of(F) == 2) store_simd(result, compute<F>(x, y), count);
      else
        store_simd(result, compute<F>(x, y, load_simd<T, width>(c + i * sizeof(T), count)), count);
    }
  });
  return !failed;
}

template <class To, class From>
bool cast_loop(std::byte* to, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/,
               Index size) {
  keep_stores();
  constexpr int width = lesser(simd_width<To>, simd_width<From>);
  for_each_vector<width>(size, [&](Index i, auto count) TENON_INLINE_LAMBDA {
    const auto x = load_simd<From, width>(a + i * sizeof(From), count);
    store_simd(to + i * sizeof(To), convert_simd<To>(x), count);
  });
  return true;
}

/// Runs a loop of floats on 16-bit ones, a block at a time.
template <class Half>
TENON_KERNEL void run_widened(MapLoop loop, std::byte* to, const std::byte* a, Index size) {
  constexpr Index block = 256;
  constexpr Index bytes = sizeof(Half);
  alignas(64) std::byte wide[block * sizeof(float)];
  for (Index done = 0; done < size; done += block) {
    const Index count = lesser(block, size - done);
    cast_loop<float, Half>(wide, a + done * bytes, nullptr, nullptr, count);
    loop(wide, wide, nullptr, nullptr, count);
    cast_loop<Half, float>(to + done * bytes, wide, nullptr, nullptr, count);
  }
}

template <Function F, class Half>
bool widened_loop(std::byte* to, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/,
                  Index size) {
  run_widened<Half>(function_loop<F, float>, to, a, size);
  return true;
}

/// Whether `function` takes so long that converting bfloat16 in the same pass would gain nothing.
constexpr bool is_slow(Function function) {
  using enum Function;
  return is_real_function(function) && function != relu && function != sqrt &&
         function != hard_swish;
}

/// Whether `function` does the same to the bits of signed and unsigned integers.
constexpr bool ignores_sign(Function function) {
  using enum Function;
  return function == neg || (function >= bit_not && function <= mul) || function == equal ||
         (function >= bit_and && function <= shift_left);
}

/// Types that can share a loop do, which shortens compilation.
template <int Number> constexpr MapLoop function_loop_for() {
  constexpr auto function = static_cast<Function>(Number / dtype_count);
  constexpr auto type = static_cast<DType>(Number % dtype_count);
  using T = ElementOf<type>;
  if constexpr (!is_computable(function, type)) return nullptr;
  else if constexpr (std::is_same_v<T, BFloat16> && is_slow(function))
    return &widened_loop<function, T>;
  else if constexpr (function == Function::where || (is_integer(type) && ignores_sign(function)))
    return &function_loop<function, Word<sizeof(T)>>;
  else return &function_loop<function, T>;
}

template <int Number> constexpr MapLoop cast_loop_for() {
  constexpr auto to = static_cast<DType>(Number / dtype_count);
  constexpr auto from = static_cast<DType>(Number % dtype_count);
  using To = ElementOf<to>;
  if constexpr (to == from) return nullptr;
  else if constexpr (is_integer(to) && !is_floating(from))
    return &cast_loop<Word<sizeof(To)>, ElementOf<from>>;
  else return &cast_loop<To, ElementOf<from>>;
}

template <int... Functions, int... Casts>
MapLoop look_up_loop(const MapProgram& program, int number,
                     std::integer_sequence<int, Functions...> /*functions*/,
                     std::integer_sequence<int, Casts...> /*casts*/) {
  static constexpr MapLoop function_loops[] = {function_loop_for<Functions>()...};
  static constexpr MapLoop cast_loops[] = {cast_loop_for<Casts>()...};
  const MapValue& value = program.values[number];
  const int from = static_cast<int>(program.operand_type(number));
  if (value.function == Function::cast)
    return cast_loops[static_cast<int>(value.type) * dtype_count + from];
  return function_loops[static_cast<int>(value.function) * dtype_count + from];
}

template <class Holder> class InterpretedMap {
public:
  static constexpr Index slot_space = map_slot_space;
  static constexpr int width = simd::register_bytes; ///< the most lanes in a vector
  static constexpr bool has_rest = true;

  InterpretedMap(Holder holder, const void* const* inputs, std::byte* slots)
      : spec_(holder.value), staging_(holder, inputs, slots) {
    keep_stores();
    constexpr int types = dtype_count * static_cast<int>(!is_fixed<Holder>);
    constexpr int functions = static_cast<int>(Function::clip) + 1;
    for (int i = 0; i <= spec_.program.result; ++i) {
      const MapValue& value = spec_.program.values[i];
      if (value.kind == MapValue::Kind::constant) fill_constant(i);
      if (value.kind == MapValue::Kind::computed)
        loops_[i] = look_up_loop(spec_.program, i, simd::LaneList<functions * types>{},
                                 simd::LaneList<types * types>{});
    }
  }

  Status status() const { return failed_ ? Status::division_by_zero : Status::ok; }

  void store(const MapTile& tile, void* output) {
    const TargetRows target = staging_.target(output, tile);
    const SourceRows result = evaluate(tile, target);
    if (result.data != target.data) {
      const Index size = size_of(spec_.program.output_type);
      copy_any_block(size, {result.data, result.pitch / size, 1, target.data, target.pitch / size,
                            1, tile.rows, tile.cols});
    }
    staging_.flush(output, tile);
  }

  /// A function of row, column and count that gives a vector of the tile's results.
  template <class T> TENON_INLINE auto results(const MapTile& tile) {
    return [rows = evaluate(tile, {})](Index r, Index c, auto count) TENON_INLINE_LAMBDA {
      return load_simd<T, simd_width<T>>(rows.row(r) + c * Index{sizeof(T)}, count);
    };
  }

private:
  void fill_constant(int number) {
    const MapValue& value = spec_.program.values[number];
    copy_any_block(size_of(value.type),
                   {reinterpret_cast<const std::byte*>(&value.bits), 0, 0,
                    staging_.slot(spec_.value_slots[number]), 0, 1, 1, spec_.tile_elements()});
  }

  /// A computed value without a slot is the output, and goes to `target`.
  TENON_KERNEL SourceRows evaluate(const MapTile& tile, TargetRows target) {
    const MapProgram& program = spec_.program;
    for (int i = 0; i <= program.result; ++i) {
      const MapValue& value = program.values[i];
      const Index dense_pitch = tile.cols * size_of(value.type);
      if (value.kind == MapValue::Kind::input) {
        values_[i] = staging_.source(value.operands[0] + 1, tile);
      } else {
        const int slot = spec_.value_slots[i];
        const TargetRows to =
            slot == no_slot ? target : TargetRows{staging_.slot(slot), dense_pitch};
        if (value.kind == MapValue::Kind::computed) run_loop(i, tile, to, to.pitch == dense_pitch);
        values_[i] = {to.data, to.pitch};
      }
      is_dense_[i] = values_[i].pitch == dense_pitch;
    }
    return values_[program.result];
  }

  TENON_INLINE void run_loop(int number, const MapTile& tile, TargetRows to, bool is_dense) {
    const MapValue& value = spec_.program.values[number];
    const int last = value.arity() - 1;
    const int a = value.operands[0];
    const int b = value.operands[lesser(1, last)];
    const int c = value.operands[last];
    const bool is_one_row = is_dense && is_dense_[a] && is_dense_[b] && is_dense_[c];
    const Index rows = is_one_row ? 1 : tile.rows;
    const Index cols = is_one_row ? tile.rows * tile.cols : tile.cols;
    for (Index r = 0; r < rows; ++r)
      if (!loops_[number](to.row(r), values_[a].row(r), values_[b].row(r), values_[c].row(r), cols))
        failed_ = true;
  }

  const MapSpec& spec_;
  MapStaging<Holder> staging_;
  MapLoop loops_[max_map_values];
  SourceRows values_[max_map_values];
  bool is_dense_[max_map_values];
  bool failed_ = false;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
