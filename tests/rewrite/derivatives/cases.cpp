#include "cases.hpp"

#include <tenon/io/onnx/convert.hpp>
#include <tenon/onnx.hpp>

namespace cases {
namespace {

const std::string_view everything[] = {"@inputs", "@params"};
const Span<std::string_view> all_names(everything, 2);

double dot(const Array& a, const Array& b) {
  double total = 0;
  for (Index i = 0; i < a.size(); ++i) total += a.get<double>(i) * b.get<double>(i);
  return total;
}

/// As the file's standard operators say it, without the listing that Tenon would read instead.
Graph through_onnx(const Graph& graph) {
  detail::proto::Model model = detail::export_model(graph);
  model.metadata.clear();
  return detail::import_model(model, {}).graph;
}

void check_same(Span<Array> actual, Span<Array> expected) {
  REQUIRE(actual.size() == expected.size());
  for (Index i = 0; i < actual.size(); ++i)
    support::check_close(actual[i].view(), expected[i].view(), 1e-6);
}

/// Weighting a Jacobian's rows by the cotangent gives the gradient.
void check_jacobians(const Case& test, const Array& cotangent, Span<Array> gradients) {
  const Vec<Array> results = Session(jacobian(test.graph, all_names)).run(test.inputs);
  for (Index i = 0; i < gradients.size(); ++i) {
    const Array& matrix = results[1 + i];
    REQUIRE(matrix.shape() == detail::concatenated(cotangent.shape(), gradients[i].shape()).span());
    const Index columns = gradients[i].size();
    for (Index column = 0; column < columns; ++column) {
      double total = 0;
      for (Index row = 0; row < cotangent.size(); ++row)
        total += cotangent.get<double>(row) * matrix.get<double>(row * columns + column);
      REQUIRE(total == doctest::Approx(gradients[i].get<double>(column)).epsilon(1e-6));
    }
  }
}

/// Reverse mode has been checked, so forward mode is right if it is its transpose.
void check_other_paths(Case& test, bool has_jacobians) {
  const Graph backward = vjp(test.graph, all_names);
  Vec<Array> inputs = test.inputs;
  const Array cotangent = test.numbers(evaluate(test.graph, inputs)[0].shape());
  inputs.push_back(cotangent);
  const Vec<Array> results = evaluate(backward, inputs);
  check_same(Session(backward).run(inputs), results);
  check_same(evaluate(through_onnx(backward), inputs), results);
  if (has_jacobians) check_jacobians(test, cotangent, results.span().from(1));

  inputs.pop_back();
  double expected = 0;
  for (const Array& gradient : results.span().from(1)) {
    inputs.push_back(test.numbers(gradient.shape()));
    expected += dot(gradient, inputs.back());
  }
  const Graph forward = jvp(test.graph, all_names);
  CHECK(dot(Session(forward).run(inputs)[1], cotangent) == doctest::Approx(expected).epsilon(1e-6));
  CHECK(dot(evaluate(through_onnx(forward), inputs)[1], cotangent) ==
        doctest::Approx(expected).epsilon(1e-6));
}

} // namespace

void check_derivatives(const std::string& name, const Build& build, unsigned seeds) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    INFO(name, ", seed ", seed);
    Case test(seed, seed % 2 == 1);
    test.graph.output("y", build(test));
    try {
      const GradientCheck check =
          check_gradients(test.graph, test.inputs, all_names, {.most_elements = 16, .seed = seed});
      CHECK_MESSAGE(check.passed, check.description);
      check_other_paths(test, seed < 4);
    } catch (const Error& error) {
      FAIL_CHECK(std::string(error.what()));
    }
  }
}

std::vector<float> slopes(Span<float> at, const std::function<Var(Var)>& function) {
  Graph graph;
  graph.output("y", function(graph.input("x", DType::f32, {at.size()})));
  const Array gradient = Session(grad(graph, {"x"})).run({Array::of<float>({at.size()}, at)})[1];
  return {gradient.values<float>().begin(), gradient.values<float>().end()};
}

} // namespace cases
