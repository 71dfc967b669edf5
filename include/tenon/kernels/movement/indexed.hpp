// Gathers and scatters of every kind; indexed_spec.hpp says how they differ.
//
// Layout: any strides. Loops: tile of the values, row, and then vectors if a row shares one tuple
// of indices, or else single elements.
#pragma once

#include <tenon/kernels/common/status.hpp>
#include <tenon/kernels/movement/indexed_spec.hpp>
#include <tenon/simd/fold.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Adds what `index` selects to `offset`. False if it is out of range.
TENON_INLINE bool select_along(IndexedAxis axis, Index index, Index& offset) {
  if (static_cast<std::uint64_t>(index) >= static_cast<std::uint64_t>(axis.extent)) [[unlikely]] {
    if (index >= 0 || index < -axis.extent) return false;
    index += axis.extent;
  }
  offset += index * axis.stride;
  return true;
}

template <class I>
TENON_INLINE bool select_by_tuple(const IndexedSpec& spec, const I* tuple, Index& offset) {
  for (Index i = 0; i < spec.depth; ++i)
    if (!select_along(spec.axes[i], tuple[i * spec.tuple_stride], offset)) return false;
  return true;
}

/// Calls `mover.element(value, data)` or `mover.row(value, data, count)`, with their offsets, for
/// one row of a tile.
template <class I, class Mover>
TENON_INLINE bool move_indexed_row(const IndexedSpec& spec, const I* indices, Index value,
                                   Index data, Index count, const Mover mover) {
  const Index value_step = spec.walk.col().stride[IndexedSpec::values];
  const Index index_step = spec.walk.col().stride[IndexedSpec::indices];
  const Index data_step = spec.walk.col().stride[IndexedSpec::data];
  if (spec.moves_rows()) {
    if (!select_by_tuple(spec, indices, data)) return false;
    mover.row(value, data, count);
  } else if (spec.depth == 1 && spec.axes[0].stride == 1 && data_step == 0 && index_step == 1 &&
             value_step == 1) {
    const IndexedAxis axis{spec.axes[0].extent, 1};
#pragma GCC unroll 4
    for (Index c = 0; c < count; ++c) {
      Index place = data;
      if (!select_along(axis, indices[c], place)) return false;
      mover.element(value + c, place);
    }
  } else {
    for (Index c = 0; c < count; ++c) {
      Index place = data + c * data_step;
      if (!select_by_tuple(spec, indices + c * index_step, place)) return false;
      mover.element(value + c * value_step, place);
    }
  }
  return true;
}

template <class Holder, class I, class Mover>
Status move_indexed(Holder holder, const I* indices, const Mover mover, Index begin, Index end) {
  keep_stores();
  const IndexedSpec& spec = holder.value;
  for (Index number = begin; number < end; ++number) {
    const auto tile = locate_tile(holder, number);
    for (Index r = 0; r < tile.rows; ++r) {
      const auto start = [&](int k) { return tile.offset[k] + r * spec.walk.row().stride[k]; };
      if (!move_indexed_row(spec, indices + start(IndexedSpec::indices), start(IndexedSpec::values),
                            start(IndexedSpec::data), tile.cols, mover))
        return Status::index_out_of_range;
    }
  }
  return Status::ok;
}

/// `to = combine(to, from)`, where `to` is the values for a gather and the data for a scatter.
template <class T, bool Gathers, class Combiner> struct Mover {
  static constexpr Index size = sizeof(T);
  const std::byte* from;
  std::byte* to;

  Mover(const void* source, void* target)
      : from(static_cast<const std::byte*>(source)), to(static_cast<std::byte*>(target)) {}

  TENON_INLINE void element(Index value, Index data) const {
    std::byte* target = to + (Gathers ? value : data) * size;
    const T result = Combiner{}(load_element<T>(target),
                                load_element<T>(from + (Gathers ? data : value) * size));
    std::memcpy(target, &result, size);
  }

  TENON_INLINE void row(Index value, Index data, Index length) const {
    constexpr int width = simd_width<T>;
    const std::byte* source = from + (Gathers ? data : value) * size;
    std::byte* target = to + (Gathers ? value : data) * size;
    for_each_vector<width>(length, [&](Index i, auto count) TENON_INLINE_LAMBDA {
      const auto result = Combiner{}(load_simd<T, width>(target + i * size, count).lanes,
                                     load_simd<T, width>(source + i * size, count).lanes);
      store_simd(target + i * size, Simd<T, width>{result}, count);
    });
  }
};

struct Replace {
  template <class X> TENON_INLINE X operator()(X /*old*/, X update) const { return update; }
};

template <class Holder, class Mover>
Status move_with_any_indices(Holder holder, const void* indices, Mover mover, Index begin,
                             Index end) {
  return with_choice<&IndexedSpec::index_type, DType::i64, DType::i32>(holder, [&]<DType Type>() {
    return move_indexed(holder, static_cast<const ElementOf<Type>*>(indices), mover, begin, end);
  });
}

template <bool Gathers, class Holder>
Status replace_indexed(Holder holder, const void* indices, const void* from, void* to, Index begin,
                       Index end) {
  return with_choice<&IndexedSpec::element_bytes, 4, 8, 2, 1>(holder, [&]<Index Bytes>() {
    const Mover<Word<Bytes>, Gathers, Replace> mover{from, to};
    return move_with_any_indices(holder, indices, mover, begin, end);
  });
}

template <class Holder>
[[nodiscard]] Status gather_values(Holder holder, const void* data, const void* indices,
                                   void* values, const Workers& workers) {
  keep_stores();
  const IndexedSpec& spec = holder.value;
  SharedStatus status;
  run_ranges(workers, spec.tiles, spec.walk.row().step * spec.walk.col().step,
             [&](Index begin, Index end) {
               keep_stores();
               status.report(replace_indexed<true>(holder, indices, data, values, begin, end));
             });
  return status.get();
}

constexpr Reduction reduction_by(Function function) {
  if (function == Function::add) return Reduction::sum;
  if (function == Function::mul) return Reduction::prod;
  return function == Function::min ? Reduction::min : Reduction::max;
}

template <Function F, class Holder>
Status combine_indexed(Holder holder, const void* indices, const void* values, void* data) {
  using enum DType;
  return with_choice<&IndexedSpec::type, f32, f64, i64, i32>(holder, [&]<DType Type>() {
    const Mover<ElementOf<Type>, false, Reducer<reduction_by(F)>> mover{values, data};
    return move_with_any_indices(holder, indices, mover, 0, holder.value.tiles);
  });
}

/// Updates `data` in place. It uses one thread, as indices may repeat.
template <class Holder>
[[nodiscard]] Status scatter_values(Holder holder, void* data, const void* indices,
                                    const void* values) {
  using enum Function;
  return with_choice<&IndexedSpec::combine, add, none, mul, min, max>(holder, [&]<Function F>() {
    if constexpr (F == Function::none)
      return replace_indexed<false>(holder, indices, values, data, 0, holder.value.tiles);
    else return combine_indexed<F>(holder, indices, values, data);
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template Status gather_values(Given<IndexedSpec>, const void*, const void*, void*,
                                     const Workers&);
extern template Status scatter_values(Given<IndexedSpec>, void*, const void*, const void*);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
