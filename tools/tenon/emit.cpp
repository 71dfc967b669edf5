// `tenon emit`: writes a model as C++.
#include <algorithm>
#include <cctype>
#include <iostream>

#include <tenon/io/emit.hpp>

#include "model.hpp"
#include "subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct EmitArguments {
  ModelOptions model;
  std::string folder;
  EmitOptions emit;
};

bool is_identifier(const std::string& name) {
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c == '_'; };
  const auto is_inner = [&](unsigned char c) { return is_letter(c) || std::isdigit(c) != 0; };
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_inner);
}

ExitStatus emit_model(const EmitArguments& options) {
  if (!is_identifier(options.emit.name))
    throw UsageError("--name must be a C++ identifier, not '" + options.emit.name + "'");
  const Graph graph = load_model(options.model);
  about(options.model.path, [&] { emit_cpp(options.folder, graph, options.emit); });
  std::cout << "wrote " << options.folder << '/' << options.emit.name << ".hpp\n";
  return done;
}

} // namespace

void define_emit(const Command& tenon) {
  const Command command =
      tenon.subcommand("emit", "Writes a model with fixed sizes as a C++ header");
  EmitArguments& options = command.runs(emit_model);
  add_options(command, options.model);
  command.add("-o,--output", "DIR", options.folder, "Where to write model.hpp and its weights")
      .required();
  command.flag("--with-main", options.emit.with_main,
               "Also writes main.cpp, which runs and times it");
  command.add("--name", "NAME", options.emit.name,
              "Of the namespace and the files (default model)");
  command.add("--weights-folder", "DIR", options.emit.weights_folder,
              "Where the program will find large weights (default: where it runs)");
}

} // namespace tool
