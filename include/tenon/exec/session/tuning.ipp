#pragma once

#include <cstdio>
#include <cstring>

#ifndef __aarch64__
#include <cpuid.h>
#endif

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/session/tuning.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The maker and the design of the cores. Models that differ only in their clocks or their number
/// of cores share it.
inline std::string processor_name() {
#ifdef __aarch64__
  std::FILE* const file =
      std::fopen("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "re");
  if (file == nullptr) return "ARM";
  char line[32] = {};
  std::string_view text = std::fgets(line, sizeof line, file) == nullptr ? "" : line;
  (void)std::fclose(file);
  return join("ARM ", take_until(text, '\n'));
#else
  unsigned maker[3] = {};
  unsigned version = 0;
  unsigned unused = 0;
  __get_cpuid(0, &unused, &maker[0], &maker[2], &maker[1]);
  __get_cpuid(1, &version, &unused, &unused, &unused);
  char letters[sizeof maker];
  std::memcpy(letters, maker, sizeof maker);
  // Each is a field and its extension, as the manuals add them up.
  const unsigned family = ((version >> 8U) & 0xFU) + ((version >> 20U) & 0xFFU);
  const unsigned model = ((version >> 4U) & 0xFU) | ((version >> 12U) & 0xF0U);
  return join(std::string_view(letters, sizeof letters), ' ', family, '.', model);
#endif
}

inline std::string_view chosen_instruction_set() {
  return at_best_level([](auto level) { return instruction_set_at(level); });
}

TENON_DECL std::string tuning_key(int threads) {
  static const std::string processor = processor_name();
  return join(tuning_key_start, processor, ", ", chosen_instruction_set(), ", threads ", threads);
}

TENON_DECL std::string followed_key() { return join(followed_key_start, chosen_instruction_set()); }

TENON_DECL Graph following_tuning(Graph graph, int threads, const KernelOptions& options) {
  const auto check = [&](std::string_view key) {
    for_each_choice(metadata_value(graph, key), key, [](std::string_view, const KernelChoice&) {});
  };
  check(pins_key);
  bool is_tuned = false;
  for (const Graph::Property& property : graph.metadata)
    is_tuned = is_tuned || property.key.view().starts_with(tuning_key_start);
  if (!is_tuned || options.winograd_tile != 0 || options.tile_vectors != 0) return graph;
  const std::string key = tuning_key(threads);
  check(key);
  const Text lines = metadata_value(graph, key);
  if (!lines.view().empty()) metadata_entry(graph, followed_key()) = lines;
  return graph;
}

} // namespace tenon::inline TENON_ABI::detail
