// The map kernel: an elementwise program over strided operands, which may end in a reduction.
//
// Layout: any strides. The spec merges axes and cuts the last two into tiles; an operand whose
// columns are not contiguous is staged. Loops: tile, and then those of fused.hpp for a fixed spec
// or of interpreter.hpp for a given one.
#pragma once

#include <tenon/kernels/map/fused.hpp>
#include <tenon/kernels/map/interpreter.hpp>
#include <tenon/kernels/map/reduce.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Engine, class Holder>
TENON_INLINE Status store_tiles(Holder holder, const void* const* inputs, void* output, Index begin,
                                Index end) {
  alignas(64) std::byte slots[Engine::slot_space];
  Engine engine(holder, inputs, slots);
  for (Index number = begin; number < end; ++number)
    engine.store(locate_tile(holder, number), output);
  return engine.status();
}

template <class Engine, class Holder>
Status store_all_tiles(Holder holder, const void* const* inputs, void* output,
                       const Workers& workers) {
  keep_stores();
  SharedStatus status;
  run_ranges(workers, holder.value.kept_tiles, holder.value.tile_elements(),
             [&](Index begin, Index end) __attribute__((noinline)) {
               keep_stores();
               status.report(store_tiles<Engine>(holder, inputs, output, begin, end));
             });
  return status.get();
}

template <class T, class Holder>
Status interpret_reduction(Holder holder, const void* const* inputs, void* output,
                           const Workers& workers) {
  const auto run = [&]<Reduction R>() {
    return MapReduction<Holder, InterpretedMap<Holder>, T, R>(holder, inputs, output,
                                                              workers.cancellation)
        .run(workers);
  };
  if constexpr (!std::is_same_v<T, float>) // A program multiplies floats as doubles.
    if (holder.value.program.reduction == Reduction::prod)
      return run.template operator()<Reduction::prod>();
  switch (holder.value.program.reduction) {
  case Reduction::min: return run.template operator()<Reduction::min>();
  case Reduction::max: return run.template operator()<Reduction::max>();
  default: return run.template operator()<Reduction::sum>();
  }
}

template <class Holder>
Status interpret_map(Holder holder, const void* const* inputs, void* output,
                     const Workers& workers) {
  const MapProgram& program = holder.value.program;
  if (holder.value.kept_tiles == 0) return Status::ok;
  if (!program.reduces)
    return store_all_tiles<InterpretedMap<Holder>>(holder, inputs, output, workers);
  switch (program.type_of(program.result)) {
  case DType::f32: return interpret_reduction<float>(holder, inputs, output, workers);
  case DType::f64: return interpret_reduction<double>(holder, inputs, output, workers);
  case DType::i64: return interpret_reduction<std::int64_t>(holder, inputs, output, workers);
  default: return interpret_reduction<std::uint64_t>(holder, inputs, output, workers);
  }
}

#ifdef TENON_EXTERN_KERNELS
extern template Status interpret_map(Given<MapSpec>, const void* const*, void*, const Workers&);
#endif

template <class Holder> struct FusedSpec {
  static constexpr MapSpec value = tiled(Holder::value, true);
};

template <class Holder> struct OwnForm {
  static constexpr MapForm value = form_for_its_sizes(Holder::value);
};

template <MapForm Form> struct SharedForm {
  static constexpr MapForm value = Form;
};
template <class Holder>
using SharedFormOf = SharedForm<form_for_any_sizes(FusedSpec<Holder>::value)>;

template <class Form, bool IsSmall, class Holder>
TENON_INLINE Status run_fused(Holder holder, const void* const* inputs, void* output,
                              [[maybe_unused]] const Workers& workers) {
  constexpr const MapProgram& program = Form::value.program;
  using Engine = FusedMap<Holder, Form>;
  if constexpr (program.reduces) {
    using T = ElementOf<program.type_of(program.result)>;
    constexpr Reduction how =
        program.reduction == Reduction::mean ? Reduction::sum : program.reduction;
    const MapReduction<Holder, Engine, T, how> reduction(holder, inputs, output);
    if constexpr (IsSmall) return reduction.reduce_range(0, holder.value.kept_tiles);
    else return reduction.run(workers);
  } else if constexpr (IsSmall) {
    return store_tiles<Engine>(holder, inputs, output, 0, holder.value.kept_tiles);
  } else {
    return store_all_tiles<Engine>(holder, inputs, output, workers);
  }
}

/// For a `FusedSpec` of any sizes that has this form, so that the steps of a long plan share code.
template <class Form>
TENON_INLINE Status run_shared(const MapSpec& spec, const void* const* inputs, void* output,
                               const Workers& workers) {
  return run_fused<Form, false>(Given{spec}, inputs, output, workers);
}

template <class Holder>
TENON_INLINE Status fuse_map(const void* const* inputs, void* output, const Workers& workers) {
  using Fused = FusedSpec<Holder>;
  constexpr const MapSpec& spec = Fused::value;
  constexpr bool is_small =
      spec.kept_tiles * spec.reduced_tiles * spec.tile_elements() < 2 * elements_per_task;
  return run_fused<OwnForm<Fused>, is_small>(Fused{}, inputs, output, workers);
}

/// Unless the program reduces, `output` may be an input of the same element size and strides. It
/// overlaps no input otherwise. No scratch memory is needed.
template <class Holder>
[[nodiscard]] TENON_INLINE Status map([[maybe_unused]] Holder holder,
                                      [[maybe_unused]] const void* const* inputs,
                                      [[maybe_unused]] void* output,
                                      [[maybe_unused]] const Workers& workers) {
  if constexpr (!is_fixed<Holder>) return interpret_map(holder, inputs, output, workers);
  else if constexpr (Holder::value.kept_tiles == 0) return Status::ok;
  else return fuse_map<Holder>(inputs, output, workers);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
