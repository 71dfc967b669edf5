#include <random>
#include <set>

#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/export/table.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/onnx.hpp>
#include <tenon/ops/couple_pairs.hpp>
#include <tenon/rewrite/weights_as_inputs.hpp>
#include <tenon/runtime.hpp>

#include "io/samples.hpp"
#include "support/arrays.hpp"
#include "support/random_graph.hpp"

using namespace tenon;
using namespace tenon::detail;

namespace {

Array seeded(DType dtype, IntSpan shape, unsigned seed) {
  std::minstd_rand random(seed + 1);
  const Array array(dtype, shape);
  for (Index i = 0; i < array.size(); ++i) {
    const auto number = static_cast<int>(random() % 12) - 6;
    if (dtype == DType::boolean) array.set(i, number < 0);
    else if (is_floating(dtype)) array.set(i, (number + 0.5) / 4);
    else array.set(i, number == 0 ? 7 : number);
  }
  return array;
}

/// Symbolic sizes are 2.
Vec<Array> inputs_for(const Graph& graph) {
  Vec<Array> inputs;
  for (const NodeId id : graph.inputs()) {
    Ints shape = graph[id].shape;
    for (Index& extent : shape) extent = is_symbolic(extent) ? 2 : extent;
    inputs.push_back(seeded(graph[id].dtype, shape, static_cast<unsigned>(id)));
  }
  return inputs;
}

void check_same_results(const Graph& graph, const Graph& other) {
  const Vec<Array> expected = evaluate(graph, inputs_for(graph));
  const Vec<Array> actual = evaluate(other, inputs_for(graph));
  REQUIRE(actual.size() == expected.size());
  for (Index i = 0; i < expected.size(); ++i) {
    INFO("output ", join(graph.outputs()[i].name), " of ", samples::type_of(expected[i]));
    REQUIRE(samples::type_of(actual[i]) == samples::type_of(expected[i]));
    const double tolerance = !is_floating(expected[i].dtype())   ? 0
                             : size_of(expected[i].dtype()) == 2 ? 0.05
                                                                 : 1e-5;
    Index wrong = 0;
    for (Index at = 0; at < expected[i].size(); ++at) {
      const auto a = actual[i].get<double>(at);
      const auto e = expected[i].get<double>(at);
      const bool is_same = a == e || (std::isnan(a) && std::isnan(e));
      wrong += is_same || std::abs(a - e) <= tolerance * (1 + std::abs(e)) ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

void check_reloads(const Graph& graph) {
  const std::string bytes = serialize(export_model(graph));
  const Graph loaded = import_model(proto::parse_model(bytes)).graph;
  CHECK(to_text(loaded).view() == to_text(graph).view());
  CHECK(serialize(export_model(loaded)) == bytes);
}

/// Loading gives the graph back, and the standard nodes alone compute the same.
void check_round_trip(const Graph& graph) {
  check_reloads(graph);
  proto::Model model = export_model(graph);
  model.metadata.clear();
  check_same_results(graph, import_model(model).graph);
}

void add_outputs(Graph& graph, Span<Var> values) {
  for (const Var value : values) graph.output(Text(value->op->name, graph.outputs().size()), value);
}

bool accepts(const Op& op, Span<Var> operands) {
  Graph trial = operands[0].graph();
  detail::internals(trial).record_faults();
  Vec<Var> copies;
  for (const Var operand : operands) copies.push_back({trial, operand.id()});
  trial.add(op, copies);
  return detail::fault_of(trial).empty();
}

Graph elementwise_operators(DType dtype) {
  Graph graph;
  const Ints shape{graph.symbol("n"), 9};
  const Vec<Var> operands = {graph.input("a", dtype, shape), graph.input("b", dtype, shape),
                             graph.input("c", dtype, {9})};
  for (const exporting::Export& entry : exporting::elementwise_exports) {
    Vec<Var> taken = operands.span().first(entry.op->min_operands);
    // Powers that overflow differ between integer widths.
    if (*entry.op == ops::pow && is_integer(dtype)) taken = {taken[0] & 3, graph.scalar(dtype, 3)};
    if (accepts(*entry.op, taken)) add_outputs(graph, {graph.add(*entry.op, taken)});
  }
  add_outputs(graph, {where(operands[0] < operands[1], operands[1], operands[2]),
                      cast(operands[0], DType::f64)});
  return graph;
}

void add_movements(Graph& graph, Var x) {
  const Var positions = argmax(x, 3, Reduced::keep);
  const Var rows = detail::internals(graph).literal_from_words(DType::i32, {1, 1}, {-1});
  add_outputs(graph,
              {shape_of(x), reshape(x, {-1, 5}), expand(x, {3, 1, 1, 1, 1}), transpose(x),
               slice(x, 2, 3, 0, -2), concat({x, x}, 1), gather(x, rows, 2),
               pad(x, {0, 0, 1, -1, 0, 0, 2, 0}, PadMode::constant, 3),
               pad(x, {0, 0, 1, 1, 0, 0, 2, 0}, PadMode::reflect),
               graph.add(ops::gather_elements, {x, positions}, {3}),
               graph.add(ops::scatter_elements, {x, positions, sum(x, {3}, Reduced::keep)},
                         {3, Combine::add}),
               graph.add(ops::scatter_nd, {x, rows, graph.add(ops::gather_nd, {x, rows}, {0})},
                         {Combine::mul}),
               graph.add(ops::top_k, {x, graph.integers({2})}, {false}),
               graph.add(ops::non_zero, {x})});
  add_outputs(graph, results_of(graph.add(ops::unique, {reshape(x, {-1})}, {false})));
}

Graph tensor_operators(DType dtype) {
  Graph graph;
  const Var x = graph.input("x", dtype, {graph.symbol("n"), 4, 5, 5});
  const Var filters = graph.param("filters", seeded(dtype, {4, 2, 2, 3}, 1));
  add_movements(graph, x);
  add_outputs(
      graph,
      {prod(slice(x, 1, 2), {1}), amin(x), amax(x, {0, 2}), argmin(x, 1), matmul(x, x),
       graph.add(ops::cumsum, {x}, {2}), max_pool(x, {.window = 2, .rounds_up = true}),
       conv(x, filters, {.stride = {2, 1}, .pad = {1, 0, 0, 2}, .dilation = {1, 2}, .groups = 2})});
  add_outputs(graph, {graph.add(ops::cumprod, {x}, {2})});
  if (!is_floating(dtype)) return graph;
  add_outputs(graph, {graph.add(ops::log_cumsum_exp, {x}, {1})});
  const Var bits = detail::bit_cast(x, size_of(dtype) == 2   ? DType::u16
                                       : size_of(dtype) == 4 ? DType::i32
                                                             : DType::i64);
  add_outputs(graph, {bits, detail::bit_cast(bits, dtype)});
  const Var channels = graph.param("channels", seeded(dtype, {4}, 2));
  const SparseArray blocks = SparseArray::from_dense(seeded(dtype, {5, 3}, 3), {2, 2});
  add_outputs(graph, {sparse_param(graph, "blocks", blocks)});
  const Var columns = graph.param("columns", seeded(dtype, {5}, 3));
  add_outputs(
      graph,
      {mean(x, {1}), average_pool(x, {.window = 3, .pad = 1, .counts_padding = true}),
       conv_transpose(x, filters, {.stride = 2, .pad = 1}),
       conv_transpose(x, filters, {.stride = 2, .pad = {1, -2, -1, 0}, .groups = 2}), softmax(x, 1),
       log_softmax(x), batch_norm(x, channels, channels, channels, tenon::abs(channels)),
       layer_norm(x, columns, columns), rms_norm(x, columns), attention(x, x, x, columns, 0.25),
       x.graph().add(ops::safe_attention, {x, x, x, columns, columns < 0}, {0.25})});
  add_outputs(graph,
              results_of(graph.add(ops::batch_norm_training,
                                   {x, channels, channels, channels, channels}, {0.125, 0.75})));
  const Var pooled = max_pool(x, {.window = 3, .stride = 2, .pad = 1});
  add_outputs(graph, {detail::internals(graph).add_encoded(ops::max_pool_gradient, {x, pooled},
                                                           pooled->attributes),
                      detail::internals(graph).add_encoded(ops::max_pool_select, {x, -x},
                                                           pooled->attributes),
                      graph.add(ops::conv_weight_gradient, {x, pooled},
                                {Ints{2, 2}, Ints{1, 1, 1, 1}, Ints{1, 1}, 2, Ints{3, 3}})});
  return graph;
}

Graph control_flow() {
  Graph graph;
  const Var x = graph.input("x", DType::f32, {graph.symbol("steps"), 3, 2});
  const Var state = graph.input("state", DType::f32, {3, 2});
  const auto weight = [&](Index gates) {
    return graph.param(Text("w", gates), seeded(DType::f32, {2 * gates, 2}, 1));
  };
  const auto bias = [&](Index gates) {
    return graph.param(Text("b", gates), seeded(DType::f32, {4 * gates}, 2));
  };
  add_outputs(graph, results_of(rnn(x, weight(1), weight(1), bias(1), state)));
  add_outputs(graph,
              results_of(graph.add(ops::gru, {x, weight(3), weight(3), bias(3), state}, {true})));
  add_outputs(graph,
              results_of(graph.add(ops::lstm, {x, weight(4), weight(4), bias(4), state, -state})));

  const auto kept = [](Span<Var> given) { return Vec<Var>{given[0]}; };
  const auto scaled = [](Span<Var> given) {
    return Vec<Var>{given[0] * given[0].graph().param("w1", seeded(DType::f32, {2}, 3))};
  };
  add_outputs(graph,
              loop(graph.integers({5}), {state}, {x}, [&](Var i, Span<Var> now, Span<Var> given) {
                const Var next = if_else(i == 1, now, kept, scaled)[0] + sum(given[0], {0});
                return Vec<Var>{i < 3, next, i};
              }));

  const Var one = graph.scalar(DType::f32, 1);
  add_outputs(graph, {graph.add(ops::reshape_to_any_rank, {x, shape_of(x)}, {x.rank()})});
  const Var boxes = reshape(x, {1, -1, 4});
  add_outputs(graph, {graph.add(ops::range, {-amax(state), amax(x) + 3, one}),
                      non_max_suppression(boxes, transpose(boxes), graph.scalar(DType::i64, 2),
                                          one / 2, -one)});
  return graph;
}

/// With the zero points that ONNX Runtime's own operators do not take, too.
Graph quantized_operators() {
  Graph graph;
  const auto weight = [&](DType dtype, IntSpan shape) {
    const Index number = graph.params().size();
    return graph.param(Text("w", number), seeded(dtype, shape, static_cast<unsigned>(number)));
  };
  const Var x = graph.input("x", DType::f32, {2, 3, 4});
  const auto [q, scale, zero] = dynamic_quantize(x);
  const Var none = graph.scalar(DType::i8, 0);
  const Var filters = weight(DType::i8, {2, 3, 2});
  const Var pair = weight(DType::f32, {2});
  const Var bias = weight(DType::i32, {2});
  add_outputs(graph, {requantize(integer_conv(q, filters, zero, none), bias, pair, zero, 1),
                      requantize(integer_conv(q, filters, zero, weight(DType::i8, {2})), pair,
                                 scale, none, 1)});
  const Var matrix = weight(DType::i8, {4, 2});
  add_outputs(graph, {integer_matmul(q, matrix, weight(DType::u8, {3, 1}), none),
                      quantized_add(q, scale, zero, q, scale + 1, zero, scale, none),
                      quantize(x, pair, none, {.axis = 0})});
  const Var blocks = weight(DType::f32, {2, 2});
  const Var packed = weight(DType::u8, {4, 1});
  add_outputs(graph,
              {dequantize_matmul(x, packed, blocks, zero, {.block = 2, .bits = 4}),
               dequantize(unpack_int4(weight(DType::u8, {2, 2})), blocks, none, {.block = 2})});
  return graph;
}

Graph linear_algebra() {
  Graph graph;
  const Var x = graph.input("x", DType::f32, {graph.symbol("n"), 3, 3});
  const Var a = matmul(x, transpose(x)) + eye(graph, DType::f32, 3, 3);
  add_outputs(graph, {solve(a, x), solve_triangular(a, x, Triangle::lower), inverse(a), det(a),
                      cofactors(a), cholesky(a), qr(a).r, eigh(a).vectors});
  return graph;
}

Graph signal_operators(DType dtype) {
  Graph graph;
  const Var x = graph.input("x", dtype, {graph.symbol("n"), 3, 2});
  const Var taps = reshape(graph.integers({0, 2, 1, 1}), {2, 2});
  const Var weights = graph.param("weights", seeded(dtype, {2, 2}, 1));
  add_outputs(graph, {fft(x), ifft(x), rfft(x), irfft(x, 4), irfft(x, 5),
                      weighted_gather(x, taps, weights, 1)});
  return graph;
}

Graph imported_operators() {
  using namespace importer;
  Graph graph;
  const auto weight = [&](IntSpan shape) {
    return graph.param(join('w', graph.size()), seeded(DType::f32, shape, 1));
  };
  const Var x = graph.input("x", DType::f32, {1, 2, 3, 4});
  const Var rows = squeeze(x, {0});
  const Var picks = graph.integers({2, 0});
  const Ints tanh_cell{static_cast<Index>(ops::CellFunction::tanh), 0, 0};
  add_outputs(
      graph,
      {graph.add(roi_align_op, {x, weight({1, 4}) * 2, graph.integers({0})},
                 ops::RoiAlign{.width = 2, .points = 2, .is_centred = false}),
       graph.add(grid_sample_op, {x, weight({1, 2, 2, 2})}, ops::GridSample{true, true}),
       graph.add(col2im_op, {rows, graph.integers({6})}, ops::Col2Im{{{1}, {0, 0}, {1}}, {3}}),
       graph.add(resize_op, {x, picks, picks}, ResizedAxes{{2, 3}}),
       graph.add(recurrent_variant_op,
                 {rows, weight({2, 4}), weight({2, 2}), weight({4}), weight({3, 2})},
                 ops::RecurrentVariant{.clip = 0.5, .activations = tanh_cell})});
  return graph;
}

void collect_operators(const Graph& graph, std::set<std::string_view>& names) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    names.insert(graph[id].op->name);
    for (const Graph& subgraph : graph.subgraphs(graph[id])) collect_operators(subgraph, names);
  }
}

/// The graph in data/format_version_1.onnx.
Graph classical_operators() {
  Graph graph;
  const Var x = graph.input("x", DType::f32, {4, 3});
  const Var trees = graph.param("trees", Array::of<int>({1, 2}, {0, 0}));
  const Var splits = graph.param("splits", Array::of<int>({1, 4}, {1, ~0, ~1, 0}));
  const Var thresholds = graph.param("thresholds", Array::of<float>({1}, {0.25}));
  const Var leaves = graph.param("leaves", Array::of<float>({2, 1}, {10, 20}));
  add_outputs(graph, {tree_ensemble(x, trees, splits, thresholds, leaves),
                      graph.add(ops::couple_pairs, {sigmoid(x)}, ops::CouplePairs{3})});
  return graph;
}

Graph small_graph() {
  Graph graph;
  graph.metadata.push_back({"author", "a \"quoted\" name"});
  const Var x = graph.input("x", DType::f32, {graph.symbol("batch"), 2});
  const Var w = graph.param("w", Array::of<float>({2, 2}, {1, 2, 3, 4}));
  graph.set_origin("layer");
  graph.output("y", silu(matmul(x, w)) * 0.1F);
  return graph;
}

} // namespace

TEST_CASE("every operator is saved in every element type") {
  std::set<std::string_view> seen;
  const auto check = [&](const Graph& graph) {
    check_round_trip(graph);
    collect_operators(graph, seen);
  };
  for (int i = 0; i < dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    check(elementwise_operators(dtype));
    if (dtype != DType::boolean) check(tensor_operators(dtype));
    if (is_floating(dtype)) check(signal_operators(dtype));
  }
  check(imported_operators());
  check(control_flow());
  check(quantized_operators());
  check(linear_algebra());
  check(classical_operators());
  Graph noise;
  const Var state = noise.param(detail::random_state_name, Array(DType::i64, {1}));
  add_outputs(noise, {noise.add(ops::random, {noise.input("like", DType::f32, {3}), state},
                                ops::Random{.is_normal = true, .is_seeded = true})});
  check(noise);
  for (const Span<exporting::Export> table : exporting::export_tables)
    for (const exporting::Export& entry : table)
      CHECK_MESSAGE(seen.contains(entry.op->name), join(entry.op->name));
}

TEST_CASE("names, symbols, metadata and unused weights survive") {
  Graph graph = small_graph();
  graph.param("t1", Array::of<int>({}, {7}));
  const Var y(graph, graph.outputs()[0].id);
  graph.output("again", y);
  graph.output("x", {graph, graph.find("x")});
  graph.output("t2", {graph, graph.find("w")});
  graph.output("constant", graph.integers({3}));
  check_round_trip(graph);

  proto::Model model = export_model(graph);
  for (const bool has_listing : {true, false}) {
    if (!has_listing) model.metadata.pop_back();
    const Graph loaded = import_model(model).graph;
    CHECK(type_text(loaded, loaded[loaded.find("x")]).view() == "float32[batch,2]");
    CHECK(loaded.outputs()[1].name.view() == "again");
    // Without the listing, t1 is a literal, and the notes on weights say so.
    REQUIRE(loaded.metadata.size() == (has_listing ? 1 : 2));
    CHECK(loaded.metadata[0].value.view() == "a \"quoted\" name");
  }
}

TEST_CASE("a product and its bias are saved as one node") {
  Graph graph;
  const Var x = graph.input("x", DType::f32, {graph.symbol("n"), 2, 3});
  const Var bias = graph.param("bias", seeded(DType::f32, {4}, 1));
  const Var features =
      reshape(conv(x, graph.param("filters", seeded(DType::f32, {4, 2, 3}, 2)), bias), {-1, 4});
  graph.output("y", linear(features, graph.param("weight", seeded(DType::f32, {4, 4}, 3)), bias));
  check_round_trip(graph);

  proto::Model model = export_model(graph);
  std::string operators;
  for (const proto::Node& node : model.graph.nodes) operators += node.op_type + ' ';
  CHECK(operators == "Conv Reshape Gemm ");

  proto::Tensor& shape = model.graph.initializers.back();
  shape = proto::to_tensor(shape.name, Array::of<Index>({2}, {5, 4}));
  const Graph edited = import_model(model).graph;
  CHECK(edited[edited.outputs()[0].id].shape[0] == 5);
}

TEST_CASE("random graphs come back as they were saved") {
  for (unsigned seed = 0; seed < 50; ++seed) {
    INFO("seed ", seed);
    check_reloads(support::random_graph(seed).graph);
  }
}

TEST_CASE("a saved model that another tool has edited is loaded as edited") {
  const Array x = Array::of<float>({1, 2}, {100, 0});
  proto::Model model = export_model(small_graph());
  model.graph.initializers[0] = proto::to_tensor("w", Array::of<float>({2, 2}, {5, 0, 0, 0}));
  CHECK(evaluate(import_model(model).graph, {x})[0].get<float>(0) == 50);
  model.graph.nodes.back().op_type = "Add";
  CHECK(evaluate(import_model(model).graph, {x})[0].get<float>(0) == 500.1F);
}

TEST_CASE("a loaded graph's weights can be edited, replaced and removed") {
  Graph graph = onnx::load(samples::path("format_version_1.onnx"));
  const Array x = Array::of<float>({1, 2}, {100, 0});
  const auto saved_result = [](const Graph& saved, Span<Array> inputs) {
    const std::string bytes = serialize(export_model(saved));
    return evaluate(import_model(proto::parse_model(bytes)).graph, inputs)[0].get<float>(0);
  };
  graph.weight("w").set(0, 5.F);
  CHECK(saved_result(graph, {x}) == 50);
  const Array other = Array::of<float>({2, 2}, {7, 0, 0, 0});
  const Graph without = weights_as_inputs(graph, {"w"});
  CHECK(export_model(without).graph.initializers.empty());
  CHECK(saved_result(without, {x, other}) == 70);
  graph.set_weight("w", other);
  CHECK(saved_result(graph, {x}) == 70);
}

TEST_CASE("a damaged listing never changes what a model computes") {
  const Graph graph = small_graph();
  proto::Model model = export_model(graph);
  for (char& letter : model.metadata.back().value) {
    const char original = std::exchange(letter, '1');
    check_same_results(graph, import_model(model).graph);
    letter = original;
  }
}

TEST_CASE("a file of format version 1 loads, and a newer one is refused") {
  const std::string path = samples::path("format_version_1.onnx");
  CHECK(to_text(onnx::load(path)).view() == to_text(small_graph()).view());

  proto::Model model = proto::read_model(path);
  model.metadata[1].value = "2";
  CHECK_REFUSED(import_model(model), "a newer Tenon, in format version 2");
}

TEST_CASE("the gradient of a sparse convolution in format version 1 loads whole") {
  // Of a pooled 1x1 convolution of stride 2, whose weights are 2, 5 and -3 at [0,1], [2,3] and
  // [3,2].
  const Graph graph = onnx::load(samples::path("format_version_1_sparse_gradient.onnx"));
  CHECK(to_text(graph).view().find("float32[4,4,1,1] sparse 2x2") != std::string_view::npos);
  const Array x = Array::of<float>({1, 4, 1, 3}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  const Vec<Array> results = Session(graph).run({x});
  support::check_close(results[0].view(), Array::of<float>({1, 4, 1, 1}, {10, 0, 55, -18}).view());
  support::check_close(results[2].view(),
                       Array::of<float>({2, 2, 2}, {2, 5, 0, 3, 8, 11, 6, 9}).view());
}

TEST_CASE("a graph that cannot be saved leaves the old file") {
  const support::ScratchFolder folder;
  const std::string path = folder.write("model.onnx", "old");
  Graph unbound = small_graph();
  unbound.param("absent", DType::f32, {1});
  CHECK_REFUSED(onnx::save(path, unbound), "'absent'");

  Graph clashing = small_graph();
  clashing.output("x", {clashing, clashing.outputs()[0].id});
  CHECK_REFUSED(onnx::save(path, clashing), "the output 'x' shares its name");
  CHECK(support::read_file(path) == "old");
}
