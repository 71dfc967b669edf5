// Running a map program that is known during compilation: one pass, with values in registers.
//
// Layout: rows of contiguous elements, or one element for a row. Loops over a tile: row, vector,
// and, unrolled, the program's values.
#pragma once

#include <tenon/kernels/common/status.hpp>
#include <tenon/kernels/map/staging.hpp>
#include <tenon/simd/lane_functions.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <int Number, class Value> struct Numbered {
  Value value;
};
template <int Number, class Value> TENON_INLINE Value& numbered(Numbered<Number, Value>& entry) {
  return entry.value;
}

/// All that the code of a fused map depends on. The defaults suit any sizes.
struct MapForm {
  MapProgram program;
  int operands = 0;
  unsigned splats = 0; ///< a bit for each input that is one element for a whole row
  bool is_flat = false;
  Index slot_space = map_slot_space;
  int width = 0;
  bool has_rest = true;
  int unrolled_vectors = 0; ///< of a row; zero for a loop
  int unrolled_rows = 0;
};

constexpr MapForm form_for_any_sizes(const MapSpec& spec) {
  MapForm form{.program = spec.program,
               .operands = spec.walk.operands,
               .is_flat = spec.is_flat,
               .width = simd::register_bytes / spec.lane_bytes};
  for (int k = 1; k < form.operands; ++k)
    if (spec.operand_slots[k] == no_slot && spec.walk.col().stride[k] == 0)
      form.splats |= 1U << (k - 1);
  return form;
}

constexpr MapForm form_for_its_sizes(const MapSpec& spec) {
  MapForm form = form_for_any_sizes(spec);
  const auto& col = spec.walk.col();
  const Index length = spec.is_flat ? spec.tile_elements() : col.step;
  form.slot_space = greater_of<Index>(spec.slots * spec.slot_bytes, 1);
  const auto lanes = static_cast<unsigned>(lesser<Index>(greater_of<Index>(length, 2), form.width));
  form.width = lesser(form.width, static_cast<int>(std::bit_ceil(lanes)));
  form.has_rest = spec.is_flat || col.extent % form.width != 0 || col.step % form.width != 0;
  if (spec.kept_tiles > 1) return form;
  // With a tiny tile unrolled, its staged operands stay in registers.
  constexpr Index most_vectors = 2;
  constexpr Index most_rows = 4;
  if (!form.has_rest && length <= most_vectors * form.width)
    form.unrolled_vectors = static_cast<int>(length / form.width);
  if (spec.walk.row().step <= most_rows && length <= form.width && !spec.is_flat)
    form.unrolled_rows = static_cast<int>(spec.walk.row().step);
  return form;
}

template <class Form, class Numbers> struct FusedValues;
template <class Form, int... I>
struct FusedValues<Form, std::integer_sequence<int, I...>>
    : Numbered<I, Simd<ElementOf<Form::value.program.type_of(I)>, Form::value.width>>... {};

/// `Form` is a fixed holder of a `MapForm`.
template <class Holder, class Form> class FusedMap {
  static constexpr const MapForm& form = Form::value;
  static constexpr const MapProgram& program = form.program;

public:
  static constexpr Index slot_space = form.slot_space;
  static constexpr int width = form.width;
  static constexpr bool has_rest = form.has_rest;

  TENON_INLINE FusedMap(Holder holder, const void* const* inputs, std::byte* slots)
      : staging_(holder, inputs, slots) {}

  TENON_INLINE Status status() const { return failed_ ? Status::division_by_zero : Status::ok; }

  TENON_INLINE void store(const MapTile& tile, void* output) {
    constexpr Index size = size_of(program.output_type);
    enter(tile);
    const TargetRows target = staging_.target(output, tile);
    const Index rows = form.is_flat ? 1 : tile.rows;
    const Index cols = form.is_flat ? tile.rows * tile.cols : tile.cols;
    const auto store_row = [&](Index r) TENON_INLINE_LAMBDA {
      // Read once, as the compiler must assume that each store changes them.
      Values values;
      read_splats(values, r);
      const auto store_at = [&](Index c, auto count) TENON_INLINE_LAMBDA {
        store_simd(target.row(r) + c * size, evaluate(values, r, c, count), count);
      };
      if constexpr (form.unrolled_vectors > 0)
        unroll<form.unrolled_vectors>(
            [&](int i) TENON_INLINE_LAMBDA { store_at(i * width, Constant<width>{}); });
      else for_each_vector<width, has_rest>(cols, store_at);
    };
    if constexpr (form.unrolled_rows > 0) unroll<form.unrolled_rows>(store_row);
    else
      for (Index r = 0; r < rows; ++r) store_row(r);
    staging_.flush(output, tile);
  }

  /// A function of row, column and count that gives a vector of the tile's results.
  template <class T> TENON_INLINE auto results(const MapTile& tile) {
    enter(tile);
    return [this](Index r, Index c, auto count) TENON_INLINE_LAMBDA {
      Values values;
      this->read_splats(values, r);
      return this->evaluate(values, r, c, count);
    };
  }

private:
  using Values = FusedValues<Form, std::make_integer_sequence<int, program.result + 1>>;

  TENON_INLINE void enter(const MapTile& tile) {
    unroll<form.operands - 1>([&](auto input) TENON_INLINE_LAMBDA {
      sources_[input] = staging_.source(Constant<input + 1>{}, tile);
    });
  }

  static constexpr bool is_splat(int number) {
    const MapValue& value = program.values[number];
    return value.kind == MapValue::Kind::input && (form.splats >> value.operands[0] & 1U) != 0;
  }

  TENON_INLINE void read_splats([[maybe_unused]] Values& values, [[maybe_unused]] Index r) const {
    if constexpr (form.splats != 0)
      unroll<program.result + 1>([&]<int I>(Constant<I>) TENON_INLINE_LAMBDA {
        if constexpr (is_splat(I))
          numbered<I>(values) = splat<width>(load_element<ElementOf<program.type_of(I)>>(
              sources_[program.values[I].operands[0]].row(r)));
      });
  }

  template <class Count> TENON_INLINE auto evaluate(Values& values, Index r, Index c, Count count) {
    unroll<program.result + 1>([&](auto i) TENON_INLINE_LAMBDA {
      if constexpr (!is_splat(i))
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
      return load_simd<T, width>(sources_[first].row(r) + c * Index{sizeof(T)}, count);
    } else if constexpr (value.function == Function::cast) {
      return convert_simd<T>(numbered<first>(values));
    } else if constexpr (value.arity() == 1) {
      return compute_first<value.function>(count, numbered<first>(values));
    } else if constexpr (value.arity() == 2) {
      const auto second = numbered<value.operands[1]>(values);
      failed_ |= divides_by_zero<value.function>(numbered<first>(values), second, count);
      return compute_first<value.function>(count, numbered<first>(values), second);
    } else {
      return compute<value.function>(numbered<first>(values), numbered<value.operands[1]>(values),
                                     numbered<value.operands[2]>(values));
    }
  }

  MapStaging<Holder> staging_;
  SourceRows sources_[max_map_inputs] = {};
  bool failed_ = false;
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
