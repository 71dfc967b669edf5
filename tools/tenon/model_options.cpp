// The command's options that choose a model and how it is run. The Python module shares model.cpp,
// which therefore parses no command line.
#include "jit.hpp"
#include "model.hpp"

namespace tool {

using namespace tenon;

namespace {

Backend backend_named(const std::string& name) {
  if (name == "reference") return Backend::reference;
  if (name == "kernels") return Backend::kernels;
  if (name == "jit") return Backend::jit;
  return Backend::automatic;
}

} // namespace

void add_dimension_option(const Command& command, std::vector<std::string>& dimensions) {
  command.add("--dim", "NAME=N", dimensions,
              "Fixes a symbolic dimension; one without a name is INPUT:AXIS");
}

void add_defaults_option(const Command& command, ModelOptions& options) {
  options.keeps_defaults = true;
  command.flag("--freeze-defaults", options.freezes_defaults,
               "Takes inputs that have a default for weights, which may then be changed");
}

Argument add_options(const Command& command, ModelOptions& options) {
  add_dimension_option(command, options.dimensions);
  command.add("--shape", "NAME=N,N,...", options.shapes, "Gives an input its whole shape");
  return command.add("MODEL", "", options.path, "An ONNX file").required();
}

void add_options(const Command& command, EngineOptions& options) {
  command.add("--threads", "N", options.threads, "How many threads to use (default 1)")
      .between(1, 1024);
  command.add("--backend", "NAME", options.backend, "auto (default), kernels, jit or reference")
      .one_of({"auto", "kernels", "jit", "reference"});
  command.add("--jit-cache", "DIR", options.jit_cache, "Keeps generated code there for later runs");
  command
      .add("--show-code", "FORM", options.show_code,
           "Prints generated code to standard error, as ir or assembly")
      .one_of({"ir", "assembly"});
  command.add("--seed", "N", options.seed, "Chooses what random operators draw (default 0)");
  command.flag("--no-winograd", options.avoids_winograd,
               "Multiplies directly: slower, but with smaller packed weights");
  command.flag("--no-prepack", options.avoids_prepacking,
               "Packs weights during each run: slower, but keeps no second copy of them");
}

SessionOptions session_options(const EngineOptions& options) {
  return {.threads = options.threads,
          .backend = backend_named(options.backend),
          .kernels = {.winograd = !options.avoids_winograd, .prepack = !options.avoids_prepacking},
          .jit = jit_for(options),
          .seed = static_cast<std::uint64_t>(options.seed)};
}

Session make_session(Graph graph, const EngineOptions& options) {
  return Session(std::move(graph), session_options(options));
}

} // namespace tool
