// The figures that these tests expect are PyTorch's, for the same three steps in float64.
#include <tenon/io/safetensors.hpp>
#include <tenon/runtime.hpp>
#include <tenon/train/step.hpp>

#include "classifier.hpp"
#include "support/arrays.hpp"
#include "support/paths.hpp"

using namespace tenon;

namespace {

const std::vector<double> after_adamw = {0.797268483382, 0.047381477024, -0.174141609007,
                                         0.700370772226};

void check_third_step(Trainer& trainer, double loss, Span<double> weight) {
  while (trainer.steps() < 2) trainer.step(classifier::batch());
  CHECK(trainer.step(classifier::batch()) == doctest::Approx(loss).epsilon(1e-10));
  support::check_close(trainer.weights().at("weight").view(),
                       Array::of<double>({2, 2}, weight).view(), 1e-10);
}

/// With both kinds of state that a layer can have.
Graph noisy_network() {
  Graph g;
  const auto vector = [&](const char* name) { return g.param(name, DType::f32, {4}); };
  const Var image = g.input("image", DType::f32, {8, 2, 6, 6});
  const Var filtered = conv(image, g.param("filters", DType::f32, {4, 2, 3, 3}));
  const Var normal = batch_norm_training(filtered, vector("scale"), vector("bias"),
                                         vector("running_mean"), vector("running_var"));
  const Var features = flatten(dropout(max_pool(relu(normal)), 0.25));
  const Var guess = linear(features, g.param("head", DType::f32, {1, 16}));
  g.output("loss", mean_squared_error(guess, g.input("target", DType::f32, {8, 1})));
  return g;
}

Vec<Array> noisy_batch(unsigned seed) {
  return {support::random_array(DType::f32, {8, 2, 6, 6}, seed),
          support::random_array(DType::f32, {8, 1}, seed)};
}

} // namespace

TEST_CASE("the optimisers and clipping follow PyTorch") {
  Trainer sgd(classifier::loss(), {},
              Sgd{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.01});
  check_third_step(sgd, 0.683541217752,
                   {0.701321877637, 0.060380937856, -0.079825128262, 0.685415161394});
  Trainer adam(classifier::loss(), {}, AdamW{.learning_rate = 0.1});
  check_third_step(adam, 0.546955544519, after_adamw);
  Trainer clipped(classifier::loss(), {}, Sgd{.learning_rate = 0.1}, {.max_gradient_norm = 0.25});
  check_third_step(clipped, 0.919046521534,
                   {0.527150287274, -0.208061815026, 0.097849712726, 0.958061815026});
}

TEST_CASE("a checkpoint of format version 1 still loads") {
  Trainer trainer(classifier::loss(), {}, AdamW{});
  trainer.load(support::source_path("tests/train/data/adamw_after_two_steps.safetensors"));
  CHECK(trainer.steps() == 2);
  check_third_step(trainer, 0.546955544519, after_adamw);
}

TEST_CASE("resuming continues bit for bit") {
  const support::ScratchFolder folder;
  const Graph network = noisy_network();
  Trainer whole(network, initial_weights(network, 1), AdamW{.learning_rate = 0.02});
  Trainer resumed(network, initial_weights(network, 2), AdamW{});
  for (unsigned step = 0; step < 6; ++step) {
    if (step == 3) whole.save(folder.path("half"));
    whole.step(noisy_batch(step));
  }
  resumed.load(folder.path("half"));
  for (unsigned step = 3; step < 6; ++step) resumed.step(noisy_batch(step));
  whole.save(folder.path("whole"));
  resumed.save(folder.path("resumed"));
  CHECK(support::read_file(folder.path("whole")) == support::read_file(folder.path("resumed")));
  CHECK(support::read_file(folder.path("whole")) != support::read_file(folder.path("half")));
}

TEST_CASE("a bad batch or checkpoint changes nothing") {
  const support::ScratchFolder folder;
  Trainer trainer(classifier::loss(), {}, AdamW{.learning_rate = 0.1});
  trainer.step(classifier::batch());
  for (const Index label : {-1, 2})
    CHECK_THROWS_WITH(trainer.step({classifier::batch()[0], Array::of<Index>({3}, {0, label, 0})}),
                      doctest::Contains("out of range"));
  CHECK_THROWS_WITH(trainer.step({classifier::batch()[0]}), doctest::Contains("takes 2 inputs"));
  CHECK_THROWS_WITH(trainer.step({classifier::batch()[0], Array(DType::i64, {2})}),
                    doctest::Contains("batch"));
  CHECK_THROWS_WITH(trainer.set_learning_rate(-1), doctest::Contains("learning rate"));

  Trainer(classifier::loss(), {}, Sgd{}).save(folder.path("sgd"));
  CHECK_THROWS_WITH(trainer.load(folder.path("sgd")),
                    doctest::Contains("lacks 'optimizer.mean.bias'"));
  save_weights(folder.path("plain"), trainer.weights());
  CHECK_THROWS_WITH(trainer.load(folder.path("plain")), doctest::Contains("not a checkpoint"));
  save_weights(folder.path("newer"), trainer.weights(), {{"tenon.checkpoint", "2"}});
  CHECK_THROWS_WITH(trainer.load(folder.path("newer")), doctest::Contains("format version 2"));
  check_third_step(trainer, 0.546955544519, after_adamw);
}

TEST_CASE("frozen weights stay, and the batch may change its size") {
  const Graph loss = classifier::loss();
  Trainer trainer(loss, {}, Sgd{.learning_rate = 1}, {.trained = {"bias"}});
  // The scores are the bias, 0 and 0.5.
  CHECK(trainer.step({Array(DType::f64, {1, 2}), Array(DType::i64, {1})}) ==
        doctest::Approx(std::log(1 + std::exp(0.5))));
  trainer.step(classifier::batch());
  support::check_close(trainer.weights().at("weight").view(), loss.weight("weight").view(), 0);
  CHECK(trainer.weights().at("bias").get<double>(0) != 0);
  CHECK(loss.weight("bias").get<double>(0) == 0);
  Graph scores;
  scores.output("y", scores.param("w", Array(DType::f32, {3})) * 2);
  CHECK_THROWS_WITH(Trainer(scores, {}, Sgd{}),
                    doctest::Contains("'y', is float32[3]; add one with"));
  CHECK_THROWS_WITH(Trainer(loss, {}, Sgd{}, {.trained = {"x"}}), "the model has no weight 'x'");
  CHECK_THROWS_WITH(Trainer(noisy_network(), {}, Sgd{}),
                    doctest::Contains("no value to start from"));
}

TEST_CASE("a model with a loop trains") {
  Graph g;
  const Var factor = g.param("factor", Array::of<float>({}, {1.5F}));
  const Var power =
      loop(g.input("trips", DType::i64, {}), {g.scalar(DType::f32, 1)}, {factor},
           [](Var i, Span<Var> now, Span<Var> given) {
             return Vec<Var>{i.graph().scalar(DType::boolean, true), now[0] * given[0]};
           })[0];
  g.output("loss", mean_squared_error(power, g.scalar(DType::f32, 8)));
  Trainer trainer(g, {}, Sgd{.learning_rate = 0.003});
  for (int step = 0; step < 50; ++step) trainer.step({Array::of<Index>({}, {3})});
  CHECK(trainer.weights().at("factor").get<float>(0) == doctest::Approx(2));
}

TEST_CASE("batch norm in training keeps PyTorch's running statistics") {
  Graph g;
  const auto one = [&](const char* name) { return g.param(name, DType::f32, {1}); };
  const Var x = g.input("x", DType::f32, {4, 1});
  const Var y =
      batch_norm_training(x, one("scale"), one("bias"), one("running_mean"), one("running_var"));
  g.output("loss", mean(y * y * y));
  g.output("y", y);
  const Array batch = Array::of<float>({4, 1}, {1, 1, 1, 5});
  Trainer trainer(g, initial_weights(g), AdamW{});
  trainer.step({batch});
  // The mean is 2, and the variance 3, or 4 without bias.
  CHECK(trainer.outputs()[1].get<float>(3) == doctest::Approx(std::sqrt(3)));
  CHECK(trainer.weights().at("running_mean").get<float>(0) == doctest::Approx(0.2));
  CHECK(trainer.weights().at("running_var").get<float>(0) == doctest::Approx(1.3));
}

TEST_CASE("the gradients of training layers and losses") {
  const Graph network = noisy_network();
  Graph bound = detail::with_updates_last(network);
  for (const auto& [name, value] : initial_weights(network)) bound.set_weight(name, value);
  const GradientCheck check =
      check_gradients(bound, noisy_batch(0), {"@inputs", "@params"}, {.most_elements = 8});
  CHECK_MESSAGE(check.passed, check.description);

  Graph soft;
  const Var scores = soft.input("scores", DType::f32, {1, 2});
  soft.output("loss", cross_entropy(scores, soft.input("targets", DType::f32, {1, 2})));
  const Vec<Array> results = evaluate(
      grad(soft, {"scores"}), {Array(DType::f32, {1, 2}), Array::of<float>({1, 2}, {0.25, 0.75})});
  CHECK(results[0].get<float>(0) == doctest::Approx(std::log(2)));
  CHECK(results[1].get<float>(0) == doctest::Approx(0.25));
  CHECK_THROWS_WITH(mean_squared_error(scores, transpose(scores)),
                    doctest::Contains("shapes differ"));
}

TEST_CASE("dropout drops its share, and other elements at each step") {
  constexpr Index size = 10000;
  Graph g;
  const Var dropped = dropout(g.param("x", init::constant({size}, 3)), 0.25);
  g.output("loss", sum(dropped));
  g.output("dropped", dropped);
  Trainer trainer(g, {}, Sgd{.learning_rate = 0});
  CHECK(trainer.step({}) == doctest::Approx(3 * size).epsilon(0.02));
  const Array first = trainer.outputs()[1].clone();
  trainer.step({});
  double kept_twice = 0;
  for (Index i = 0; i < size; ++i)
    kept_twice += first.get<float>(i) == 4 && trainer.outputs()[1].get<float>(i) == 4 ? 1 : 0;
  CHECK(kept_twice == doctest::Approx(0.75 * 0.75 * size).epsilon(0.03));
}

TEST_CASE("initialisers have their variance") {
  const auto mean_square = [](const Array& values) {
    double total = 0;
    for (Index i = 0; i < values.size(); ++i) total += std::pow(values.get<double>(i), 2);
    return doctest::Approx(total / static_cast<double>(values.size())).epsilon(0.03).scale(0);
  };
  CHECK(mean_square(init::normal({20000}, 3, 1)) == 9);
  CHECK(mean_square(init::kaiming({100, 20, 3, 3}, 1)) == 2.0 / 180);
  CHECK(mean_square(init::xavier({100, 300}, 1)) == 2.0 / 400);

  Graph g;
  g.output("y", linear(g.input("x", DType::f32, {1, 300}), g.param("w", DType::f32, {100, 300}),
                       g.param("b", DType::f32, {100})));
  CHECK(mean_square(initial_weights(g).at("w")) == 1.0 / 900);
  CHECK(initial_weights(g).at("b").get<float>(0) == 0);
}

TEST_CASE("a trainer carries a model's state, which is none of its weights") {
  Graph g;
  const Var before = state(g, "before", DType::f32, {1});
  const Var x = g.input("x", DType::f32, {1});
  update(before, x);
  g.output("loss", sum(before * g.param("w", Array::of<float>({1}, {2}))));
  Trainer trainer(g, {}, Sgd{.learning_rate = 0.5});
  CHECK(trainer.step({Array::of<float>({1}, {3})}) == 0);
  CHECK(trainer.step({Array::of<float>({1}, {5})}) == 6);
  CHECK(trainer.weights().size() == 1);
  const support::ScratchFolder folder;
  trainer.save(folder.path("checkpoint"));
  g.set_weights(load_weights(folder.path("checkpoint")));
  CHECK(g.weight("w").get<float>(0) == 0.5);
}

TEST_CASE("a dropout after a custom operator draws a mask that does not follow its address") {
  static constexpr Op copies[] = {ops::abs, ops::abs};
  const auto dropped = [](const Op& op) {
    Graph g;
    g.output("y", dropout(g.add(op, {g.input("x", DType::f32, {64})}), 0.5));
    g.set_weight("random_state", Array(DType::i64, {1}));
    return Session(g).run({support::random_array(DType::f32, {64}, 1)})[0];
  };
  support::check_close(dropped(copies[0]).view(), dropped(copies[1]).view(), 0);
}
