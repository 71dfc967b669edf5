// Graphs padded to their bounds, as `BoundedModel` runs them, with garbage in the padding.
#include <support/hazards.hpp>
#include <tenon/rewrite/padding.hpp>

using namespace support;

namespace {

constexpr Index spare = 3;

Array with_garbage(const Array& given, IntSpan declared, double garbage) {
  Ints pads = Ints::filled(2 * given.rank(), 0);
  for (Index axis = 0; axis < given.rank(); ++axis)
    if (detail::is_symbolic(declared[axis])) pads[given.rank() + axis] = spare;
  Graph g;
  g.output("y", pad(g.param("x", given), pads, PadMode::constant, garbage));
  return evaluate(g, {})[0];
}

Array cropped(const Array& padded, IntSpan shape) {
  Graph g;
  Var x = g.param("x", padded);
  for (Index axis = 0; axis < shape.size(); ++axis) x = slice(x, axis, 0, shape[axis]);
  g.output("y", x);
  return evaluate(g, {})[0];
}

/// Returns false if the graph cannot be padded.
bool check_padded(const Graph& graph, Span<Array> inputs, double garbage) {
  Ints symbols;
  Vec<Bound> bounds;
  Vec<Array> lengths;
  Vec<Array> padded_inputs;
  for (Index i = 0; i < inputs.size(); ++i) {
    const IntSpan declared = graph[graph.inputs()[i]].shape;
    padded_inputs.push_back(with_garbage(inputs[i], declared, garbage));
    for (Index axis = 0; axis < declared.size(); ++axis) {
      if (!detail::is_symbolic(declared[axis]) || symbols.contains(declared[axis])) continue;
      symbols.push_back(declared[axis]);
      bounds.push_back(up_to(declared[axis], inputs[i].shape()[axis] + spare));
      lengths.push_back(Array::of<Index>({}, {inputs[i].shape()[axis]}));
    }
  }
  if (bounds.empty()) return false;
  Graph padded;
  try {
    padded = detail::pad_to_bounds(graph, bounds);
  } catch (const Error& error) {
    if (detail::is_interruption(error)) throw;
    return false;
  }
  padded_inputs.append(lengths);
  Vec<Array> outputs = Session(padded).run(padded_inputs);
  const Vec<Array> unpadded = evaluate(graph, inputs);
  for (Index i = 0; i < outputs.size(); ++i) outputs[i] = cropped(outputs[i], unpadded[i].shape());
  Expectation(graph, inputs).check(outputs);
  return true;
}

} // namespace

TEST_CASE("nothing in the padding reaches a result") {
  unsigned checked = 0;
  const unsigned seeds = seed_count(600);
  for (unsigned seed = first_seed(); seed < first_seed() + seeds; ++seed) {
    const RandomGraph sample = random_graph(seed, {.steps = 3, .has_symbols = true});
    INFO("seed ", seed, ":\n", std::string(to_text(sample.graph).view()));
    checked += check_padded(sample.graph, sample.inputs, seed % 2 == 0 ? std::nan("") : -3e38);
  }
  CHECK(checked > seeds / 20);
}

TEST_CASE("a bounded dimension is not broadcast against a constant one") {
  Graph g;
  const Index n = g.symbol("n");
  g.output("y", g.input("x", DType::f32, {n}) + g.input("other", DType::f32, {4}));
  CHECK_THROWS_WITH(detail::pad_to_bounds(g, {up_to(n, 4)}),
                    doctest::Contains("add cannot work along a bounded"));
}

TEST_CASE("a padded mean is summed in a type that holds the sum") {
  for (const DType dtype : {DType::f16, DType::u8}) {
    Graph g;
    g.output("y", mean(g.input("x", dtype, {g.symbol("n")})));
    const Array x(dtype, {700});
    for (Index i = 0; i < x.size(); ++i) x.set(i, 200);
    CHECK(check_padded(g, {x}, 0));
  }
}
