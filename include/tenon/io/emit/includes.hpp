// The headers that emitted code needs for operators that <tenon/tenon.hpp> leaves out.
#pragma once

#include <set>
#include <string>

#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

struct OperatorHeader {
  std::string_view op_name;
  std::string_view header;
};

inline constexpr OperatorHeader operator_headers[] = {
    {"bit_cast", "ops/bit_cast.hpp"},
    {"cumprod", "ops/cumulative.hpp"},
    {"log_cumsum_exp", "ops/cumulative.hpp"},
    {"random", "ops/random.hpp"},
};

inline std::string operator_includes(const Graph& graph) {
  std::set<std::string_view> headers;
  for (NodeId id = 0; id < graph.size(); ++id)
    for (const OperatorHeader& entry : operator_headers)
      if (graph[id].op->name == entry.op_name) headers.insert(entry.header);
  std::string text = headers.empty() ? "" : "\n";
  for (const std::string_view header : headers) text += join("#include <tenon/", header, ">\n");
  return text;
}

} // namespace tenon::inline TENON_ABI::detail::emitting
