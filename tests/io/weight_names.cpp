// A weight's name means the values that its file gave it, whatever is done to the graph.
#include <tenon/grad.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/runtime.hpp>

#include "io/onnx/models.hpp"
#include "train/exported.hpp"

using namespace models;

namespace {

Array output_of(const Graph& graph) { return Session(graph).run({exported::input()})[0]; }

void check_names_keep_values(const Graph& before, const Graph& after) {
  for (const NodeId id : after.params())
    if (before.find(after[id].name) != detail::no_node)
      support::check_close(after.value_of(after[id]).view(), before.weight(after[id].name).view(),
                           0);
}

} // namespace

TEST_CASE("an imported model takes a retrained state_dict or ONNX file") {
  for (const Weights& retrained :
       {exported::state("retrained"), onnx::load_weights(exported::path("retrained.onnx"))}) {
    Graph graph = onnx::load(exported::path("policy.onnx"));
    exported::check_output(output_of(graph), "policy");
    graph.set_weights(retrained);
    exported::check_output(output_of(graph), "retrained");
  }
}

TEST_CASE("a weight that the exporter stored twice changes in both places or in neither") {
  Graph graph = onnx::load(exported::path("tied.onnx"));
  graph.set_weights(exported::state("tied"));
  exported::check_output(output_of(graph), "tied");
  CHECK_FAILS(graph.set_weights({{"scale", floats({1, 2, 3})}}), "cannot be replaced");
}

TEST_CASE("an optimised model takes the file that it came from, and refuses another") {
  const support::ScratchFolder folder;
  const Graph original = onnx::load(exported::path("retrained.onnx"));
  onnx::save(folder.path("optimized.onnx"), optimize(original));
  Graph graph = onnx::load(folder.path("optimized.onnx"));
  check_names_keep_values(original, graph);
  graph.set_weights(exported::state("retrained"));
  graph.set_weights(onnx::load_weights(exported::path("retrained.onnx")));
  graph.set_weights(onnx::load_weights(folder.path("optimized.onnx")));
  CHECK_FAILS(graph.set_weights(exported::state("policy_after_four_steps")),
              "'spread' (float32[1]) differs from the value that was built into the model");
  exported::check_output(output_of(graph), "retrained");

  graph.set_weight("fc.weight.folded", Array(DType::f32, {4, 3}));
  CHECK_FAILS(graph.set_weights(exported::state("retrained")), "has changed since it was folded");
}

TEST_CASE("a weight that was folded at only some of its uses cannot be replaced") {
  Graph g;
  const Var x = g.input("x", DType::f32, {2});
  const Var w = g.param("w", floats({1, 2}));
  g.output("y", x * w + exp(w));
  Graph optimized = optimize(g);
  CHECK_FAILS(optimized.set_weight("w", floats({3, 4})), "cannot be replaced");
  optimized.set_weights({{"w", floats({1, 2})}, {"w.folded", floats({0, 0})}});
  CHECK(run(optimized, {floats({5, 5})}) == std::vector<double>{5, 10});
}

TEST_CASE("pruning renames a weight") {
  const Graph original = onnx::load(exported::path("policy.onnx"));
  Graph pruned = sparsify(original, {.block = BlockShape{1, 1}, .prune = 0.5});
  check_names_keep_values(original, pruned);
  CHECK_FAILS(pruned.set_weights({{"fc.weight", original.weight("fc.weight")}}), "'fc.weight'");
}

TEST_CASE("what a model does not use is refused, but for what belongs in a file") {
  Graph g;
  g.output("y", g.input("x", DType::f32, {1}) * g.param("w", floats({1})));
  g.param("spare", floats({0}));
  Graph derivative = grad(g, {"x"});

  const Array two = floats({2});
  Weights file{{"w", two},
               {"tied", two},
               {"spare", floats({7})},
               {"bn.num_batches_tracked", list({3})},
               {"optimizer.steps", list({3})},
               {"optimizer.learning_rate", floats({1})},
               {"optimizer.velocity.w", floats({1})},
               {"random_state", list({3})},
               {"of_another_type", Array()}};
  CHECK_FAILS(derivative.set_weights(file), "'tied' (float32[1]) was given, but");
  CHECK(derivative.weight("w").get<float>(0) == 1);
  derivative.set_weights(detail::with_ties_listed(file));
  CHECK(derivative.weight("w").get<float>(0) == 2);
  CHECK_FAILS(g.set_weights({{"optimizer.fc.weight", two}}), "has no such weight");
  CHECK_FAILS(g.set_weights({{"w", Array()}}), "in a type that Tenon lacks");

  for (int layer = 0; layer < 30; ++layer) file[detail::join("layer", layer)] = floats({0});
  for (const char* listed : {"'layer0'", "'layer9'"}) CHECK_FAILS(g.set_weights(file), listed);
  g.set_weights(weights_for(g, file));
  CHECK(g.weight("spare").get<float>(0) == 7);
}

TEST_CASE("an initializer that became a literal is checked") {
  proto::Model source = model(graph({typed("x", {"2"})}, {node("Gather", {"x", "order"}, {"y"})}));
  add_weight(source, "order", list({1, 0}));
  Graph loaded = imported(source);
  loaded.set_weights({{"order", list({1, 0})}});
  CHECK_FAILS(loaded.set_weights({{"order", list({0, 1})}}), "'order' (int64[2]) differs");

  loaded.metadata[0].value = "5:fixed99:order";
  CHECK_FAILS(loaded.set_weights({}), "'tenon.weights' is damaged");
}

TEST_CASE("entries that the exporter may have folded are not to be left out") {
  Graph g;
  g.output("y", g.param("onnx::MatMul_9", floats({1})));
  CHECK_FAILS(g.set_weights({{"fc.weight", floats({2})}}), "do_constant_folding=False");
  CHECK_FAILS(g.set_weights({{"onnx::MatMul_9", floats({2})}, {"spare", floats({2})}}),
              "weights_for");
}

TEST_CASE("a retrained file's Constant nodes replace the model's, or are refused") {
  const support::ScratchFolder folder;
  const auto shifting = [&](Index size, float shift) {
    proto::Attribute value = attribute("value", Kind::t);
    value.tensors.push_back(proto::to_tensor("", Array(DType::f32, {size})));
    value.tensors[0].elements.set(0, shift);
    const proto::Model source =
        model(graph({typed("x", {"1"})},
                    {node("Constant", {}, {"mean"}, {value}), node("Sub", {"x", "mean"}, {"y"})}));
    return folder.write("model.onnx", serialize(source));
  };
  Graph small = onnx::load(shifting(3, 1));
  small.set_weights(onnx::load_weights(shifting(3, 1)));
  CHECK_FAILS(small.set_weights(onnx::load_weights(shifting(3, 2))),
              "load or emit the model again");
  Graph large = onnx::load(shifting(100, 1));
  large.set_weights(onnx::load_weights(shifting(100, 2)));
  CHECK(run(large, {floats({5})})[0] == 3);

  // They are no surplus to a model that lacks them, also after a change of format.
  save_weights(folder.path("converted"), onnx::load_weights(shifting(100, 2)));
  WeightsMetadata metadata;
  Graph other;
  other.output("y", other.param("w", floats({1})));
  other.set_weights(load_weights(folder.path("converted"), &metadata));
  CHECK(metadata.empty());
}

TEST_CASE("a Constant's number counts in whichever attribute holds it") {
  const support::ScratchFolder folder;
  const auto scaling = [&](float scale) {
    proto::Attribute value = attribute("value_float", Kind::f);
    value.f = scale;
    const proto::Model source =
        model(graph({typed("x", {"1"})},
                    {node("Constant", {}, {"gain"}, {value}), node("Mul", {"x", "gain"}, {"y"})}));
    return folder.write("model.onnx", serialize(source));
  };
  Graph halving = onnx::load(scaling(0.5f));
  CHECK_FAILS(halving.set_weights(onnx::load_weights(scaling(2))), "load or emit the model again");
}

TEST_CASE("so do whole numbers and a branch's initializers, unless they only give a shape") {
  const support::ScratchFolder folder;
  const auto file = [&](const Ints& order, Index batch, float gain) {
    proto::Graph branch = graph({}, {node("Mul", {"row", "gain"}, {"scaled"})}, {"scaled"});
    branch.initializers.push_back(proto::to_tensor("gain", floats({gain})));
    const proto::Model source =
        model(graph({typed("x", {detail::join(batch), "2"}), typed("yes", {}, DType::boolean)},
                    {node("Constant", {}, {"order"}, {integers("value_ints", order)}),
                     node("Constant", {}, {"length"}, {integers("value_ints", {2 * batch})}),
                     node("Gather", {"x", "order"}, {"sorted"}, {integer("axis", 1)}),
                     node("Reshape", {"sorted", "length"}, {"row"}),
                     node("If", {"yes"}, {"y"},
                          {subgraph("then_branch", branch), subgraph("else_branch", branch)})}));
    return folder.write("model.onnx", serialize(source));
  };
  Graph loaded = onnx::load(file({0, 1}, 1, 2));
  loaded.set_weights(onnx::load_weights(file({0, 1}, 5, 2)));
  CHECK_FAILS(loaded.set_weights(onnx::load_weights(file({1, 0}, 1, 2))), "emit the model again");
  CHECK_FAILS(loaded.set_weights(onnx::load_weights(file({0, 1}, 1, 3))), "emit the model again");
}

TEST_CASE("the sizes of a Resize decide its values, so they count") {
  const support::ScratchFolder folder;
  const auto resizing = [&](Index size) {
    const proto::Model source = model(graph(
        {typed("x", {"2"})}, {node("Constant", {}, {"sizes"}, {integers("value_ints", {size})}),
                              node("Resize", {"x", "", "", "sizes"}, {"y"})}));
    return folder.write("model.onnx", serialize(source));
  };
  Graph loaded = onnx::load(resizing(4));
  loaded.set_weights(onnx::load_weights(resizing(4)));
  CHECK_FAILS(loaded.set_weights(onnx::load_weights(resizing(6))), "emit the model again");
}
