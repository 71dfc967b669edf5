// ai.onnx.ml: labels, saving, and bad files. tests/cases/classical has the results.

#include <filesystem>

#include <support/arrays.hpp>
#include <support/paths.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/runtime.hpp>

#include "models.hpp"

using namespace models;

namespace {

std::string case_folder(const std::string& name) {
  return support::source_path("tests/cases/classical/") + name;
}

proto::Model case_model(const std::string& name) {
  return proto::read_model(case_folder(name) + "/model.onnx");
}

/// With one item of a list of its first node changed.
proto::Model with_item(const std::string& list, Index position, Index value) {
  proto::Model edited = case_model("every_mode");
  for (proto::Attribute& attribute : edited.graph.nodes[0].attributes)
    if (attribute.name == list) attribute.ints[position] = value;
  return edited;
}

} // namespace

TEST_CASE("a classifier's labels can be read, also once it is optimised and saved") {
  const Graph trees = imported(case_model("forest_of_strings"));
  for (const Graph& each : {trees, imported(detail::export_model(optimize(trees)))}) {
    CHECK(onnx::class_labels(each) == Names{"ash", "birch", "cedar"});
    CHECK(onnx::class_labels(each, "output_probability") == Names{"ash", "birch", "cedar"});
  }
  const Graph numbered = imported(case_model("forest_of_two_classes"));
  CHECK(onnx::class_labels(numbered) == Names{"5", "7"});
  CHECK(onnx::class_labels(numbered, "output_label").empty());
}

TEST_CASE("labels that are used as strings are refused") {
  proto::Model compared = case_model("forest_of_strings");
  compared.graph.nodes.push_back(node("Equal", {"output_label", "output_label"}, {"same"}));
  CHECK_FAILS(imported(compared), "classlabels_strings");
}

TEST_CASE("a saved classical model means the same without Tenon's own listing") {
  for (const auto& folder : std::filesystem::directory_iterator(case_folder(""))) {
    const std::string name = folder.path().filename();
    INFO(name);
    const Graph original = imported(case_model(name));
    proto::Model saved = detail::export_model(original);
    CHECK(detail::restore_saved(saved).has_value());
    saved.metadata.clear();
    const Array x = to_array(proto::read_tensor(case_folder(name) + "/test_data_set_0/input_0.pb"));
    const Vec<Array> expected = evaluate(original, {x});
    const Vec<Array> actual = evaluate(imported(saved), {x});
    for (Index i = 0; i < expected.size(); ++i)
      support::check_close(actual[i].view(), expected[i].view(), 1e-4);
  }
}

TEST_CASE("with one target, only a leaf's first vote counts, as skl2onnx's leaf numbers need") {
  proto::Attribute modes = attribute("nodes_modes", Kind::strings);
  modes.strings = {"LEAF"};
  proto::Attribute thresholds = attribute("nodes_values", Kind::floats);
  thresholds.floats = {0};
  proto::Attribute weights = attribute("target_weights", Kind::floats);
  weights.floats = {7, 7};
  proto::Node leaf = node("TreeEnsembleRegressor", {"x"}, {"y"}, {modes, thresholds, weights});
  leaf.domain = proto::ml_domain;
  for (const std::string list : {"treeids", "nodeids", "featureids", "truenodeids", "falsenodeids"})
    leaf.attributes.push_back(integers("nodes_" + list, {0}));
  for (const std::string list : {"treeids", "nodeids", "ids"})
    leaf.attributes.push_back(integers("target_" + list, {0, 0}));
  proto::Model repeated = model(graph({typed("x", {"1", "1"})}, {leaf}));
  repeated.opsets.push_back({leaf.domain, 1});
  CHECK(evaluate(imported(repeated), {Array(DType::f32, {1, 1})})[0].get<double>(0) == 7);
}

TEST_CASE("malformed trees are refused, with the cause") {
  CHECK_FAILS(imported(with_item("nodes_truenodeids", 3, 0)), "position 3 is its own descendant");
  CHECK_FAILS(imported(with_item("nodes_falsenodeids", 3, 9)), "tree 1 has no node with the id 9");
  CHECK_FAILS(imported(with_item("nodes_nodeids", 2, 1)), "tree 0 has two nodes with the id 1");
  CHECK_FAILS(imported(with_item("nodes_featureids", 0, 1)), "'nodes_featureids' holds 1");
  CHECK_FAILS(imported(with_item("target_ids", 0, -1)), "'target_ids' holds -1");
  CHECK_FAILS(imported(with_item("target_treeids", 0, 99)), "tree 99 has no node");
  proto::Model short_list = case_model("every_mode");
  for (proto::Attribute& attribute : short_list.graph.nodes[0].attributes)
    if (attribute.name == "nodes_values") attribute.floats.pop_back();
  CHECK_FAILS(imported(short_list), "'nodes_values' has 107 items, but needs 108");
}
