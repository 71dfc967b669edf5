// Random operators: their distributions, and when two draws are the same.

#include <algorithm>
#include <cmath>
#include <set>

#include <tenon/grad.hpp>
#include <tenon/runtime.hpp>

#include "models.hpp"

using namespace models;

namespace {

using Values = std::vector<double>;
constexpr Index many = 40'000;

proto::Attribute real(const std::string& name, float value) {
  proto::Attribute made = attribute(name, Kind::f);
  made.f = value;
  return made;
}

Values elements(const Array& array) {
  Values values;
  for (Index i = 0; i < array.size(); ++i) values.push_back(array.get<double>(i));
  return values;
}

template <class Term> double mean_of(const Values& values, const Term& term) {
  double total = 0;
  for (const double value : values) total += term(value);
  return total / static_cast<double>(values.size());
}

Values drawn_by(const std::string& type, std::vector<proto::Attribute> attributes) {
  attributes.push_back(integers("shape", {many}));
  const Session session(imported(model(graph({}, {node(type, {}, {"y"}, attributes)}))));
  return elements(session.run({})[0]);
}

/// Two nodes that are alike in all but their names, and small enough for any pass to fold.
Graph twins(const std::vector<proto::Attribute>& attributes = {}) {
  return imported(model(graph({typed("x", {"4"})},
                              {node("RandomNormalLike", {"x"}, {"y"}, attributes),
                               node("RandomNormalLike", {"x"}, {"z"}, attributes)},
                              {"y", "z"})));
}

std::set<Values> draws_of_three_runs(const Session& session) {
  std::set<Values> seen;
  for (int run = 0; run < 3; ++run)
    for (const Array& output : session.run({floats({0, 0, 0, 0})})) seen.insert(elements(output));
  return seen;
}

} // namespace

TEST_CASE("draws have their distributions") {
  // Each bound is about four standard errors.
  const Values normal = drawn_by("RandomNormal", {real("mean", 3), real("scale", 2)});
  CHECK(std::abs(mean_of(normal, [](double x) { return x; }) - 3) < 0.04);
  CHECK(std::abs(mean_of(normal, [](double x) { return (x - 3) * (x - 3); }) - 4) < 0.12);
  CHECK(std::abs(mean_of(normal, [](double x) { return x > 7; }) - 0.02275) < 0.003);

  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
    const Values uniform =
        drawn_by("RandomUniform", {real("low", -1), integer("dtype", proto::to_data_type(dtype))});
    CHECK(std::ranges::min(uniform) >= -1);
    CHECK(std::ranges::max(uniform) < 1);
    CHECK(std::abs(mean_of(uniform, [](double x) { return x < -0.5; }) - 0.25) < 0.009);
  }
}

TEST_CASE("classes and coins fall by their chances, and never where there is none") {
  constexpr float never = -std::numeric_limits<float>::infinity();
  const Array logits = Array::of<float>({1, 5}, {never, 100, never, 100 + std::log(3.0F), never});
  for (const char* classes : {"5", "any"}) {
    const Values samples = run(
        imported(model(graph({typed("x", {"1", classes})},
                             {node("Multinomial", {"x"}, {"y"}, {integer("sample_size", many)})}))),
        {logits});
    CHECK(std::set(samples.begin(), samples.end()) == std::set<double>{1, 3});
    CHECK(std::abs(mean_of(samples, [](double x) { return x == 1; }) - 0.25) < 0.009);
  }

  const Graph coins =
      imported(model(graph({typed("x", {"n"})}, {node("Bernoulli", {"x"}, {"y"})})));
  for (const float chance : {0.0F, 0.25F, 1.0F}) {
    const Values falls = run(coins, {floats(Vec<float>::filled(many, chance))});
    CHECK(std::abs(mean_of(falls, [](double x) { return x; }) - chance) <=
          0.05 * chance * (1 - chance));
  }
}

TEST_CASE("each node and each run draws anew, and a seed repeats the series") {
  const std::set<Values> series = draws_of_three_runs(Session(twins()));
  CHECK(series.size() == 6);
  CHECK(draws_of_three_runs(Session(twins())) == series);
  CHECK(draws_of_three_runs(Session(twins(), {.seed = 1})) != series);
  CHECK(draws_of_three_runs(Session(twins(), {.backend = Backend::reference})).size() == 6);
  CHECK(draws_of_three_runs(Session(optimize(twins()))) == series);
  CHECK(draws_of_three_runs(Session(twins({real("seed", 5)}))).size() == 3);

  // Neither a copy nor new weights start the series again.
  Session session(twins());
  std::set<Values> seen = draws_of_three_runs(session);
  seen.merge(draws_of_three_runs(Session(session)));
  session.set_weights({});
  seen.merge(draws_of_three_runs(session));
  CHECK(seen.size() == 18);
  CHECK_FAILS(session.run({}), "input 'x' (float32[4]) is missing");
}

TEST_CASE("random operators are saved as random operators") {
  proto::Model saved = detail::export_model(optimize(twins()));
  CHECK(std::ranges::count(saved.graph.nodes, "RandomNormalLike", &proto::Node::op_type) == 2);
  CHECK(saved.opsets[0].version == 21);
  CHECK(draws_of_three_runs(Session(imported(saved))) == draws_of_three_runs(Session(twins())));
  saved.metadata.clear();
  CHECK(draws_of_three_runs(Session(imported(saved))).size() == 6);
}

TEST_CASE("each trip of a loop draws anew, and its derivative meets the same numbers") {
  const proto::Graph body =
      graph({typed("i", {}, DType::i64), typed("on", {}, DType::boolean)},
            {node("RandomUniformLike", {"x"}, {"noise"}), node("Mul", {"x", "noise"}, {"noisy"})},
            {"on", "noisy"});
  const Graph loaded =
      imported(model(graph({typed("n", {}, DType::i64), typed("x", {"1"})},
                           {node("Loop", {"n", ""}, {"y"}, {subgraph("body", body)})})));
  const Session session(grad(loaded, {"x"}));
  std::set<double> seen;
  for (int run = 0; run < 2; ++run) {
    const Vec<Array> results = session.run({Array::of<Index>({}, {3}), floats({1})});
    const Values trips = elements(results[0]);
    seen.insert(trips.begin(), trips.end());
    CHECK(results[1].get<double>(0) == doctest::Approx(trips[0] + trips[1] + trips[2]));
  }
  CHECK(seen.size() == 6);
}
