// Files that fit only because something in them is empty. The values are ONNX Runtime's.
#include <support/arrays.hpp>
#include <tenon/runtime.hpp>

#include "models.hpp"

using namespace models;

namespace {

void check_outputs(const proto::Model& source, Span<Array> inputs, Span<Array> expected) {
  const Graph loaded = imported(source);
  for (const Vec<Array>& outputs : {evaluate(loaded, inputs), Session(loaded).run(inputs),
                                    Session(optimize(loaded)).run(inputs)})
    for (Index i = 0; i < expected.size(); ++i)
      support::check_close(outputs[i].view(), expected[i].view(), 0);
}

Array trips(Index count) { return Array::of<Index>({}, {count}); }

proto::Node rows_joined(const Names& inputs, const std::string& output) {
  return node("Concat", inputs, {output}, {integer("axis", 0)});
}

const std::vector<proto::ValueInfo> body_inputs{typed("i", {}), typed("on", {}), typed("now", {})};

} // namespace

TEST_CASE("Concat passes over an operand that turns out empty, whatever its other extents") {
  const proto::Model source =
      model(graph({typed("a", {"m", "n"}), typed("b", {"p", "q"}), typed("c", {"r", "s"})},
                  {rows_joined({"a", "b", "c"}, "y")}));
  const Array row = floats({1, 2}).reshaped({1, 2});
  const Array none(DType::f32, {0, 5});
  check_outputs(source, {none, none, row}, {row});
  check_outputs(source, {row, none, none}, {row});
  check_outputs(source, {row, none, row}, {floats({1, 2, 1, 2}).reshaped({2, 2})});
  CHECK_FAILS(Session(imported(source)).run({row, none, Array(DType::f32, {1, 5})}),
              "extents differ");
}

TEST_CASE("a loop may append to a value that starts with no shape to speak of") {
  const proto::Graph body = graph(body_inputs, {rows_joined({"now", "x"}, "next")}, {"on", "next"});
  const proto::Model source = model(
      graph({typed("trips", {}, DType::i64), typed("start", {"0", "0"}), typed("x", {"1", "2"})},
            {node("Loop", {"trips", "", "start"}, {"y"}, {subgraph("body", body)})}));
  check_outputs(source, {trips(2), Array(DType::f32, {0, 0}), floats({1, 2}).reshaped({1, 2})},
                {floats({1, 2, 1, 2}).reshaped({2, 2})});
}

TEST_CASE("a body that does not fit is a fault only if the loop takes a trip") {
  proto::Graph body = graph(body_inputs, {node("Add", {"now", "z"}, {"next"})}, {"on", "next"});
  body.outputs.push_back(typed("z", {"3"}));
  const proto::Model source =
      model(graph({typed("trips", {}, DType::i64), typed("x", {"2"}), typed("z", {"3"})},
                  {node("Loop", {"trips", "", "x"}, {"y", "items"}, {subgraph("body", body)})},
                  {"y", "items"}));
  const Array x = floats({1, 2});
  const Array z = floats({1, 2, 3});
  check_outputs(source, {trips(0), x, z}, {x, Array(DType::f32, {0, 3})});
  CHECK_FAILS(Session(imported(source)).run({trips(1), x, z}), "do not broadcast");
}

TEST_CASE("an optional may be filled on the first trip of a loop that has items") {
  const proto::Graph added =
      graph({}, {node("OptionalGetElement", {"now"}, {"old"}), node("Add", {"old", "x"}, {"y"})});
  const proto::Graph body =
      graph(body_inputs,
            {node("OptionalHasElement", {"now"}, {"has"}),
             node("If", {"has"}, {"sum"},
                  {subgraph("then_branch", added), subgraph("else_branch", graph({}, {}, {"x"}))}),
             node("Optional", {"sum"}, {"next"})},
            {"on", "next", "sum"});
  const proto::Model source =
      model(graph({typed("trips", {}, DType::i64), typed("x", {"2"})},
                  {node("Optional", {}, {"none"}),
                   node("Loop", {"trips", "", "none"}, {"last", "y"}, {subgraph("body", body)})}));
  const Array x = floats({1, 2});
  check_outputs(source, {trips(3), x}, {floats({1, 2, 2, 4, 3, 6}).reshaped({3, 2})});
  check_outputs(source, {trips(1), x}, {x.reshaped({1, 2})});
  check_outputs(source, {trips(0), x}, {Array(DType::f32, {0, 2})});
}

TEST_CASE("an empty item of a sequence need not fit the others to be joined") {
  const proto::Model source =
      model(graph({typed("a", {"0", "0"}), typed("b", {"1", "2"})},
                  {node("SequenceConstruct", {"a", "b"}, {"s"}),
                   node("ConcatFromSequence", {"s"}, {"y"}, {integer("axis", 0)})}));
  CHECK(run(imported(source), {Array(DType::f32, {0, 0}), floats({1, 2}).reshaped({1, 2})}) ==
        std::vector<double>{1, 2});
}
