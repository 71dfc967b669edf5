// Loops over strided operands: maps, reductions, gathers, scatters and selections.
#include <algorithm>

#include "support.hpp"

using namespace support;

TEST_CASE("maps with broadcasting and strides, at every length") {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("m"), g.symbol("n")});
  const Var row = g.input("row", DType::i8, {g.symbol("n")});
  const Var other = g.input("other", DType::f64, {g.symbol("n"), g.symbol("m")});
  g.output("y", relu(x - slice(x, 1, 0, 1)) * cast(row, DType::f32));
  g.output("z", cast(x, DType::f64) + transpose(other));
  g.output("w", slice(x, 1, -1, -100000, -2) * 3 + 1);
  const Session session = jit_session(g, 2);
  for (const Index n : {1, 2, 7, 16, 33, 2048, 5001})
    for (const Index m : {1, 9}) {
      INFO(m, " by ", n);
      check_session(session, {random_array(DType::f32, {m, n}, 1), random_array(DType::i8, {n}, 2),
                              random_array(DType::f64, {n, m}, 3)});
    }
}

TEST_CASE("reductions over any axes") {
  for (const DType type : {DType::f32, DType::i32, DType::u8})
    for (const Ints& axes : {Ints{2}, Ints{0}, Ints{1}, Ints{0, 2}, Ints{0, 1, 2}}) {
      Graph g;
      const Var x = g.input("x", type, {g.symbol("a"), g.symbol("b"), g.symbol("c")});
      g.output("sum", sum(x * x, axes));
      for (const Op* op :
           {&ops::reduce_mean, &ops::reduce_min, &ops::reduce_max, &ops::reduce_prod})
        g.output(op->name, detail::reduce(*op, x, axes, Reduced::keep));
      const Session session = jit_session(g, 2);
      const Index generated =
          is_floating(type) ? 4 : 5; // a product of floats is left to its kernel
      for (const Ints& shape : {Ints{3, 5, 7}, Ints{300, 2, 35}, Ints{2, 3, 4099}}) {
        INFO(std::string(name_of(type)), detail::describe(shape), " over ", detail::describe(axes));
        CHECK(count_steps(check_session(session, {random_array(type, shape, 4)}), "jit") ==
              generated);
      }
    }
}

TEST_CASE("a long sum keeps its precision, a maximum its NaN, and threads change neither") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1000003});
  g.output("sum", sum(x));
  g.output("max", detail::reduce(ops::reduce_max, x, {0}, Reduced::drop));
  const Array values(DType::f32, {1000003});
  std::ranges::fill(values.values<float>(), 0.1F);
  const Array total = jit_session(g).run({values})[0];
  CHECK(total.get<double>(0) == doctest::Approx(100000.3).epsilon(1e-6));
  CHECK(have_same_bits(jit_session(g, 3).run({values})[0], total));
  for (const Index position : {0, 777, 1000002}) {
    values.set(position, std::nan(""));
    CHECK(std::isnan(jit_session(g, 2).run({values})[1].get<float>(0)));
    values.set(position, 0);
  }
}

TEST_CASE("gather, compute and scatter are one loop, which checks both indices") {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("vertices")});
  const Var from = g.input("from", DType::i32, {g.symbol("edges")});
  const Var to = g.input("to", DType::i64, {g.symbol("edges")});
  const Var weight = g.input("weight", DType::f32, {g.symbol("edges")});
  g.set_origin("read");
  const Var sent = gather(x * x, from) * weight;
  g.set_origin("write");
  g.output("y", scatter_elements(x + 1, to, sent, 0, Combine::add));
  const Session session = jit_session(g);
  const Vec<Array> inputs{random_array(DType::f32, {50}, 1),
                          random_indices({999}, 50, 2, DType::i32), random_indices({999}, 50, 3),
                          random_array(DType::f32, {999}, 4)};
  CHECK(count_steps(check_session(session, inputs), "jit", "gather + mul + scatter_elements") == 1);

  for (const Index bad : {Index{50}, Index{-51}, std::numeric_limits<Index>::min()}) {
    inputs[2].set(998, bad);
    CHECK_THROWS_WITH(session.run(inputs),
                      "node 'write' (scatter_elements): an index is out of range");
  }
  inputs[2].set(998, 0);
  inputs[1].set(500, 50);
  CHECK_THROWS_WITH(session.run(inputs), "node 'read' (gather): an index is out of range");
}

TEST_CASE("messages that are rows pass in one loop too") {
  for (const Combine combine : {Combine::replace, Combine::add, Combine::max}) {
    Graph g;
    const Var x = g.input("x", DType::f32, {20, 37});
    const Var from = g.input("from", DType::i64, {90});
    const Var to = g.input("to", DType::i64, {90, 1});
    g.output("y", scatter_nd(x * 2, to, relu(gather(x - 1, from) + 1), combine));
    const Profile profile = check_session(jit_session(g), {random_array(DType::f32, {20, 37}, 1),
                                                           random_indices({90}, 20, 2),
                                                           random_indices({90, 1}, 20, 3)});
    CHECK(count_steps(profile, "jit", "gather + relu + scatter_nd") == 1);
  }
}

TEST_CASE("a scatter into the very array that was gathered from sees its old elements") {
  Graph g;
  const Var x = g.input("x", DType::f32, {30}) * 2;
  const Var from = g.input("from", DType::i64, {60});
  const Var to = g.input("to", DType::i64, {60});
  g.output("y", scatter_elements(x, to, gather(x, from), 0, Combine::add) + 1);
  check_generated(g, {random_array(DType::f32, {30}, 1), random_indices({60}, 30, 2),
                      random_indices({60}, 30, 3)});
}

TEST_CASE("gathers by tuples, along inner axes, and under a reduction") {
  Graph g;
  const Var x = g.input("x", DType::f64, {6, 6, 70});
  const Var pairs = g.input("pairs", DType::i64, {11, 2});
  g.output("tuples", gather_nd(x, pairs));
  g.output("inner", gather(x, pairs, 2));
  g.output("summed", sum(gather(x, pairs, 1), {3}));
  g.output("total", sum(gather(reshape(x, IntSpan{-1}), pairs)));
  check_generated(g, {random_array(DType::f64, {6, 6, 70}, 1), random_indices({11, 2}, 6, 2)});
}

TEST_CASE("the positions of elements that are not zero") {
  for (const DType type : {DType::boolean, DType::f32, DType::i64})
    for (const Ints& shape : {Ints{0}, Ints{1}, Ints{77}, Ints{3, 4, 5}}) {
      Graph g;
      g.output("y", non_zero(g.input("x", type, shape)));
      CHECK(count_steps(check_generated(g, {random_array(type, shape, 5)}, 0), "jit", "non_zero") ==
            1);
      check_generated(g, {Array(type, shape)}, 0);
    }
}
