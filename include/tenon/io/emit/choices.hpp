// A graph's pins, and its tuning for this processor, as statements of a declared model.
#pragma once

#include <string>

#include <tenon/exec/session/tuning.hpp>
#include <tenon/io/emit/spelling.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

inline std::string choice_statement(const Graph& graph, std::string_view key,
                                    std::string_view comment) {
  std::string lines;
  for_each_choice(
      metadata_value(graph, key), key, [&](std::string_view layer, const KernelChoice& choice) {
        lines += join("  g.metadata.back().value += ", string_literal(choice_line(layer, choice)),
                      ";\n");
      });
  if (lines.empty()) return lines;
  return join("\n  // ", comment, "\n  g.metadata.push_back({", string_literal(key), ", {}});\n",
              lines);
}

/// A model runs on one thread unless it is given a pool, so it takes the tuning for one.
inline std::string choice_statements(const Graph& graph) {
  const Graph tuned = following_tuning(graph.empty_like(), 1);
  return choice_statement(tuned, pins_key, "The layers that were pinned.") +
         choice_statement(
             tuned, followed_key(),
             "From `tenon tune`. With another instruction set, the cost model decides.");
}

} // namespace tenon::inline TENON_ABI::detail::emitting
