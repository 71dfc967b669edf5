// What a model file says beside its computation survives loading, passes and saving.
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>

#include "io/onnx/models.hpp"
#include "io/samples.hpp"

using namespace tenon;
using namespace tenon::detail;

namespace {

template <class Item> const Item& named(const std::vector<Item>& items, const std::string& name) {
  for (const Item& item : items)
    if (item.name == name) return item;
  fail("nothing is named ", name);
}

/// data/make.py documents each thing as "about NAME", and gives it the property "of": NAME.
template <class Message> void check_notes(const Message& notes, const std::string& name) {
  CHECK(notes.doc_string == "about " + name);
  REQUIRE(notes.metadata.size() == 1);
  CHECK(notes.metadata[0].key == "of");
  CHECK(notes.metadata[0].value == name);
}

void check_annotated(const proto::Model& model) {
  const proto::Graph& graph = model.graph;
  CHECK(model.domain == "org.example");
  CHECK(model.model_version == 7);
  CHECK(graph.name == "annotated");
  CHECK(model.doc_string == "about model");
  CHECK(model.metadata.at(0).value == "model");
  check_notes(graph, "graph");
  REQUIRE(graph.inputs.size() == 2);
  check_notes(graph.inputs[0], "gain");
  check_notes(graph.inputs[1], "x");
  CHECK(graph.inputs[1].type.denotation == "TENSOR");
  CHECK(graph.inputs[1].type.shape.value_or(std::vector<proto::Dimension>()).at(0).denotation ==
        "DATA_BATCH");
  check_notes(graph.outputs.at(0), "y");
  check_notes(named(graph.initializers, "w"), "tensor w");
  check_notes(named(graph.value_infos, "w"), "w");
  check_notes(named(graph.nodes, "product"), "product");
  CHECK(named(graph.initializers, "labels").encoded.find("cat") != std::string_view::npos);
}

} // namespace

TEST_CASE("documentation, properties, denotations, labels and defaults survive") {
  const support::ScratchFolder folder;
  const std::string path = folder.path("saved.onnx");
  const Graph optimized = optimize(onnx::load(samples::path("annotated.onnx")));
  onnx::save(path, optimized);
  check_annotated(proto::read_model(path));

  Graph loaded = onnx::load(path);
  CHECK(restore_saved(proto::read_model(path)).has_value());
  onnx::save(folder.path("again.onnx"), loaded);
  CHECK((support::read_file(folder.path("again.onnx")) == support::read_file(path)));

  // y = (x @ [[1], [2]]) * gain, and gain defaults to 1.
  const Array x = Array::of<float>({1, 2}, {3, 4});
  CHECK(evaluate(loaded, {x})[0].get<float>(0) == 11);
  loaded = simplify(loaded);
  loaded.set_weight("gain", Array::of<float>({}, {2}));
  CHECK(evaluate(loaded, {x})[0].get<float>(0) == 22);
}

TEST_CASE("the notes of functions and subgraphs become properties of the graph") {
  const support::ScratchFolder folder;
  Graph graph;
  const Var x = graph.input("x", DType::f32, {});
  const auto adding = [](float amount) {
    return [amount](Span<Var> in) { return Vec<Var>{in[0] + amount}; };
  };
  graph.output("y", if_else(x > 0, {x}, adding(1), adding(-1))[0]);
  proto::Model model = export_model(graph);
  model.metadata.clear();
  for_each_node(model.graph, [](proto::Node& node) {
    if (node.op_type != "If") return;
    node.name = "choice";
    for (proto::Attribute& branch : node.attributes) {
      if (branch.name != "then_branch") continue;
      branch.graphs.at(0).doc_string = "for gains";
      branch.graphs.at(0).outputs.at(0).metadata = {{"unit", "volt"}};
    }
  });
  proto::Function& function = model.functions.emplace_back();
  function.name = "Block";
  function.domain = "org.example";
  function.doc_string = "MIT licence";
  function.metadata = {{"author", "example.org"}};
  write_file(folder.path("noted.onnx"), serialize(model));

  onnx::save(folder.path("saved.onnx"), optimize(onnx::load(folder.path("noted.onnx"))));
  const std::vector<proto::KeyValue> saved =
      proto::read_model(folder.path("saved.onnx")).graph.metadata;
  REQUIRE(saved.size() == 4);
  CHECK(saved[0].key == "then_branch of choice");
  CHECK(saved[0].value == "for gains");
  CHECK(saved[1].key.ends_with("/unit"));
  CHECK(saved[1].value == "volt");
  CHECK(saved[2].key == "function org.example.Block");
  CHECK(saved[2].value == "MIT licence");
  CHECK(saved[3].key == "function org.example.Block/author");

  onnx::save(folder.path("again.onnx"), onnx::load(folder.path("saved.onnx")));
  CHECK(proto::read_model(folder.path("again.onnx")).graph.metadata.size() == 4);
}

TEST_CASE("the notes of what a pass removes become properties of the graph") {
  const support::ScratchFolder folder;
  Graph graph;
  const Var x = graph.input("x", DType::f32, {1, 2});
  const Var w = graph.param("w", Array::of<float>({2, 2}, {1, 2, 3, 4}));
  graph.output("y", matmul(x, w) * 0.5f);
  proto::Model model = export_model(graph);
  model.metadata.clear();
  for (proto::Tensor& tensor : model.graph.initializers) {
    if (tensor.name != "w") continue;
    tensor.doc_string = "CC BY 4.0";
    tensor.metadata = {{"source", "example.org"}};
  }
  proto::Node& unused = model.graph.nodes.emplace_back();
  unused.op_type = "Relu";
  unused.name = "spare";
  unused.inputs = {"x"};
  unused.outputs = {"unread"};
  unused.doc_string = "for tests";
  write_file(folder.path("noted.onnx"), serialize(model));

  const Graph optimized = optimize(onnx::load(folder.path("noted.onnx")));
  onnx::save(folder.path("saved.onnx"), optimized);
  onnx::save(folder.path("again.onnx"), onnx::load(folder.path("saved.onnx")));
  for (const char* name : {"saved.onnx", "again.onnx"}) {
    const std::vector<proto::KeyValue> saved = proto::read_model(folder.path(name)).graph.metadata;
    REQUIRE(saved.size() == 3);
    CHECK(saved[0].key == "weight w");
    CHECK(saved[0].value == "CC BY 4.0");
    CHECK(saved[1].key == "weight w/source");
    CHECK(saved[2].key == "node spare");
    CHECK(saved[2].value == "for tests");
  }
}

TEST_CASE("an initializer of a type that Tenon lacks is refused only if it is read") {
  CHECK(!onnx::load_weights(samples::path("annotated.onnx")).at("labels").has_value());
  proto::Model model = proto::read_model(samples::path("annotated.onnx"));
  model.graph.nodes.back().inputs[0] = "labels";
  CHECK_REFUSED(import_model(model), "element type string (initializer 'labels')");
}

TEST_CASE("up to IR version 3, a weight that is listed as an input is only a weight") {
  proto::Model model = proto::read_model(samples::path("annotated.onnx"));
  model.ir_version = 3;
  const Graph graph = optimize(import_model(model).graph);
  CHECK(export_model(graph).graph.inputs.size() == 1);
}

TEST_CASE("a default that decides sizes can be overridden, and one that decides a rank is fixed") {
  using namespace models;
  proto::Model source =
      model(graph({models::typed("x", {"2"}), models::typed("shape", {"2"}, DType::i64),
                   models::typed("times", {"1"}, DType::i64)},
                  {node("Reshape", {"x", "shape"}, {"row"}), node("Squeeze", {"row"}, {"flat"}),
                   node("Tile", {"flat", "times"}, {"y"})}));
  add_weight(source, "shape", list({1, 2}));
  add_weight(source, "times", list({2}));
  const Graph loaded = imported(source);
  CHECK(loaded.is_overridable("times"));
  CHECK(!loaded.is_overridable("shape"));

  Session session(optimize(loaded));
  CHECK(samples::values_of(session.run({floats({1, 2})})[0]) == std::vector<double>{1, 2, 1, 2});
  session.set_weights({{"times", list({1})}});
  CHECK(samples::values_of(session.run({floats({1, 2})})[0]) == std::vector<double>{1, 2});
}

namespace {

/// y = relu(x @ w * 2), where each value between the nodes has notes and a scale.
proto::Model with_described_values() {
  using namespace models;
  proto::Model source = model(
      graph({models::typed("x", {"n", "2"})},
            {node("MatMul", {"x", "w"}, {"product"}), node("Mul", {"product", "two"}, {"doubled"}),
             node("Relu", {"doubled"}, {"active"}), node("Exp", {"active"}, {"y"})}));
  add_weight(source, "w", Array::of<float>({2, 2}, {1, 2, 3, 4}));
  add_weight(source, "two", Array::of<float>({}, {2}));
  add_weight(source, "scale", Array::of<float>({}, {0.25}));
  for (const std::string name : {"product", "active"}) {
    source.graph.value_infos.push_back({name, {}, "about " + name, {{"of", name}}});
    source.graph.quantization_annotation.push_back({name, {{"SCALE_TENSOR", "scale"}}});
  }
  return source;
}

/// Saves twice, and checks that the first file loses nothing on its way to the second.
std::string saved_bytes(const Graph& graph) {
  std::string bytes = serialize(export_model(graph));
  const proto::Model model = proto::parse_model(bytes);
  CHECK(restore_saved(model).has_value());
  CHECK((serialize(export_model(import_model(model).graph)) == bytes));
  return bytes;
}

} // namespace

TEST_CASE("a value between nodes keeps its name, its notes and its scale while it exists") {
  const Graph loaded = models::imported(with_described_values());
  const std::string plain = saved_bytes(loaded);
  CHECK(proto::parse_model(plain).graph.quantization_annotation.size() == 2);

  // The factor is folded into the weight, so the plain product is no longer computed.
  const std::string optimized = saved_bytes(optimize(loaded));
  const proto::Graph file = proto::parse_model(optimized).graph;
  REQUIRE(file.value_infos.size() == 1);
  check_notes(named(file.value_infos, "active"), "active");
  CHECK(named(file.nodes, "active").op_type == "Relu");
  CHECK(named(file.nodes, "active").outputs[0] == "active");
  REQUIRE(file.quantization_annotation.size() == 1);
  CHECK(file.quantization_annotation[0].tensor_name == "active");
  CHECK(to_array(named(file.initializers, "scale")).get<float>(0) == 0.25);
}

TEST_CASE("training_info is kept while all that it names is unchanged") {
  using namespace models;
  proto::Model source = with_described_values();
  add_weight(source, "rate", Array::of<float>({}, {0.5}));
  proto::TrainingInfo& training = source.training_info.emplace_back();
  training.algorithm =
      graph({},
            {node("ReduceMean", {"active"}, {"mean"}), node("Mul", {"mean", "rate"}, {"step"}),
             node("Sub", {"w", "step"}, {"next"})},
            {"next"});
  training.update_binding = {{"w", "next"}};

  const std::string tidied = saved_bytes(run_passes(imported(source), {"algebra"}));
  const proto::Model kept = proto::parse_model(tidied);
  REQUIRE(kept.training_info.size() == 1);
  CHECK(kept.training_info[0].algorithm.nodes.size() == 3);
  CHECK(kept.training_info[0].update_binding.at(0).key == "w");
  CHECK(to_array(named(kept.graph.initializers, "rate")).get<float>(0) == 0.5);

  // The trained weight is folded; and before opset 18, the reduction had another form.
  CHECK(export_model(optimize(imported(source))).training_info.empty());
  source.opsets[0].version = 17;
  CHECK(export_model(imported(source)).training_info.empty());
}

TEST_CASE("nodes in subgraphs keep their notes") {
  using namespace models;
  proto::Node inner = node("Neg", {"x"}, {"negated"});
  inner.doc_string = "about negated";
  const proto::Model source =
      model(graph({models::typed("c", {}, DType::boolean), models::typed("x", {"2"})},
                  {node("If", {"c"}, {"y"},
                        {subgraph("then_branch", graph({}, {inner}, {"negated"})),
                         subgraph("else_branch", graph({}, {}, {"x"}))})}));
  CHECK(saved_bytes(optimize(imported(source))).find("about negated") != std::string::npos);
}
