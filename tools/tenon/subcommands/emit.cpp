// `tenon emit`: writes a model as C++.
#include <filesystem>
#include <iostream>

#include <tenon/io/emit.hpp>
#include <tenon/io/file.hpp>
#include <tenon/io/output_file.hpp>

#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct EmitArguments {
  ModelOptions model;
  std::string folder;
  std::string depfile;
  EmitOptions emit;
};

/// The absolute path, as Make and Ninja read it in a rule.
std::string in_rule(const std::string& path) {
  std::string text;
  for (const char c : std::filesystem::absolute(path).string()) {
    if (c == '\n')
      fail(ErrorKind::bad_input, "a depfile cannot name '", path, "', which has a line break");
    if (c == ' ' || c == '#') text += '\\';
    if (c == '$') text += '$';
    text += c;
  }
  return text;
}

std::string dependencies(const std::string& header, const std::string& path,
                         const proto::Model& model) {
  std::string rule = join(in_rule(header), ": ", in_rule(path));
  for (const std::string& file : data_files(path, model)) rule += join(' ', in_rule(file));
  return rule + '\n';
}

ExitStatus emit_model(const EmitArguments& options) {
  if (const std::string fault = fault_in(options.emit); !fault.empty()) throw UsageError(fault);
  const ModelFile model(options.model);
  const Graph graph = model.graph();
  about(options.model.path, [&] { emit_cpp(options.folder, graph, options.emit); });
  const std::string header = join(options.folder, '/', options.emit.name, ".hpp");
  if (!options.depfile.empty())
    write_file(options.depfile, dependencies(header, options.model.path, model.file()));
  std::cout << "wrote " << header << '\n';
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
  command.flag("--library", options.emit.with_library,
               "Also writes model.cpp and the C header model.h, to compile the model once");
  command.add("--name", "NAME", options.emit.name,
              "Of the namespace and the files (default model)");
  command.add("--weights-folder", "DIR", options.emit.weights_folder,
              "Where the program will find large weights (default: where it runs)");
  command.add("--depfile", "FILE", options.depfile,
              "Also lists the files that were read, as a rule for Make or Ninja");
}

} // namespace tool
