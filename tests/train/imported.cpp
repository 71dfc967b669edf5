// Training what PyTorch exported. The expected weights are its own, after the same steps.
#include <algorithm>

#include <tenon/onnx.hpp>
#include <tenon/rewrite/passes.hpp>
#include <tenon/runtime.hpp>
#include <tenon/train.hpp>

#include "exported.hpp"
#include "io/onnx/models.hpp"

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

/// That the model computes what the module of data/export_folds.py does after four steps.
void check_trained(const Graph& model, const std::string& name) {
  support::check_close(Session(model).run({exported::input()})[0].view(),
                       exported::state("folds/results").at(name).view(), 1e-4);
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
  proto::Model source =
      model(graph({typed("x", {"2"})},
                  {node("Sub", {"x", "a"}, {"1"}), node("Div", {"1", "b"}, {"2"}),
                   node("Mul", {"2", "w"}, {"3"}), node("Dropout", {"3", "rate", "yes"}, {"4"}),
                   node("Clip", {"4", "low"}, {"5"}), node("Pow", {"5", "power"}, {"6"}),
                   node("Mul", {"6", "log_std"}, {"7"}), node("Add", {"7", "action_mean"}, {"8"}),
                   node("Mul", {"8", "fc.weight_mask"}, {"y"})}));
  for (const char* name : {"a", "b", "w", "log_std", "action_mean", "fc.weight_mask"})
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

  Graph model = onnx::load(exported::path("policy.onnx"));
  model.set_weights(saved);
  support::check_close(model.weight("second.weight").view(), saved.at("first.weight").view(), 0);
}

TEST_CASE("parameters that the exporter copied, merged or moved train as in PyTorch") {
  for (const std::string name :
       {"twice", "twice_script", "shared_script", "wide", "clones", "norms", "recurrent", "moved",
        "attention", "added", "viewed_twice", "normaliser", "spare", "queries_script",
        "unbiased_script"}) {
    CAPTURE(name);
    Graph model = onnx::load(exported::path("folds/" + name + ".onnx"));
    const support::ScratchFolder folder;
    Trainer trainer = after_four_steps(saved_and_loaded(model));
    trainer.save(folder.path("checkpoint"));
    trainer.load(folder.path("checkpoint"));
    model.set_weights(load_weights(folder.path("checkpoint")));
    check_trained(model, name);
  }
}

TEST_CASE("a state_dict reaches every copy and rearrangement of its tensors") {
  for (const std::string name :
       {"twice", "twice_script", "wide", "clones", "norms", "attention", "added", "spare"}) {
    CAPTURE(name);
    Graph model = onnx::load(exported::path("folds/" + name + ".onnx"));
    model.set_weights(exported::state("folds/" + name));
    check_trained(model, name);
  }
}

TEST_CASE("a tied parameter is replaced by either of its names") {
  for (const char* const absent : {"a.weight", "b.weight"}) {
    Graph model = onnx::load(exported::path("folds/aliased.onnx"));
    Weights state = exported::state("folds/aliased");
    state.erase(absent);
    model.set_weights(weights_for(model, state));
    check_trained(model, "aliased");
    state[absent] = Array(DType::f32, {3, 3});
    CHECK_FAILS(model.set_weights(state), "to which the model ties it");
  }
}

TEST_CASE("one weight at a time reaches its copies too, and must have a value") {
  Graph model = onnx::load(exported::path("folds/twice.onnx"));
  for (const auto& [name, value] : exported::state("folds/twice")) model.set_weight(name, value);
  check_trained(model, "twice");
  Graph wide = onnx::load(exported::path("folds/wide.onnx"));
  CHECK_FAILS(wide.set_weights({{"fc.weight", Array()}}), "a type that Tenon lacks");
}

TEST_CASE("a parameter is trained by its own name, and a copy that was trained apart stays so") {
  Graph clones = onnx::load(exported::path("folds/clones.onnx"));
  const Names all = {"a.weight", "a.bias", "b.weight", "b.bias",
                     "c.weight", "c.bias", "d.weight", "d.bias"};
  clones.set_weights(after_four_steps(clones, {}, {.trained = all}).weights());
  check_trained(clones, "clones");

  const Graph model = onnx::load(exported::path("folds/twice.onnx"));
  Trainer tied = after_four_steps(model);
  CHECK(sorted(tied.trained()) == Names{"fc.bias", "fc.weight"});
  const Weights apart = {{"val_1", Array(DType::f32, {3, 3})}};
  const support::ScratchFolder folder;
  const std::string path = folder.path("checkpoint");
  after_four_steps(model, apart).save(path);
  CHECK_FAILS(tied.load(path), "apart from 'fc.weight'");
  Trainer resumed(squared(model), load_weights(path), Sgd{});
  resumed.load(path);
  CHECK(resumed.trained().size() == 3);
}

TEST_CASE("a model whose parameters the exporter lost is trained only by name") {
  const Graph lost = saved_and_loaded(onnx::load(exported::path("folds/lost.onnx")));
  CHECK_FAILS(after_four_steps(lost), "parameters 'gain', 'log', 'token', 'w', so");
  CHECK_FAILS(after_four_steps(lost), "optimize=False");
  CHECK(after_four_steps(lost, {}, {.trained = {"exp"}}).trained() == Names{"exp"});

  Graph parallel = onnx::load(exported::path("folds/parallel.onnx"));
  CHECK_FAILS(after_four_steps(parallel), "'b.bias', 'b.weight'");
  CHECK_FAILS(parallel.set_weights(exported::state("folds/parallel")), "optimize=False");

  const Graph viewed = onnx::load(exported::path("folds/viewed.onnx"));
  CHECK_FAILS(after_four_steps(viewed), "parameters 'b', so");
  CHECK_FAILS(after_four_steps(onnx::load(exported::path("folds/viewed_buffer.onnx"))),
              "parameters 'a', so");
  CHECK_FAILS(after_four_steps(onnx::load(exported::path("folds/fixed_filter.onnx"))),
              "'norm.bias', 'norm.weight'");
  CHECK_FAILS(after_four_steps(onnx::load(exported::path("folds/unit_scale.onnx"))),
              "parameters 'scale.weight', so");
  Graph normaliser = onnx::load(exported::path("folds/normaliser.onnx"));
  CHECK_FAILS(normaliser.set_weights(exported::state("folds/normaliser")), "'var'");

  Graph sliced = onnx::load(exported::path("folds/sliced_script.onnx"));
  CHECK_FAILS(after_four_steps(sliced), "do_constant_folding=False");
  CHECK_FAILS(sliced.set_weights(exported::state("folds/sliced_script")), "cannot be replaced");
}

TEST_CASE("a tensor that may be a parameter or a buffer is trained only by name") {
  Graph model = onnx::load(exported::path("folds/scaled_script.onnx"));
  CHECK_FAILS(after_four_steps(model), "or buffers: 'std', 'action_scale', 'action_bias';");
  CHECK_FAILS(after_four_steps(saved_and_loaded(optimize(model))), "'action_scale");
  const Names parameters = {"fc.weight", "fc.bias", "std", "log_alpha"};
  model.set_weights(after_four_steps(model, {}, {.trained = parameters}).weights());
  check_trained(model, "scaled_script");
}

TEST_CASE("so is one whose number, values or shape do not bear out its name") {
  Graph model = onnx::load(exported::path("folds/misnamed_script.onnx"));
  CHECK_FAILS(after_four_steps(model), "or buffers: 'pe', 'mask', 'B', 'freq.0';");
  model.set_weights(after_four_steps(model, {}, {.trained = {"pe", "mask", "freq.0"}}).weights());
  check_trained(model, "misnamed_script");
}

TEST_CASE("so are frequencies, an uneven window, and a folded matrix that is no layer's") {
  Graph model = onnx::load(exported::path("folds/features_script.onnx"));
  CHECK_FAILS(after_four_steps(model), "or buffers: 'freq', 'window', 'onnx::MatMul_18';");
  model.set_weights(
      after_four_steps(model, {}, {.trained = {"freq", "window", "onnx::MatMul_19"}}).weights());
  check_trained(model, "features_script");
}

TEST_CASE("an optimised model takes its checkpoint, which lacks the weights that were folded") {
  Graph model = optimize(onnx::load(exported::path("folds/attention.onnx")));
  const support::ScratchFolder folder;
  Trainer trainer = after_four_steps(model);
  trainer.save(folder.path("checkpoint"));
  model.set_weights(load_weights(folder.path("checkpoint")));
  const double loss = Session(squared(model)).run({exported::input()})[0].get<double>(0);
  CHECK(loss / trainer.step({exported::input()}) == doctest::Approx(1));
}
