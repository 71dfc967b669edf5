// One rule of one's own, applied during compilation and at run time.
#include <iostream>

#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

namespace {

using namespace tenon;
using namespace tenon::patterns;

// Softmax keeps the order of its elements, so a classifier that wants only the winner can skip it.
constexpr auto rules = rule_set(rule(
    "argmax-of-softmax", node(ops::argmax, as(y, node(ops::softmax, x))), node(ops::argmax, x),
    [](Match& m) {
      return m.require(m.root()->attributes.as<ops::Axis>().axis ==
                           m[y]->attributes.as<ops::Axis>().axis,
                       "the axes differ");
    },
    Changes::both));

constexpr auto classifier =
    graph([](Graph& g) { return argmax(softmax(input<float, 1, 4>(g, "scores"))); });

constexpr auto shortened =
    transformed(classifier, [](const Graph& g) { return rewrite(g, rules); });

static_assert(Model<shortened>::kernel_count == Model<classifier>::kernel_count - 1);

} // namespace

int main() try {
  const Tensor<float, 1, 4> scores{1, 7, 3, 2};
  Model<shortened> model;
  std::cout << "The compiled model picks " << model(scores) << "\n\n";

  // The same for a graph that exists only at run time, such as one from onnx::load.
  const Graph before = classifier;
  RewriteReport report;
  const Graph after = optimize(rewrite(before, rules, {.report = &report}));
  std::cout << to_text(before).view() << '\n'
            << report.explain("argmax-of-softmax").view() << "\n\n"
            << to_text(after).view();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
