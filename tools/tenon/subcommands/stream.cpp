// `tenon stream`: makes a model that takes a block of its signal at a time.
#include <charconv>
#include <iostream>

#include <tenon/io/onnx/save.hpp>
#include <tenon/rewrite/stream/streamed.hpp>

#include "../format.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct StreamArguments {
  ModelOptions model;
  std::vector<std::string> axes;
  int block = 0;
};

StreamAxis parse_axis(const std::string& argument) {
  const std::size_t colon = argument.rfind(':');
  const char* const end = argument.data() + argument.size();
  StreamAxis time{argument.substr(0, colon)};
  if (colon != std::string::npos && colon != 0) {
    const auto [next, error] = std::from_chars(argument.data() + colon + 1, end, time.axis);
    if (next == end && error == std::errc()) return time;
  }
  throw UsageError(join("--axis takes INPUT:AXIS, such as audio:2, not '", argument, "'"));
}

void note_guessed_sizes(const Graph& given, const Graph& graph, const StreamLayout& layout) {
  for (Index i = 0; i < given.inputs().size(); ++i) {
    const Node& input = given[given.inputs()[i]];
    Ints others = input.shape;
    if (layout.input_axes[i] != StreamLayout::no_axis) others.erase(layout.input_axes[i]);
    if (!is_static(others))
      std::cerr << join("tenon: note: input '", printable(input.name), "' ",
                        type_text(given, input), " is taken as ",
                        describe(graph[graph.inputs()[i]].shape), "; --dim NAME=N sets a size\n");
  }
}

void print_report(const std::string& path, const Graph& graph, const StreamLayout& layout) {
  Index bytes = 0;
  for (const NodeId id : graph.inputs().from(layout.input_axes.size()))
    bytes += graph[id].size() * size_of(graph[id].dtype);
  std::cout << path << ": blocks of " << layout.block << " steps; " << state_count(graph)
            << " parts of state, " << bytes << " bytes\n";
  for (Index i = 0; i < layout.output_axes.size(); ++i) {
    const Graph::Output& output = graph.outputs()[i];
    std::cout << "output '" << printable(output.name)
              << "': " << type_text(graph, graph[output.id]);
    if (layout.output_axes[i] == StreamLayout::no_axis) std::cout << ", with no time axis\n";
    else
      std::cout << ", time on axis " << layout.output_axes[i] << ", delay " << layout.delays[i]
                << " steps\n";
  }
}

ExitStatus stream_model(const StreamArguments& arguments) {
  StreamOptions options{.block = arguments.block};
  for (const std::string& argument : arguments.axes) options.axes.push_back(parse_axis(argument));
  const Graph given = load_model(arguments.model);
  const Graph graph =
      about(arguments.model.path, [&] { return streaming::stream(given, options); });
  const StreamLayout layout = stream_layout(graph);
  onnx::save(arguments.model.output, graph);
  note_guessed_sizes(given, graph, layout);
  print_report(arguments.model.output, graph, layout);
  return done;
}

} // namespace

void define_stream(const Command& tenon) {
  const Command command = tenon.subcommand(
      "stream", "Makes a model take its signal a block at a time, and saves as ONNX");
  StreamArguments& options = command.runs(stream_model);
  add_options(command, options.model);
  command.add("-o,--output", "OUT.onnx", options.model.output, "Where to save; it may be MODEL")
      .required();
  command.add("--axis", "INPUT:AXIS", options.axes, "An input that is a signal, and its time axis")
      .required();
  command.add("--block", "N", options.block, "How many steps of the first such axis a run takes")
      .between(1, streaming::longest_block)
      .required();
  add_defaults_option(command, options.model);
}

} // namespace tool
