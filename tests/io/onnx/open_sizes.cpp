// Sizes and ranks that only a run decides.
#include <tenon/io/onnx/convert.hpp>
#include <tenon/runtime.hpp>

#include "models.hpp"

using namespace models;

namespace {

/// As imported, and as it comes back from a saved file: with its listing, and without.
Vec<Graph> forms_of(const proto::Model& source) {
  proto::Model saved = detail::export_model(optimize(imported(source)));
  Vec<Graph> forms{imported(source), imported(saved)};
  saved.metadata.clear();
  forms.push_back(imported(saved));
  return forms;
}

void check_result_shape(const proto::Model& source, Span<Array> inputs, IntSpan expected) {
  for (const Graph& form : forms_of(source))
    for (const Backend backend : {Backend::kernels, Backend::reference})
      CHECK(detail::describe(Session(form, {.backend = backend}).run(inputs)[0].shape()) ==
            detail::describe(expected));
}

Array zeros(IntSpan shape) { return {DType::f32, shape}; }

proto::Node branch(const std::string& condition, const proto::Graph& a, const proto::Graph& b) {
  return node("If", {condition}, {"y"}, {subgraph("then_branch", a), subgraph("else_branch", b)});
}

} // namespace

TEST_CASE("a last squeeze drops exactly the axes that turn out to be 1") {
  const proto::Model source = model(graph(
      {typed("x", {"n", "m", "2"})}, {node("Squeeze", {"x"}, {"s"}), node("Neg", {"s"}, {"y"})}));
  check_result_shape(source, {zeros({1, 1, 2})}, {2});
  check_result_shape(source, {zeros({1, 4, 2})}, {4, 2});
  check_result_shape(source, {zeros({3, 1, 2})}, {3, 2});
  check_result_shape(source, {zeros({3, 4, 2})}, {3, 4, 2});

  // Its sizes decide every branch, so the session is one plan and can reuse its outputs.
  const Session session(imported(source));
  Vec<Array> outputs = session.run({zeros({3, 1, 2})});
  const void* const first = outputs[0].data();
  session.run_into({zeros({3, 1, 2})}, outputs);
  CHECK(outputs[0].data() == first);
}

TEST_CASE("what is built on an output of open rank fails on another rank") {
  Graph loaded = imported(model(graph({typed("x", {"n", "2"})}, {node("Squeeze", {"x"}, {"y"})})));
  loaded.output("rows", softmax(Var(loaded, loaded.outputs()[0].id), 0));
  for (const Backend backend : {Backend::kernels, Backend::reference}) {
    const Session session(loaded, {.backend = backend});
    CHECK(session.run({zeros({4, 2})})[1].get<float>(0) == 0.25F);
    CHECK_FAILS(session.run({zeros({1, 2})}), "needs rank 2");
  }
}

TEST_CASE("a rank may be left open by a function, or by the data") {
  proto::Model calling = model(graph(
      {typed("x", {"n", "2"})}, {node("Thin", {"x"}, {"t"}), node("Transpose", {"t"}, {"y"})}));
  calling.graph.nodes[0].domain = "local";
  calling.opsets.push_back({"local", 1});
  proto::Function& thin = calling.functions.emplace_back();
  thin.name = "Thin";
  thin.domain = "local";
  thin.inputs = {"p"};
  thin.outputs = {"q"};
  thin.nodes = {node("Squeeze", {"p"}, {"q"})};
  check_result_shape(calling, {zeros({1, 2})}, {2});
  check_result_shape(calling, {zeros({3, 2})}, {2, 3});

  const proto::Model choosing =
      model(graph({typed("c", {}, DType::boolean), typed("a", {"2"}), typed("b", {"2", "3"})},
                  {branch("c", graph({}, {}, {"a"}), graph({}, {}, {"b"}))}));
  check_result_shape(choosing, {Array::of<bool>({}, {true}), zeros({2}), zeros({2, 3})}, {2});
  check_result_shape(choosing, {Array::of<bool>({}, {false}), zeros({2}), zeros({2, 3})}, {2, 3});
}

TEST_CASE(
    "a branch that does not fit is an error when it is taken, even if only its shape is read") {
  proto::Model source = model(graph(
      {typed("c", {}, DType::boolean), typed("x", {"3"})},
      {branch("c", graph({}, {}, {"x"}), graph({}, {node("Reshape", {"x", "two"}, {"r"})}, {"r"})),
       node("Shape", {"y"}, {"size"})},
      {"size"}));
  add_weight(source, "two", list({2}));
  for (const Graph& form : forms_of(source)) {
    CHECK(run(form, {Array::of<bool>({}, {true}), zeros({3})}) == std::vector<double>{3});
    CHECK_THROWS_AS(run(form, {Array::of<bool>({}, {false}), zeros({3})}), Error);
  }
  CHECK_FAILS(run(imported(source), {Array::of<bool>({}, {false}), zeros({3})}),
              "element count changes");
}

TEST_CASE("a size's name is a hint in a file, and binds in a graph that is built") {
  Names many;
  std::vector<proto::ValueInfo> declared;
  Vec<Array> inputs;
  for (int i = 0; i < 20; ++i) {
    declared.push_back(typed(many.emplace_back(detail::join('x', i)), {"n", "n"}));
    inputs.push_back(zeros({i == 18 ? 3 : 1, i == 2 ? 4 : 1}));
  }
  check_result_shape(model(graph(declared, {node("Sum", many, {"y"})})), inputs, {3, 4});

  Graph built;
  built.output("y", -built.input("x", DType::f32, {built.symbol("n"), built.symbol("n")}));
  CHECK_FAILS(evaluate(built, {zeros({1, 2})}), "disagree on dimension 'n'");
}

TEST_CASE("a loop of no trips gives no items of the size that a trip would") {
  const proto::Graph body =
      graph({typed("i", {}, DType::i64), typed("go", {}, DType::boolean)},
            {node("Concat", {"x", "x"}, {"item"}, {integer("axis", 0)})}, {"go", "item"});
  const proto::Model source =
      model(graph({typed("trips", {}, DType::i64), typed("x", {"n"})},
                  {node("Loop", {"trips", ""}, {"y"}, {subgraph("body", body)})}));
  check_result_shape(source, {Array::of<Index>({}, {0}), zeros({3})}, {0, 6});
}

TEST_CASE("a size is asked about once, inside a loop too") {
  const proto::Graph body = graph({typed("i", {}, DType::i64), typed("go", {}, DType::boolean)},
                                  {node("Squeeze", {"x"}, {"item"})}, {"go", "item"});
  proto::Model source =
      model(graph({typed("trips", {}, DType::i64), typed("x", {"n", "2"})},
                  {node("Loop", {"trips", ""}, {"y0"}, {subgraph("body", body)})}));
  constexpr int more_than_the_forks = 12;
  for (int i = 1; i <= more_than_the_forks; ++i) {
    const std::string sum = i == more_than_the_forks ? "y" : detail::join('y', i);
    source.graph.nodes.push_back(node("Squeeze", {"x"}, {detail::join('s', i)}));
    source.graph.nodes.push_back(
        node("Add", {detail::join('y', i - 1), detail::join('s', i)}, {sum}));
  }
  check_result_shape(source, {Array::of<Index>({}, {5}), zeros({1, 2})}, {5, 2});
  check_result_shape(source, {Array::of<Index>({}, {5}), zeros({3, 2})}, {5, 3, 2});
}

TEST_CASE("a divisor is not folded before a rounding in a branch, or before a root") {
  const auto result = [](const std::vector<proto::Node>& ending) {
    proto::Model source =
        model(graph({typed("c", {}, DType::boolean), typed("x", {"1", "1"})},
                    {node("MatMul", {"x", "w"}, {"p"}), node("Div", {"p", "d"}, {"q"})}));
    source.graph.nodes.insert(source.graph.nodes.end(), ending.begin(), ending.end());
    add_weight(source, "w", floats({1, 1}).reshaped({1, 2}));
    add_weight(source, "d", floats({41}));
    add_weight(source, "one", floats({1}));
    return Session(imported(source))
        .run({Array::of<bool>({}, {true}), floats({41}).reshaped({1, 1})})[0]
        .get<float>(0);
  };
  const proto::Graph rounding = graph({}, {node("Floor", {"q"}, {"f"})}, {"f"});
  CHECK(result({branch("c", rounding, rounding)}) == 1);
  CHECK(result({node("Sub", {"q", "one"}, {"r"}), node("Sqrt", {"r"}, {"y"})}) == 0);
}

TEST_CASE("a total that starts as a scalar takes the rank of what is added to it") {
  const proto::Graph body =
      graph({typed("i", {}, DType::i64), typed("go", {}, DType::boolean), typed("total", {})},
            {node("Gather", {"x", "i"}, {"row"}), node("Add", {"total", "row"}, {"next"})},
            {"go", "next"});
  const proto::Model source =
      model(graph({typed("trips", {}, DType::i64), typed("start", {}), typed("x", {"3", "2"})},
                  {node("Loop", {"trips", "", "start"}, {"y"}, {subgraph("body", body)})}));
  const Array x = floats({1, 2, 10, 20, 100, 200}).reshaped({3, 2});
  CHECK(run(imported(source), {Array::of<Index>({}, {3}), zeros({}), x}) ==
        std::vector<double>{111, 222});
  check_result_shape(source, {Array::of<Index>({}, {0}), zeros({}), x}, {});
}

TEST_CASE("a slice may cut as many axes as the run says") {
  proto::Model source = model(graph({typed("x", {"2", "3"}), typed("count", {"1"})},
                                    {node("Cast", {"count"}, {"n"}, {integer("to", 7)}),
                                     node("Slice", {"firsts", "zero", "n"}, {"starts"}),
                                     node("Slice", {"lasts", "zero", "n"}, {"ends"}),
                                     node("Slice", {"x", "starts", "ends"}, {"y"})}));
  add_weight(source, "zero", list({0}));
  add_weight(source, "firsts", list({1, 1}));
  add_weight(source, "lasts", list({2, 2}));
  const Array x = floats({1, 2, 3, 4, 5, 6}).reshaped({2, 3});
  CHECK(run(imported(source), {x, floats({1})}) == std::vector<double>{4, 5, 6});
  CHECK(run(imported(source), {x, floats({2})}) == std::vector<double>{5});
}
