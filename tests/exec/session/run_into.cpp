// Running into the arrays of an earlier run.
#include <support/arrays.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

Graph reverse_and_add_one() {
  Graph g;
  g.output("y", slice(g.input("x", DType::i32, {g.symbol("n")}), 0, -1, -1000, -1) + 1);
  return g;
}

std::vector<int> numbers(const Array& array) {
  return {array.values<int>().begin(), array.values<int>().end()};
}

} // namespace

TEST_CASE("run_into writes over only the outputs that fit and are the caller's alone") {
  const Session session(reverse_and_add_one());
  Vec<Array> outputs;
  session.run_into({Array::of<int>({3}, {1, 2, 3})}, outputs);
  const void* const first = outputs[0].data();
  session.run_into({Array::of<int>({3}, {4, 5, 6})}, outputs);
  CHECK(outputs[0].data() == first);

  const Array kept = outputs[0];
  session.run_into({Array::of<int>({3}, {0, 0, 0})}, outputs);
  CHECK(numbers(kept) == std::vector{7, 6, 5});
  session.run_into({Array::of<int>({2}, {8, 9})}, outputs);
  CHECK(numbers(outputs[0]) == std::vector{10, 9});
  CHECK_THROWS_AS(session.run_into({Array(DType::f32, {2})}, outputs), Error);
}

TEST_CASE("run_into takes its last outputs as inputs") {
  const Session session(reverse_and_add_one());
  Vec<Array> state{Array::of<int>({3}, {1, 2, 3})};
  session.run_into(state, state);
  CHECK(numbers(state[0]) == std::vector{4, 3, 2});
  session.run_into({Array::borrow(DType::i32, {3}, state[0].data())}, state);
  CHECK(numbers(state[0]) == std::vector{3, 4, 5});
}

TEST_CASE("run_into fills borrowed memory on every path, or refuses it") {
  Graph selecting;
  const Var x = selecting.input("x", DType::i32, {3});
  selecting.output("y", compress(slice(x, 0, -1, to_end, -1) + 1, x > 0));
  for (const Graph& graph : {reverse_and_add_one(), selecting})
    for (const Backend backend : {Backend::kernels, Backend::reference}) {
      const Session session(graph, {.backend = backend});
      std::vector memory{1, 2, 3};
      Vec<Array> outputs{Array::borrow(DType::i32, {3}, memory.data())};
      session.run_into(outputs, outputs);
      CHECK(memory == std::vector{4, 3, 2});
      session.run_into({Array::of<int>({3}, {4, 5, 6})}, outputs);
      CHECK(memory == std::vector{7, 6, 5});
      CHECK(outputs[0].data() == memory.data());

      outputs[0] = Array::borrow(DType::i32, {2}, memory.data());
      CHECK_THROWS_WITH_AS(session.run_into({Array::of<int>({3}, {1, 1, 1})}, outputs),
                           doctest::Contains("the memory given for it is"), Error);
      CHECK(memory == std::vector{7, 6, 5});
    }
}

TEST_CASE("run_into takes borrowed memory for some outputs, unless it overlaps") {
  Graph g;
  const Var x = g.input("x", DType::i32, {2});
  g.output("next", x + 1);
  g.output("twice", x * 2);
  const Session session(g);
  std::vector memory{0, 0, 0};
  Vec<Array> outputs{Array(), Array::borrow(DType::i32, {2}, &memory[1])};
  session.run_into({Array::of<int>({2}, {4, 5})}, outputs);
  CHECK(numbers(outputs[0]) == std::vector{5, 6});
  CHECK(memory == std::vector{0, 8, 10});
  outputs[0] = Array::borrow(DType::i32, {2}, memory.data());
  CHECK_THROWS_WITH_AS(session.run_into({Array::of<int>({2}, {4, 5})}, outputs),
                       doctest::Contains("overlaps"), Error);
}

TEST_CASE("a session does not keep the memory that its weights came in") {
  Graph g;
  std::vector memory{1, 2};
  const Array borrowed = Array::borrow(DType::i32, {2}, memory.data());
  g.output("y", g.input("x", DType::i32, {2}) + g.param("w", borrowed));
  Session session(g);
  memory = {3, 4};
  CHECK(numbers(session.run({Array(DType::i32, {2})})[0]) == std::vector{1, 2});
  const Array owned = borrowed.clone();
  session.set_weights({{"w", owned}});
  owned.set(0, 9);
  CHECK(numbers(session.run({Array(DType::i32, {2})})[0]) == std::vector{3, 4});
}
