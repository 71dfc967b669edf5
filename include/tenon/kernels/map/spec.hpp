// The map kernel's spec: a program, the order of the axes, and the size of the tiles.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/common/walk.hpp>
#include <tenon/kernels/map/program.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

inline constexpr int max_map_axes = 8;
inline constexpr int max_map_operands = 1 + max_map_inputs;
/// The stack space of one worker's tiles, which must stay in L1.
inline constexpr Index map_slot_space = 32768;
/// The most outputs that one tile reduces to: as doubles, an eighth of the least L1.
inline constexpr Index max_reduced_line = 512;
inline constexpr std::int8_t no_slot = -1;

using MapTile = Tile<max_map_operands>;

/// Operand 0 is the output, and operand k input k - 1. An operand whose strides do not suit the
/// inner loop is staged: each of its tiles is copied to or from a dense slot.
struct MapSpec {
  bool fits = false; ///< false if the program is too large or too many axes remain
  MapProgram program;
  Walk<max_map_operands, max_map_axes> walk;
  Index kept_tiles = 0;
  Index reduced_tiles = 1;
  Index reduced_elements = 1; ///< that each output is made of

  DType operand_types[max_map_operands] = {};
  std::int8_t operand_slots[max_map_operands] = {};
  std::int8_t value_slots[max_map_values] = {}; ///< for the interpreter
  int slots = 0;
  Index slot_bytes = 0;
  int lane_bytes = 1;   ///< of the widest value
  bool is_flat = false; ///< rows are so short that each tile is run as a single one

  constexpr Index tile_elements() const { return walk.row().step * walk.col().step; }
};

/// Gives the interpreter's values their slots, reusing those of values that are no longer needed.
/// Constants are written once, so theirs are never shared.
constexpr void assign_value_slots(MapSpec& spec) {
  const MapProgram& program = spec.program;
  int last_use[max_map_values] = {};
  for (int i = 0; i <= program.result; ++i)
    for (int k = 0; k < program.values[i].arity(); ++k) last_use[program.values[i].operands[k]] = i;

  int busy_until[max_map_operands + max_map_values] = {};
  for (int slot = 0; slot < spec.slots; ++slot) busy_until[slot] = max_map_values;
  for (int i = 0; i <= program.result; ++i) {
    const MapValue& value = program.values[i];
    const bool is_constant = value.kind == MapValue::Kind::constant;
    const bool is_output = i == program.result && !program.reduces && !is_constant;
    spec.value_slots[i] = no_slot;
    if (value.kind == MapValue::Kind::input || is_output) continue;
    // A value may overwrite its own operand unless it is wider.
    const bool widens = value.function == Function::cast || value.function == Function::where;
    int slot = is_constant ? spec.slots : 0;
    while (slot < spec.slots && busy_until[slot] > (widens ? i - 1 : i)) ++slot;
    spec.slots = greater_of(spec.slots, slot + 1);
    busy_until[slot] = is_constant ? max_map_values : last_use[i];
    spec.value_slots[i] = static_cast<std::int8_t>(slot);
  }
}

/// Rows are joined into one if they are shorter than this: for fused code the narrowest vector,
/// given rows enough to repay staging, and for the interpreter what repays a call for each value of
/// each row. Estimates; see bench/libraries/eager.cpp and bench/jit.cpp.
inline constexpr Index least_fused_row_bytes = 16;
inline constexpr Index least_joined_rows = 16;
inline constexpr Index least_interpreted_row = 32;

constexpr void assign_operand_slots(MapSpec& spec, bool fused) {
  const auto& row = spec.walk.row();
  const auto& col = spec.walk.col();
  const bool has_short_rows = fused ? col.extent * spec.lane_bytes < least_fused_row_bytes &&
                                          row.extent >= least_joined_rows
                                    : col.extent < least_interpreted_row && row.extent > 1;
  spec.is_flat = has_short_rows && !spec.program.reduces;
  spec.slots = 0;
  for (int k = 0; k < spec.walk.operands; ++k) {
    const bool is_dense = col.stride[k] == 1 && (!spec.is_flat || row.stride[k] == col.extent);
    const bool is_splat = fused && col.stride[k] == 0 && (!spec.is_flat || row.stride[k] == 0);
    const bool is_direct = is_dense || is_splat || (k == 0 && spec.program.reduces);
    spec.operand_slots[k] = is_direct ? no_slot : static_cast<std::int8_t>(spec.slots++);
  }
}

constexpr void cut_tiles(MapSpec& spec) {
  constexpr Index most_slot_bytes = map_slot_space / 8; // leaves L1 to the operands that stream by
  constexpr Index transposed_rows = 16; // a cache line of floats, down a transposed operand
  constexpr Index reduced_rows = 4;     // one for each chain of `fold_vectors`
  constexpr Index least_columns = 32;   // two of the widest vectors of floats
  auto& walk = spec.walk;
  Index elements = elements_per_task;
  if (spec.slots > 0) {
    const auto share = static_cast<std::uint64_t>(map_slot_space / spec.slots);
    elements =
        lesser<Index>(most_slot_bytes, static_cast<Index>(std::bit_floor(share))) / spec.lane_bytes;
  }
  Index widest = elements;
  for (int k = 1; k < walk.operands; ++k)
    if (walk.is_transposed(k))
      widest = greater_of<Index>(elements / transposed_rows, least_columns);
  if (walk.row().is_reduced() && !walk.col().is_reduced())
    widest =
        lesser(widest, clamped<Index>(elements / reduced_rows, least_columns, max_reduced_line));
  walk.cut(elements, widest);
  if (spec.program.reduces) walk.row().step = lesser(walk.row().step, max_reduced_line);

  spec.slot_bytes = round_up(spec.tile_elements() * spec.lane_bytes, cache_line_bytes);
  spec.kept_tiles = walk.count_tiles(false);
  spec.reduced_tiles = walk.count_tiles(true);
}

/// `spec` tiled for the interpreter, or for a fused loop, whose values stay in registers.
constexpr MapSpec tiled(MapSpec spec, bool fused) {
  assign_operand_slots(spec, fused);
  if (!fused) assign_value_slots(spec);
  cut_tiles(spec);
  return spec;
}

/// The program that gives what `reduction` makes of no elements.
constexpr MapProgram empty_reduction(Reduction reduction, DType type) {
  const std::uint64_t bits = visit_dtype(type, [&]<class T>(T) -> std::uint64_t {
    using Number = std::conditional_t<is_half<T>, float, T>;
    const Number value = reduction == Reduction::mean ? std::numeric_limits<Number>::quiet_NaN()
                                                      : identity_of<Number>(reduction);
    return std::bit_cast<Word<sizeof(T)>>(convert<T>(value));
  });
  MapProgram program;
  program.finish(program.constant_bits(type, bits));
  return program;
}

/// The operand that a walk should follow: the output, or for a reduction the largest input.
constexpr int leading_operand(IntSpan shape, Span<IntSpan> strides) {
  int leader = 0;
  Index most = 0;
  for (int k = 0; k < strides.size(); ++k) {
    Index count = 1;
    for (Index i = 0; i < shape.size(); ++i)
      if (strides[k][i] != 0) count *= shape[i];
    if (count > most) leader = k;
    most = greater_of(most, count);
  }
  return leader;
}

/// All strides are in elements and over `shape`: 0 where an input is broadcast or the output is
/// reduced.
constexpr MapSpec map_spec(const MapProgram& program, IntSpan shape, Span<Ints> input_strides,
                           IntSpan output_strides) {
  MapSpec spec;
  if (!program.fits()) return spec;
  spec.program = program;
  Ints kept = shape;
  for (Index i = 0; i < shape.size(); ++i) {
    if (!program.reduces || output_strides[i] != 0) continue;
    spec.reduced_elements *= shape[i];
    kept[i] = 1;
  }
  if (kept.contains(0)) {
    spec.fits = true;
    return spec;
  }
  if (spec.reduced_elements == 0)
    return map_spec(empty_reduction(program.reduction, program.output_type), kept, {},
                    output_strides);
  if (program.reduces && spec.reduced_elements == 1) {
    spec.program.reduces = false;
    spec.program.finish(spec.program.cast(program.result, program.output_type));
  }

  spec.operand_types[0] = program.output_type;
  for (int i = 0; i < spec.program.size; ++i) {
    const MapValue& value = spec.program.values[i];
    spec.lane_bytes = greater_of(spec.lane_bytes, working_size(value.type));
    if (value.kind == MapValue::Kind::input) spec.operand_types[1 + value.operands[0]] = value.type;
  }
  Vec<IntSpan> strides{output_strides};
  for (const Ints& input : input_strides) strides.push_back(input);
  spec.fits =
      spec.program.fits() && arrange(spec.walk, shape, strides, leading_operand(shape, strides));
  if (spec.fits && spec.walk.col().is_reduced() && !spec.walk.row().is_reduced())
    spec.walk.prefer_long_rows();
  return spec.fits ? tiled(spec, false) : spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
