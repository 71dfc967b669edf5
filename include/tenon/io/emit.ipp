#pragma once

#include <tenon/io/emit.hpp>
#include <tenon/io/emit/body.hpp>
#include <tenon/io/emit/choices.hpp>
#include <tenon/io/emit/includes.hpp>
#include <tenon/io/emit/library.hpp>
#include <tenon/io/emit/prepare.hpp>
#include <tenon/io/emit/structs.hpp>
#include <tenon/io/file.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/ir/note_table.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/stream_layout.hpp>
#include <tenon/rewrite/run_count.hpp>

namespace tenon::inline TENON_ABI::detail {
namespace emitting {

inline void require_static(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is(ops::input) && !node.is_static())
      fail(ErrorKind::bad_input, "input '", node.name, "' is ", type_text(graph, node),
           ", but C++ needs fixed sizes; give them with --dim NAME=N");
    bool is_fixed = node.is_static() && node.op->kind != Op::Kind::dynamic;
    for (Index i = 0; i < node.operands.size(); ++i)
      if (node.op->decides_shape(i) && !graph[node.operands[i]].is(ops::literal)) is_fixed = false;
    if (node.subgraph_count != 0)
      fail(ErrorKind::unsupported, describe(node),
           " cannot be static: its course depends on the data, or is too long to "
           "write out; use a Session");
    if (!is_fixed)
      fail(ErrorKind::unsupported, describe(node),
           " cannot be static: the size of its result depends on the data; use a Session");
  }
}

inline std::string array_definition(const std::string& name, const ArrayView& array) {
  constexpr std::size_t line_width = 100;
  std::string text = join("  static constexpr ", cpp_type(array.dtype), ' ', name, "[] = {");
  std::size_t column = line_width;
  for (Index i = 0, count = array.size(); i < count; ++i) {
    const std::string item = join(' ', element(array, i), ',');
    if (column + item.size() > line_width) {
      text += "\n     ";
      column = 5;
    }
    text += item;
    column += item.size();
  }
  return text + "\n  };\n";
}

inline std::string embedded_weights(const Weights& weights) {
  std::string text = "inline tenon::Weights load_weights() {\n  tenon::Weights weights;\n";
  Index serial = 0;
  for (const auto& [name, array] : weights) {
    const std::string elements = array.size() == 0 ? "\"\"" : identifier(name, serial++);
    if (array.size() != 0) text += array_definition(elements, array.view());
    text +=
        join("  weights.emplace(", string_literal(name), ", tenon::Array::borrow(tenon::dtype_of<",
             cpp_type(array.dtype()), ">, {", numbers(array.shape()), "}, ", elements, "));\n");
  }
  return text + "  return weights;\n}\n";
}

inline std::string stored_weights(const std::string& path) {
  return join("inline tenon::Weights load_weights() {\n  return tenon::detail::load_own_weights(",
              string_literal(path), ");\n}\n");
}

/// A name that is gone needs its note only if a file may have it.
inline std::string note_statements(const Graph& graph, const WeightNotes& notes) {
  std::string text;
  for (const auto& [name, kind, remark] : notes.all()) {
    const bool is_for_files = kind == note::fixed || kind == note::unused || kind == note::lost ||
                              kind == note::omitted || kind == note::transposed ||
                              kind == note::alias || kind == note::built_in;
    const bool is_for_import = kind == note::twin || kind == note::restored;
    if (is_for_import || (!is_for_files && graph.find(name) == no_node)) continue;
    text += join("  g.note_weight(", string_literal(kind), ", ", string_literal(name),
                 remark.empty() ? "" : ", " + string_literal(remark), ");\n");
  }
  if (text.empty()) return text;
  return "\n  // What the names in a weight file stand for.\n" + text;
}

/// No state_dict has the exporter's constants, so the class supplies those that it is not given.
inline std::string class_definition(std::string_view name, const Graph& graph,
                                    const WeightNotes& notes) {
  std::string constants;
  for (const NodeId id : graph.params())
    if (notes.has(note::constant, graph[id].name))
      constants += join("      ", string_literal(graph[id].name), ",\n");
  const std::string base = join("tenon::", name, "<net>");
  if (constants.empty()) return join("using ", name, " = ", base, ";\n");
  return join("struct ", name, " : ", base, R"( {
  /// These are no part of a state_dict, and keep their values unless they are given.
  static constexpr std::string_view constants[] = {
)",
              constants, "  };\n\n  explicit ", name,
              "(const tenon::Weights& weights = {}, tenon::detail::TaskRunner* threads = nullptr)\n"
              "      : ",
              base, R"((
            tenon::detail::with_constants(weights, {constants, std::ssize(constants)}, load_weights),
            threads) {}
};
)");
}

inline std::string header_text(const Graph& graph, const std::string& name,
                               const std::string& weights) {
  const BodyWriter body(graph);
  const WeightNotes notes(graph.weight_notes());
  std::string text = join("// Written by `tenon emit`. Use it as:\n//\n//   ", name, "::Model run(",
                          name, "::load_weights());\n//   run(inputs..., outputs...);\n");
  std::string statements = body.statements + note_statements(graph, notes);
  std::string classes = class_definition("Model", graph, notes);
  const StreamLayout layout = stream_layout(graph);
  if (layout.block != 0) {
    text += join("//\n// or, for any number of steps at a time, with pointers:\n//\n//   ", name,
                 "::Stream stream(", name,
                 "::load_weights());\n//   stream.process(count, inputs..., outputs...);\n");
    statements += join("  g.metadata.push_back({", string_literal(stream_key), ", ",
                       string_literal(stream_note(layout)), "});\n");
    classes += '\n' + class_definition("Stream", graph, notes);
  }
  text += "#pragma once\n\n#include <tenon/tenon.hpp>\n";
  if (layout.block != 0) text += "\n#include <tenon/exec/model/stream.hpp>\n";
  const std::string contents = join(
      "inline constexpr auto net = tenon::graph([](tenon::Graph& g) {\n  using namespace tenon;\n",
      statements, choice_statements(graph), "});\n\n", weights, '\n', struct_definitions(graph),
      classes);
  const std::string own = join("contents_", hash_text(contents));
  return join(text, operator_includes(graph), "\nnamespace ", name, " {\n",
              "// Linkers keep one of each symbol in a process, so another model's must differ.\n"
              "inline namespace ",
              own, " {\n\n", contents, "\n} // namespace ", own, "\n} // namespace ", name, '\n');
}

inline std::string main_text(const std::string& name, bool is_stream) {
  return join(R"(// Written by `tenon emit`. Build it with Tenon's headers on the include path:
//
//   g++ -std=c++20 -O2 -march=native -fconstexpr-ops-limit=68719476736 main.cpp
//
// With Clang, the last flag is -fconstexpr-steps=2147483647.
)",
              "#include \"", name, ".hpp\"\n\n#include <tenon/bench/model_main.hpp>\n", R"(
int main(int argc, char** argv) {
  return tenon::model_main<)",
              name, is_stream ? "::Stream" : "::Model", ">(argc, argv, ", name,
              "::load_weights);\n}\n");
}

/// Whether an emitted header is there, and was written with the weight file of that name.
inline bool reads_weight_file(const std::string& header, const std::string& file) {
  return is_regular_file(header) &&
         InputFile(header).bytes().find(file + "\");") != std::string_view::npos;
}

} // namespace emitting

TENON_DECL std::string fault_in(const EmitOptions& options) {
  constexpr std::string_view digits = "0123456789";
  const std::string allowed = join("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_", digits);
  const std::string& name = options.name;
  if (name.find_first_not_of(allowed) != std::string::npos || name.find_first_not_of(digits) != 0)
    return join("the name must be a C++ identifier, not '", name, "'");
  if (options.with_library && options.with_main && name == "main")
    return "the library and the program would both be main.cpp; choose another name";
  return {};
}

TENON_DECL void emit_cpp(const std::string& folder, const Graph& graph,
                         const EmitOptions& options) {
  using namespace emitting;
  if (const std::string fault = fault_in(options); !fault.empty())
    fail(ErrorKind::bad_input, fault);
  const Graph needed = prepared(counting_its_runs(with_state_last(graph)));
  require_static(needed);
  Weights weights;
  Index bytes = 0;
  for (const NodeId id : needed.params()) {
    weights.emplace(needed[id].name, bound_value(needed, needed[id]));
    bytes += needed.value_of(needed[id]).bytes();
  }
  const bool is_stored = bytes > options.max_embedded_bytes;
  const std::string file = options.name + ".safetensors";
  const std::string found_at =
      options.weights_folder.empty() ? file : join(options.weights_folder, '/', file);
  const std::string header = header_text(
      needed, options.name, is_stored ? stored_weights(found_at) : embedded_weights(weights));

  make_folder(folder);
  const std::string header_path = join(folder, '/', options.name, ".hpp");
  OutputFiles files;
  if (is_stored) write_safetensors(files.add(join(folder, '/', file)), weights);
  else if (reads_weight_file(header_path, file)) files.remove(join(folder, '/', file));
  files.add(header_path).write(header);
  if (options.with_main)
    files.add(folder + "/main.cpp").write(main_text(options.name, !stream_note(needed).empty()));
  if (options.with_library) {
    const LibraryWriter library(needed, options.name);
    files.add(join(folder, '/', options.name, ".h")).write(library.header());
    files.add(join(folder, '/', options.name, ".cpp")).write(library.source());
  }
  files.commit();
}

} // namespace tenon::inline TENON_ABI::detail
