// `tenon inspect`: what a model takes, gives, holds and costs.
#include <algorithm>
#include <iostream>
#include <map>

#include <tenon/exec/session/executable_plan.hpp>
#include <tenon/exec/session/tuning.hpp>
#include <tenon/io/dot.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ops/block_sparse.hpp>
#include <tenon/plan/print_plan.hpp>
#include <tenon/rewrite/bound.hpp>
#include <tenon/rewrite/sparsity/blocks.hpp>
#include <tenon/sparsify/sparsify.hpp>

#include "../format.hpp"
#include "../inputs.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct InspectOptions {
  ModelOptions model;
  bool plan = false;
  bool dot = false;
  bool text = false;
};

void print_section(std::string_view title, const std::vector<Row>& rows,
                   std::string_view alignment) {
  if (rows.empty()) return;
  std::cout << '\n' << title << '\n';
  print_table(rows, alignment);
}

void count_operators(const std::vector<proto::Node>& nodes, std::map<std::string, Index>& counts) {
  for (const proto::Node& node : nodes) {
    ++counts[node.domain.empty() ? node.op_type : join(node.domain, '.', node.op_type)];
    for (const proto::Attribute& attribute : node.attributes)
      for (const proto::Graph& subgraph : attribute.graphs) count_operators(subgraph.nodes, counts);
  }
}

/// What the file says, which can be shown even if the model cannot be imported.
void print_file(const std::string& path) {
  const proto::Model model = proto::read_model(path);
  std::string title = join(path, ": ONNX IR version ", model.ir_version);
  for (const proto::Opset& opset : model.opsets)
    title += join(", ", opset.domain.empty() ? "opset" : opset.domain, ' ', opset.version);
  if (!model.producer_name.empty())
    title += join(", from ", model.producer_name, ' ', model.producer_version);
  std::cout << printable(title) << '\n';

  std::map<std::string, Index> counts;
  count_operators(model.graph.nodes, counts);
  std::vector<Row> rows;
  rows.reserve(counts.size());
  for (const auto& [name, count] : counts) rows.push_back({name, join(count)});
  print_section("Operators", rows, "lr");
}

void print_interface(const Graph& graph) {
  std::vector<Row> inputs;
  for (const NodeId id : graph.inputs())
    inputs.push_back({join(graph[id].name), join(type_text(graph, graph[id]))});
  print_section("Inputs", inputs, "ll");

  std::vector<Row> outputs;
  for (const Graph::Output& output : graph.outputs()) {
    Node declared = graph[output.id];
    if (!output.declared_shape.empty()) declared.shape = output.declared_shape;
    outputs.push_back({join(output.name), join(type_text(graph, declared))});
  }
  print_section("Outputs", outputs, "ll");

  std::vector<Row> classes;
  for (const Graph::Output& output : graph.outputs()) {
    std::string list;
    for (const std::string& label : onnx::class_labels(graph, output.name))
      list += join(list.empty() ? "'" : ", '", label, "'");
    if (!list.empty()) classes.push_back({join(output.name), list});
  }
  print_section("Class labels", classes, "ll");
}

std::string percent(Index part, Index whole) {
  return decimals(100 * static_cast<double>(part) / static_cast<double>(std::max<Index>(whole, 1)),
                  1) +
         '%';
}

void print_sparse_gain(const Graph& graph) {
  SparsityReport report;
  sparsify(graph, {.report = &report});
  if (report.sparse_count() == 0) std::cout << "\nStoring them sparse would not pay.\n";
  else
    std::cout << "\n`tenon sparsify` would pay: with " << report.sparse_count() << " of "
              << report.layers.size() << " layers sparse, they should run "
              << decimals(report.gain, 1) << "x as fast in all.\n";
}

void print_weights(const Graph& graph) {
  Index elements = 0;
  Index bytes = 0;
  Index zeros = 0;
  std::vector<Row> sparse;
  std::vector<Row> blocked;
  Ints stored_sparse;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!node.is(ops::block_sparse) || !graph[node.operands[0]].is_static()) continue;
    const Node& values = graph[node.operands[0]];
    stored_sparse.push_back(node.operands[0]);
    blocked.push_back({join(node.name), describe(node.dtype, node.shape),
                       join(values.shape[0], " blocks of ", values.shape[1], 'x', values.shape[2]),
                       percent(values.size(), node.size()) + " stored"});
  }
  for (const NodeId id : graph.params()) {
    const Array& weight = graph.value_of(graph[id]);
    const Index own_zeros = count_zeros(weight);
    elements += weight.size();
    bytes += weight.bytes();
    zeros += own_zeros;
    if (weight.rank() >= 2 && !stored_sparse.contains(id) && 2 * own_zeros >= weight.size())
      sparse.push_back({join(graph[id].name), describe(weight.dtype(), weight.shape()),
                        percent(own_zeros, weight.size())});
  }
  print_section("Weights",
                {{"parameters", join(elements, " in ", graph.params().size(), " tensors")},
                 {"memory", scaled(static_cast<double>(bytes), "B")},
                 {"sparsity", percent(zeros, elements) + " zeros"}},
                "ll");
  print_section("Sparse weights", blocked, "llrr");
  print_section("Weights that are mostly zero", sparse, "llr");
  if (!sparse.empty()) print_sparse_gain(graph);
}

void print_cost(const Plan& plan) {
  print_section(
      "One run",
      {{"FLOPs", join(plan.flops(), " (", scaled(static_cast<double>(plan.flops()), "FLOP"), ")")},
       {"kernels", join(plan.steps.size())},
       {"arena memory", scaled(static_cast<double>(plan.arena_bytes), "B")},
       {"packed weights", scaled(static_cast<double>(plan.constant_bytes), "B")}},
      "ll");
}

/// Such a model is planned as it runs, so its steps are found by running it.
void print_observed_plan(const Graph& graph) {
  Vec<Array> inputs = Vec<Array>::filled(graph.inputs().size(), {});
  add_random_inputs(graph, inputs);
  Profile profile;
  make_session(graph, {.backend = "kernels"})
      .run(inputs, {.max_loop_iterations = 10'000}, &profile);
  std::vector<Row> rows = {{"kernel", "FLOPs", "bytes", "operator", "node"}};
  for (const ProfileEvent& step : profile)
    rows.push_back({step.kernel, join(step.flops), join(step.bytes), step.op, step.node});
  print_section("Steps of one run on random inputs", rows, "lrrll");
}

void print_plan(const Graph& graph, bool in_full) {
  Graph prepared = following_tuning(simplify_bound(graph, {}), 1);
  if (!has_fixed_sizes(prepared)) {
    std::cout
        << "\nFLOPs and arena memory depend on the inputs; --dim NAME=N fixes a symbolic size.\n";
    if (in_full) print_observed_plan(graph);
    return;
  }
  const Plan plan = plan_at_run_time(prepared, {});
  print_cost(plan);
  if (in_full) std::cout << "\nPlan: " << plan_text(plan).view();
}

ExitStatus inspect_model(const InspectOptions& options) {
  if (options.dot || options.text) {
    const Graph graph = load_model(options.model);
    std::cout << (options.dot ? to_dot(graph) : join(to_text(graph)));
    return done;
  }
  print_file(options.model.path);
  const Graph graph = load_model(options.model);
  print_interface(graph);
  print_weights(graph);
  about(options.model.path, [&] { print_plan(graph, options.plan); });
  return done;
}

} // namespace

void define_inspect(const Command& tenon) {
  const Command command = tenon.subcommand(
      "inspect", "Shows a model's interface, operators, cost and what is unsupported");
  InspectOptions& options = command.runs(inspect_model);
  add_options(command, options.model);
  command.flag("--plan", options.plan, "Also lists the kernels that run it");
  command.flag("--dot", options.dot, "Prints only the graph, for Graphviz");
  command.flag("--text", options.text, "Prints only the graph, one node a line");
}

} // namespace tool
