// `tenon sparsify`: stores weights sparse where that pays, and says why for each layer.
#include <charconv>
#include <iostream>

#include <tenon/io/onnx/save.hpp>
#include <tenon/sparsify/sparsify.hpp>

#include "../format.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct SparsifyArguments {
  ModelOptions model;
  std::string block;
  std::vector<std::string> keep;
  SparsifyOptions choices;
};

BlockShape parse_block(const std::string& text) {
  BlockShape block{0, 0};
  const char* const end = text.data() + text.size();
  const char* next = std::from_chars(text.data(), end, block.rows).ptr;
  if (next != end && *next == 'x') next = std::from_chars(next + 1, end, block.columns).ptr;
  if (next != end || !is_valid_grid({1, 1}, block))
    throw UsageError(join("--block needs RxC, each from 1 to 4096, such as 4x1; not '", text, "'"));
  return block;
}

void print_report(const SparsityReport& report, bool is_timed) {
  std::vector<Row> rows = {
      {"weight", "shape", "zeros", "format", is_timed ? "timed gain" : "expected gain", ""}};
  for (const SparsityReport::Layer& layer : report.layers) {
    const auto& block = layer.block;
    rows.push_back({layer.weight, describe(layer.shape), decimals(100 * layer.zeros, 1) + '%',
                    block ? join(block->rows, 'x', block->columns) : "dense",
                    block ? decimals(layer.gain, 1) + 'x' : "", layer.reason});
  }
  if (!report.layers.empty()) print_table(rows, "llrlrl");
}

ExitStatus sparsify_model(const SparsifyArguments& options) {
  SparsityReport report;
  SparsifyOptions choices = options.choices;
  choices.keep = options.keep;
  choices.report = &report;
  if (!options.block.empty()) choices.block = parse_block(options.block);
  if (!(choices.prune >= 0 && choices.prune <= 1))
    throw UsageError("--prune needs a fraction from 0 to 1");
  const Graph given = load_to_transform(options.model);
  onnx::save(options.model.output,
             about(options.model.path, [&] { return sparsify(given, choices); }));
  if (!given.overridable.empty())
    std::cerr << "tenon: note: weights that the model lists as inputs stay dense, so that they can "
                 "be overridden; --freeze-defaults makes them ordinary weights\n";
  print_report(report, choices.tune);
  std::cout << options.model.output << ": " << report.sparse_count() << " of "
            << report.layers.size() << " layers are sparse";
  if (report.sparse_count() != 0)
    std::cout << "; together the layers should run " << decimals(report.gain, 1) << "x as fast";
  std::cout << '\n';
  return done;
}

} // namespace

void define_sparsify(const Command& tenon) {
  const Command command =
      tenon.subcommand("sparsify", "Stores weights sparse where that pays, and saves as ONNX");
  SparsifyArguments& options = command.runs(sparsify_model);
  add_options(command, options.model);
  command.add("-o,--output", "OUT.onnx", options.model.output, "Where to save; it may be MODEL")
      .required();
  command.add("--block", "RxC", options.block,
              "Blocks of R output by C input channels, instead of the best for each layer");
  command.add("--prune", "FRACTION", options.choices.prune,
              "First zeroes this share of each weight's blocks, the smallest");
  command.flag("--force", options.choices.force,
               "Stores weights sparse even where it does not pay");
  command.flag("--tune", options.choices.tune, "Decides by timing each layer on this machine");
  add_defaults_option(command, options.model);
  command.add("--keep", "WEIGHT", options.keep, "Neither prunes it nor stores it sparse");
}

} // namespace tool
