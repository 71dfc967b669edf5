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
