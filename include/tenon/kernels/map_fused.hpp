// Running a map program that is known during compilation: one pass, with values in registers.
#pragma once

#include <tenon/kernels/map_staging.hpp>
#include <tenon/kernels/status.hpp>

namespace tenon::inline TENON_ISA::detail {

template <int Number, class Value> struct Numbered {
  Value value;
};
template <int Number, class Value> TENON_INLINE Value& numbered(Numbered<Number, Value>& entry) {
  return entry.value;
}

template <class Holder, int W, class Numbers> struct FusedValues;
template <class Holder, int W, int... I>
struct FusedValues<Holder, W, std::integer_sequence<int, I...>>
    : Numbered<I, Pack<ElementOf<Holder::value.program.type_of(I)>, W>>... {};

template <class Holder> class FusedMap {
  static constexpr const MapSpec& spec = Holder::value;
  static constexpr const MapProgram& program = spec.program;
  static constexpr Index row_length = spec.is_flat ? spec.tile_elements() : spec.walk.col().step;

public:
  static constexpr Index slot_space = greater_of<Index>(spec.slots * spec.slot_bytes, 1);
  static constexpr int width =
      lesser<int>(simd::register_bytes / spec.lane_bytes,
                  std::bit_ceil(static_cast<unsigned>(greater_of<Index>(row_length, 2))));
  static constexpr bool has_rest =
      spec.is_flat || spec.walk.col().extent % width != 0 || spec.walk.col().step % width != 0;

  TENON_INLINE FusedMap(Holder holder, const void* const* inputs, std::byte* slots)
      : staging_(holder, inputs, slots) {}

  TENON_INLINE Status status() const { return failed_ ? Status::division_by_zero : Status::ok; }

  TENON_INLINE void store(const MapTile& tile, void* output) {
    constexpr Index size = size_of(program.output_type);
    enter(tile);
    const TargetRows target = staging_.target(output, tile);
    const Index rows = spec.is_flat ? 1 : tile.rows;
    const Index cols = spec.is_flat ? tile.rows * tile.cols : tile.cols;
    const auto store_row = [&](Index r) TENON_INLINE_LAMBDA {
      const auto store_at = [&](Index c, auto count) TENON_INLINE_LAMBDA {
        store_pack(target.row(r) + c * size, evaluate(r, c, count), count);
      };
      if constexpr (spec.kept_tiles == 1 && !has_rest && row_length <= 2 * width)
        unroll<row_length / width>(
            [&](int i) TENON_INLINE_LAMBDA { store_at(i * width, Constant<width>{}); });
      else for_each_pack<width, has_rest>(cols, store_at);
    };
    // With a tiny tile unrolled, its staged operands stay in registers.
    if constexpr (spec.kept_tiles == 1 && spec.walk.row().step <= 4 && row_length <= width)
      unroll<spec.walk.row().step>(store_row);
    else
      for (Index r = 0; r < rows; ++r) store_row(r);
    staging_.flush(output, tile);
  }

  /// A function of row, column and count that gives a pack of the tile's results.
  template <class T> TENON_INLINE auto results(const MapTile& tile) {
    enter(tile);
    return [this](Index r, Index c, auto count)
               TENON_INLINE_LAMBDA { return this->evaluate(r, c, count); };
  }

private:
  using Values = FusedValues<Holder, width, std::make_integer_sequence<int, program.result + 1>>;

  TENON_INLINE void enter(const MapTile& tile) {
    unroll<spec.walk.operands - 1>([&](auto input) TENON_INLINE_LAMBDA {
      sources_[input] = staging_.source(Constant<input + 1>{}, tile);
    });
  }

  template <class Count> TENON_INLINE auto evaluate(Index r, Index c, Count count) {
    Values values;
    unroll<program.result + 1>([&](auto i) TENON_INLINE_LAMBDA {
      numbered<i>(values) = this->template value_of<i>(values, r, c, count);
    });
    return numbered<program.result>(values);
  }

  template <int I, class Count>
  TENON_INLINE auto value_of([[maybe_unused]] Values& values, [[maybe_unused]] Index r,
                             [[maybe_unused]] Index c, [[maybe_unused]] Count count) {
    constexpr MapValue value = program.values[I];
    constexpr int first = value.operands[0];
    using T = ElementOf<value.type>;
    if constexpr (value.kind == MapValue::Kind::constant) {
      return splat<width>(__builtin_bit_cast(T, static_cast<Word<sizeof(T)>>(value.bits)));
    } else if constexpr (value.kind == MapValue::Kind::input) {
      const std::byte* row = sources_[first].row(r);
      if constexpr (spec.operand_slots[first + 1] == no_slot &&
                    spec.walk.col().stride[first + 1] == 0)
        return splat<width>(load_element<T>(row));
      else return load_pack<T, width>(row + c * Index{sizeof(T)}, count);
    } else if constexpr (value.function == Function::cast) {
      return convert_pack<T>(numbered<first>(values));
    } else if constexpr (value.arity() == 1) {
      return compute<value.function>(numbered<first>(values));
    } else if constexpr (value.arity() == 2) {
      const auto second = numbered<value.operands[1]>(values);
      failed_ |= divides_by_zero<value.function>(numbered<first>(values), second, count);
      return compute<value.function>(numbered<first>(values), second);
    } else {
      return compute<value.function>(numbered<first>(values), numbered<value.operands[1]>(values),
                                     numbered<value.operands[2]>(values));
    }
  }

  MapStaging<Holder> staging_;
  SourceRows sources_[max_map_inputs] = {};
  bool failed_ = false;
};

} // namespace tenon::inline TENON_ISA::detail
