// Training what PyTorch exported. The expected weights are its own, after the same steps.
#include <algorithm>

#include <tenon/onnx.hpp>
#include <tenon/rewrite/passes.hpp>
#include <tenon/train.hpp>

#include "exported.hpp"
#include "onnx/models.hpp"

using namespace tenon;
using Names = std::vector<std::string>;

namespace {

Graph squared(const Graph& model) {
  return with_loss(model, [](Var y) { return mean(y * y); });
}

Trainer after_four_steps(const Graph& model, const Weights& start = {},
                         const TrainOptions& options = {}) {
  Trainer trainer(squared(model), start, Sgd{.learning_rate = 0.1}, options);
  while (trainer.steps() < 4) trainer.step({exported::input()});
  return trainer;
}

Names sorted(Names names) {
  std::ranges::sort(names);
  return names;
}

Graph saved_and_loaded(const Graph& graph) {
  const support::ScratchFolder folder;
  onnx::save(folder.path("model.onnx"), graph);
  return onnx::load(folder.path("model.onnx"));
}

void check_weights(const Graph& actual, const Graph& expected) {
  for (const NodeId id : expected.params()) {
    CAPTURE(expected[id].name);
    support::check_close(actual.weight(expected[id].name).view(),
                         expected.value_of(expected[id]).view(), 1e-4);
  }
}

} // namespace

TEST_CASE("the default export trains as in PyTorch") {
  Graph trained = onnx::load(exported::path("policy.onnx"));
  Graph expected = trained;
  expected.set_weights(exported::state("policy_after_four_steps"));
  trained.set_weights(after_four_steps(trained).weights());
  check_weights(trained, expected);
  CHECK(trained.weight("spread").get<float>(0) == 0.22F);
}

TEST_CASE("buffers, rates and constants are trained only when named") {
  const Graph model = onnx::load(exported::path("policy_training.onnx"));
  const Trainer trainer = after_four_steps(model);
  // The last is the transpose of head.weight.
  const Names names = sorted(trainer.trained());
  REQUIRE(names.size() == 10);
  CHECK(Names(names.begin(), names.end() - 1) == Names{"fc.bias", "fc.weight", "first.bias",
                                                       "first.weight", "gain", "head.bias", "lift",
                                                       "second.bias", "second.weight"});
  CHECK(model.weight(names.back()).shape() == IntSpan{4, 2});
  CHECK(sorted(trainable_weights(saved_and_loaded(model))) == names);

  const Graph optimized = saved_and_loaded(optimize(model));
  for (const std::string& name : trainable_weights(optimized))
    CHECK_MESSAGE(std::ranges::count(names, name.substr(0, name.find(".folded"))) == 1, name);
  CHECK(after_four_steps(optimized).weights().at("shift").get<float>(0) == 0.5F);

  const Trainer named = after_four_steps(model, {}, {.trained = {"spread"}});
  CHECK(named.trained() == Names{"spread"});
  CHECK(named.weights().at("spread").get<float>(0) != 0.22F);
}

TEST_CASE("imported batch norm keeps PyTorch's statistics, through a checkpoint to ONNX") {
  const Graph file = onnx::load(exported::path("normed.onnx"));
  Graph expected = file;
  expected.set_weights(exported::state("normed_after_four_steps"));
  for (Graph model : {file, saved_and_loaded(file)}) {
    const Trainer trainer = after_four_steps(model, exported::state("normed"));
    CHECK(sorted(trainer.trained()) == Names{"bn.bias", "bn.weight", "fc.bias", "fc.weight"});
    const support::ScratchFolder folder;
    trainer.save(folder.path("checkpoint"));
    model.set_weights(load_weights(folder.path("checkpoint")));
    check_weights(saved_and_loaded(model), expected);
  }
  const Graph optimized = saved_and_loaded(optimize(file));
  CHECK(trainable_weights(optimized).size() == 4);
  CHECK(after_four_steps(optimized).weights().at("bn.running_var").get<float>(0) !=
        file.weight("bn.running_var").get<float>(0));
}

TEST_CASE("a file that names no parameters has its statistics and settings told by their use") {
  using namespace models;
  proto::Model source = model(
      graph({typed("x", {"2"})},
            {node("Sub", {"x", "a"}, {"1"}), node("Div", {"1", "b"}, {"2"}),
             node("Mul", {"2", "w"}, {"3"}), node("Dropout", {"3", "rate", "yes"}, {"4"}),
             node("Clip", {"4", "low"}, {"5"}), node("Pow", {"5", "power"}, {"6"}),
             node("Mul", {"6", "log_std"}, {"7"}), node("Add", {"7", "action_mean"}, {"y"})}));
  for (const char* name : {"a", "b", "w", "log_std", "action_mean"})
    add_weight(source, name, floats({1, 2}));
  for (const char* name : {"rate", "low", "power"})
    add_weight(source, name, Array::of<float>({}, {0.5F}));
  add_weight(source, "yes", Array::of<bool>({}, {true}));
  CHECK(trainable_weights(imported(source)) == std::vector<std::string>{"w", "log_std"});
}

TEST_CASE("a trainer refuses surplus weights, and lists them all") {
  const Graph loss = squared(onnx::load(exported::path("normed.onnx")));
  Weights start = exported::state("normed");
  start["fc.wieght"] = start["deeper.weight"] = start.at("fc.weight");
  CHECK_FAILS(Trainer(loss, start, Sgd{}), "'deeper.weight' (float32[4,3]) was given, but the "
                                           "model has no such weight\n  'fc.wieght'");
  CHECK(Trainer(loss, weights_for(loss, start), Sgd{}).weights().contains("fc.weight"));
}

TEST_CASE("a checkpoint of release 0.1.0, which also trained an import's buffers, still loads") {
  const std::string path = exported::path("released_checkpoint.safetensors");
  const Weights saved = load_weights(path);
  Trainer trainer(squared(onnx::load(exported::path("policy.onnx"))), {}, AdamW{});
  trainer.load(path);
  CHECK(trainer.steps() == 2);
  const Weights loaded = trainer.weights();
  for (const auto& [name, value] : saved)
    if (!name.starts_with("optimizer."))
      support::check_close(loaded.at(name).view(), value.view(), 0);
  support::check_close(loaded.at("second.weight").view(), saved.at("first.weight").view(), 0);
}
