// A loop nest over strided operands. Copies, maps, reductions, gathers and scatters are all such
// nests, which is what lets them be joined.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <tenon/plan/lower/indexed.hpp>
#include <tenon/plan/lower/map.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

/// Memory that a nest reads or writes, with a stride for each of its axes.
struct Stream {
  Address address;
  DType type = DType::f32;
  Ints strides;

  /// If there are any, a tuple from the stream `indices` selects along these as well.
  Vec<IndexedAxis> indexed_axes = {};
  Index indices = -1;
  Index tuple_stride = 0;
  Index step = 0; ///< of the plan, which a bad index is reported against

  bool is_indexed() const { return indices >= 0; }
};

/// A `MapValue` without its limits. An input's operand is a stream.
struct Term {
  MapValue::Kind kind = MapValue::Kind::input;
  DType type = DType::f32;
  Function function = Function::none;
  Ints operands = {};
  std::uint64_t bits = 0;
  Index step = 0;
};

inline bool divides_integers(const Term& term) {
  return is_integer(term.type) && is_between(term.function, Function::div, Function::fmod);
}

struct Nest {
  Ints extents;        ///< outermost first; none is 1 unless it is the only one
  Vec<Stream> streams; ///< the first is written
  Vec<Term> terms;     ///< the last is the result
  /// Over the axes where the output stands still.
  std::optional<Reduction> reduction = {};
  /// How a scatter merges the result into what is there.
  Function combine = Function::none;

  Index elements() const { return product(extents); }
  bool scatters() const { return streams[0].is_indexed(); }
  bool is_reduced(Index axis) const { return reduction && streams[0].strides[axis] == 0; }

  bool has_indices() const { return std::ranges::any_of(streams, &Stream::is_indexed); }

  Index operations() const {
    return std::ranges::count(terms, MapValue::Kind::computed, &Term::kind);
  }

  /// Whether vectors would not work along the last axis: its elements have indices of their own, or
  /// are scattered to one place.
  bool is_scalar() const {
    for (const Stream& stream : streams)
      if (stream.is_indexed() && streams[stream.indices].strides.back() != 0) return true;
    return extents.back() == 1 || (scatters() && streams[0].strides.back() == 0);
  }
};

constexpr DType unsigned_of_size(Index bytes) {
  return bytes == 1 ? DType::u8 : bytes == 2 ? DType::u16 : bytes == 4 ? DType::u32 : DType::u64;
}

struct StreamSource {
  Address address;
  DType type;
  int operand; ///< of the walk
};

/// A nest without terms.
template <class AnyWalk> Nest nest_over(const AnyWalk& walk, Span<StreamSource> sources) {
  Nest nest;
  for (const StreamSource& source : sources)
    nest.streams.push_back({source.address, source.type, {}});
  for (int axis = 0; axis < walk.rank; ++axis) {
    if (walk.axes[axis].extent == 1 && (axis + 1 < walk.rank || !nest.extents.empty())) continue;
    nest.extents.push_back(walk.axes[axis].extent);
    for (Index k = 0; k < sources.size(); ++k)
      nest.streams[k].strides.push_back(walk.axes[axis].stride[sources[k].operand]);
  }
  return nest;
}

inline Nest copy_nest(const Step& step) {
  const auto& spec = step.spec.as<CopySpec>();
  const DType type = unsigned_of_size(spec.element_bytes);
  Nest nest = nest_over(spec.walk, {{step.operands[1], type, 0}, {step.operands[0], type, 1}});
  nest.terms = {{.type = type, .operands = {1}}};
  return nest;
}

inline Nest map_nest(const Step& step, Index number) {
  const auto& spec = step.spec.as<MapSpec>();
  const MapProgram& program = spec.program;
  Vec<StreamSource> sources{{step.operands[program.inputs], program.output_type, 0}};
  for (int k = 1; k <= program.inputs; ++k)
    sources.push_back({step.operands[k - 1], spec.operand_types[k], k});
  Nest nest = nest_over(spec.walk, sources);
  for (int i = 0; i <= program.result; ++i) {
    const MapValue& value = program.values[i];
    Term term{value.kind, value.type, value.function, {}, value.bits, number};
    if (value.kind == MapValue::Kind::input) term.operands = {1 + value.operands[0]};
    for (int k = 0; k < value.arity(); ++k) term.operands.push_back(value.operands[k]);
    nest.terms.push_back(term);
  }
  if (program.reduces) nest.reduction = program.reduction;
  return nest;
}

inline Nest indexed_nest(const Step& step, Index number) {
  const auto& spec = step.spec.as<IndexedSpec>();
  const bool gathers = step.kernel == kernel_id<GatherStep>;
  const StreamSource data{step.operands[gathers ? 0 : 2], spec.type, IndexedSpec::data};
  const StreamSource values{step.operands[gathers ? 2 : 1], spec.type, IndexedSpec::values};
  const StreamSource indices{step.operands[gathers ? 1 : 0], spec.index_type, IndexedSpec::indices};
  Nest nest = nest_over(spec.walk, {gathers ? values : data, gathers ? data : values, indices});
  Stream& indexed = nest.streams[gathers ? 1 : 0];
  indexed.indexed_axes = Span<IndexedAxis>(spec.axes, spec.depth);
  indexed.indices = 2;
  indexed.tuple_stride = spec.tuple_stride;
  indexed.step = number;
  nest.terms = {{.type = spec.type, .operands = {1}}};
  nest.combine = spec.combine;
  return nest;
}

/// Nothing if the step is of another kind, or has no elements.
inline std::optional<Nest> nest_of(const Step& step, Index number) {
  if (step.kernel == kernel_id<CopyStep> && step.spec.as<CopySpec>().tiles > 0)
    return copy_nest(step);
  if (step.kernel == kernel_id<MapStep> && step.spec.as<MapSpec>().kept_tiles > 0)
    return map_nest(step, number);
  const bool is_indexed =
      step.kernel == kernel_id<GatherStep> || step.kernel == kernel_id<ScatterStep>;
  if (is_indexed && step.spec.as<IndexedSpec>().tiles > 0) return indexed_nest(step, number);
  return {};
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
