#include <thread>
#include <vector>

#include <support/arrays.hpp>

#include <tenon/runtime.hpp>

using namespace tenon;
using support::random_array;

TEST_CASE("several threads share one session, its plans and its pool") {
  Graph graph;
  const Var x = graph.input("x", DType::f32, {graph.symbol("rows"), 96});
  graph.output("y", softmax(matmul(x, graph.param("w", random_array(DType::f32, {96, 96}, 1)))));
  const Session session(graph, {.threads = 2, .max_cached_plans = 3});

  std::vector<Array> inputs;
  for (unsigned i = 0; i < 24; ++i) inputs.push_back(random_array(DType::f32, {i % 5 * 30, 96}, i));
  std::vector<Array> outputs(inputs.size());
  {
    std::vector<std::jthread> threads;
    for (std::size_t first = 0; first < 4; ++first) {
      threads.emplace_back([&, first] {
        for (std::size_t i = first; i < inputs.size(); i += 4)
          outputs[i] = session.run({inputs[i]})[0];
      });
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    support::check_close(outputs[i].view(), evaluate(graph, {inputs[i]})[0].view());
}
