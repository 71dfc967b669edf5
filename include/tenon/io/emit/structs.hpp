// The structs through which an emitted model is called by name; see expr/members.hpp.
#pragma once

#include <set>
#include <string>

#include <tenon/io/emit/spelling.hpp>
#include <tenon/ir/state.hpp>

namespace tenon::inline TENON_ABI::detail::emitting {

/// C++'s keywords, the macros in lower case that system headers define, and what a struct has
/// already.
inline bool is_reserved(const std::string& name) {
  constexpr std::string_view words =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t"
      " char16_t char32_t class co_await co_return co_yield compl concept const const_cast"
      " consteval constexpr constinit continue contract_assert decltype default delete do double"
      " dynamic_cast else enum explicit export extern false float for friend goto if inline int"
      " long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected"
      " public register reinterpret_cast requires return short signed sizeof static static_assert"
      " static_cast struct switch template this thread_local throw true try typedef typeid typename"
      " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
      " d_fileno errno h_addr h_errno linux math_errhandling sa_handler sa_sigaction sched_priority"
      " st_atime st_ctime st_mtime stderr stdin stdout unix"
      " Inputs Outputs State tenon_members tenon_names ";
  return words.find(join(' ', name, ' ')) != std::string_view::npos || name.starts_with("si_") ||
         name.starts_with("sigev_");
}

/// The name's letters and digits, with an underscore between their runs. It is in lower case if its
/// capitals are a macro's, as in `EOF` or `B0`.
inline std::string member_name(std::string_view port) {
  constexpr std::size_t longest = 64;
  const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_small = [](char c) { return c >= 'a' && c <= 'z'; };
  std::string name;
  for (const char c : port.substr(port.size() - lesser(port.size(), longest))) {
    if (is_capital(c) || is_small(c) || (c >= '0' && c <= '9')) name += c;
    else if (!name.empty() && name.back() != '_') name += '_';
  }
  if (name.ends_with('_')) name.pop_back();
  bool may_be_macro = name == "I";
  for (std::size_t i = 1; i < name.size(); ++i)
    may_be_macro = may_be_macro || (is_capital(name[i - 1]) && !is_small(name[i]));
  for (char& c : name)
    if (may_be_macro && is_capital(c)) c = static_cast<char>(c - 'A' + 'a');
  if (name.empty() || name.front() <= '9') name.insert(0, "v");
  return is_reserved(name) ? name + '_' : name;
}

struct EmittedPort {
  std::string_view name;
  NodeId id = no_node;
};

/// Distinct names for the members. Ports whose own names will do have the first choice.
inline Vec<std::string> member_names(Span<EmittedPort> ports) {
  Vec<std::string> names = Vec<std::string>::filled(ports.size(), {});
  std::set<std::string> taken;
  for (Index i = 0; i < ports.size(); ++i)
    if (member_name(ports[i].name) == ports[i].name && taken.emplace(ports[i].name).second)
      names[i] = ports[i].name;
  for (Index i = 0; i < ports.size(); ++i) {
    if (!names[i].empty()) continue;
    names[i] = member_name(ports[i].name);
    while (!taken.insert(names[i]).second) names[i] += join(names[i].ends_with('_') ? "" : "_", i);
  }
  return names;
}

inline std::string struct_definition(std::string_view type, const Graph& graph,
                                     Span<EmittedPort> ports) {
  const Vec<std::string> members = member_names(ports);
  std::string text = join("struct ", type, " {\n");
  std::string names;
  std::string pointers;
  for (Index i = 0; i < ports.size(); ++i) {
    text += join("  tenon::Tensor", signature(graph[ports[i].id]), ' ', members[i], ";\n");
    names += join("\n      ", string_literal(ports[i].name), ',');
    pointers += join(i == 0 ? "" : ",", "\n      &", type, "::", members[i]);
  }
  if (!ports.empty())
    text += join("\n  static constexpr std::string_view tenon_names[] = {", names, "\n  };\n");
  else text += "  static constexpr const std::string_view* tenon_names = nullptr;\n";
  return join(text, "  using tenon_members = tenon::detail::Members<", pointers, ">;\n};\n\n");
}

/// `Inputs`, `Outputs` and, if the graph has any, `State`.
inline std::string struct_definitions(const Graph& graph) {
  const Ints next = next_outputs(graph);
  Vec<EmittedPort> inputs;
  Vec<EmittedPort> outputs;
  Vec<EmittedPort> state;
  for (const NodeId id : graph.inputs())
    (next[graph[id].payload] < 0 ? inputs : state).push_back({graph[id].name, id});
  for (const Graph::Output& output : graph.outputs())
    if (!is_next_state(graph, output)) outputs.push_back({output.name, output.id});
  return struct_definition("Inputs", graph, inputs) + struct_definition("Outputs", graph, outputs) +
         (state.empty() ? "" : struct_definition("State", graph, state));
}

} // namespace tenon::inline TENON_ABI::detail::emitting
