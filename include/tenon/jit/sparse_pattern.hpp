// A small sparse product whose pattern is known when its plan is loaded.
#pragma once

#include <optional>

#include <tenon/plan/sparse/steps.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

struct SparsePattern {
  /// One input's weights for the outputs of a tile, which are consecutive.
  struct Entry {
    Index weights = 0;
    Index input = 0;
  };

  DType type = DType::f32;
  Index pixels = 0;
  Index channels = 0; ///< of the result
  Index tile_rows = 1;
  Index in_step = 0; ///< between channels
  Index residual_step = 0;
  Index out_step = 0;
  Epilogue epilogue = {};
  Address x = {};
  Address weights = {};
  Address bias = {};
  Address residual = {};
  Address out = {};
  Vec<Vec<Entry>> tiles = {};
};

/// Code grows with the entries and the outputs, and runs on one thread. Both bounds are estimates;
/// see bench/jit.cpp.
inline constexpr Index most_compiled_entries = 768;
inline constexpr Index most_compiled_pixels = 64;

inline SparsePattern unrolled_pattern(const Step& step) {
  const auto& spec = step.spec.as<UnrolledSparseSpec>();
  const Vec<Address>& at = step.operands;
  SparsePattern pattern{
      spec.type,     spec.pixels,   spec.channels, 1,     spec.in_step, spec.residual_step,
      spec.out_step, spec.epilogue, at[0],         at[1], at[2],        at[3],
      at[4]};
  Vec<SparsePattern::Entry> entries;
  for (const auto& [value, channel] : Span<UnrolledSparseSpec::Term>(spec.terms, spec.count)) {
    if (value != UnrolledSparseSpec::Term::stores) entries.push_back({value, channel});
    else pattern.tiles.push_back(std::exchange(entries, {}));
  }
  return pattern;
}

/// The indices are read from what the prologue packed, and checked as it did so.
inline std::optional<SparsePattern> packed_pattern(const Step& step, Span<std::byte*> fixed) {
  const auto& spec = step.spec.as<SparseSpec>();
  if (!spec.has_product || spec.has_depthwise || !spec.is_packed || !spec.is_pointwise() ||
      spec.batch != 1 || spec.pixels() > most_compiled_pixels ||
      greater_of(spec.most_entries(), spec.channels) > most_compiled_entries)
    return {};
  const Vec<Address>& at = step.operands;
  const auto indices = [&](Index slot) -> const BlockIndex* {
    const std::byte* const start = fixed[at[slot].storage];
    return start == nullptr ? nullptr
                            : reinterpret_cast<const BlockIndex*>(start + at[slot].offset);
  };
  const BlockIndex* const lines = indices(SparseSlot::lines);
  const BlockIndex* const starts = indices(SparseSlot::starts);
  if (lines == nullptr || starts == nullptr) return {};

  SparsePattern pattern{
      spec.type,          spec.pixels(),           spec.channels,        spec.tile_rows(),
      spec.in.channel,    spec.residual.channel,   spec.out.channel,     spec.epilogue,
      at[SparseSlot::x],  at[SparseSlot::weights], at[SparseSlot::bias], at[SparseSlot::residual],
      at[SparseSlot::out]};
  pattern.tiles.resize(spec.tile_count());
  for (Index tile = 0; tile < spec.tile_count(); ++tile)
    for (Index entry = starts[tile]; entry < starts[tile + 1]; ++entry)
      pattern.tiles[tile].push_back({entry * pattern.tile_rows, lines[entry]});
  return pattern;
}

/// Nothing if the step is of another kind, is too large, or gets its pattern with each run.
inline std::optional<SparsePattern> sparse_pattern_of(const Step& step, Span<std::byte*> fixed) {
  if (step.kernel == kernel_id<UnrolledSparseStep>) return unrolled_pattern(step);
  if (step.kernel == kernel_id<SparseStep>) return packed_pattern(step, fixed);
  return {};
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
