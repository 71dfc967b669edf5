// Softmax, norms, attention, pads, gathers, scatters and recurrent layers as the planner lowers
// them, against the reference evaluator.
#include <algorithm>
#include <string>

#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/ops/indexed.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

class Trial {
public:
  explicit Trial(unsigned seed) : random_(seed) {}

  Index between(Index low, Index high) { return random_.between(low, high); }

  Ints shape(Index rank, Index low, Index high) { return random_.numbers(rank, low, high); }

  /// A weight or an input, stored with its axes in any order. Integers are from 0 to 3.
  Var operand(IntSpan shape, DType dtype = DType::f32) {
    Ints order = detail::iota(0, shape.size());
    if (between(0, 1) == 0) std::shuffle(order.begin(), order.end(), random_.engine);
    Ints stored = shape;
    for (Index axis = 0; axis < shape.size(); ++axis) stored[order[axis]] = shape[axis];
    const Array array =
        support::random_array(dtype, stored, static_cast<unsigned>(random_.engine()));
    const std::string name = "x" + std::to_string(graph_.size());
    if (!inputs_.empty() && between(0, 1) == 0) return transpose(graph_.param(name, array), order);
    inputs_.push_back(array);
    return transpose(graph_.input(name, dtype, stored), order);
  }

  /// Also checks that `kernel` ran, and no reference loop.
  void check(Span<Var> results, const char* kernel) {
    for (Index i = 0; i < results.size(); ++i) graph_.output("y" + std::to_string(i), results[i]);
    Profile profile;
    const Vec<Array> actual = Session(graph_).run(inputs_, {}, &profile);
    const Vec<Array> expected = evaluate(graph_, inputs_);
    for (Index i = 0; i < results.size(); ++i)
      support::check_close(actual[i].view(), expected[i].view(), 2e-5);
    std::string kernels;
    for (const ProfileEvent& event : profile) kernels += event.kernel + " ";
    CHECK(kernels.find(kernel) != std::string::npos);
    CHECK(kernels.find("reference") == std::string::npos);
  }

private:
  support::Dice random_;
  Graph graph_;
  Vec<Array> inputs_;
};

template <class Body> void for_each_trial(unsigned count, const Body& body) {
  for (unsigned seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    body(trial);
  }
}

} // namespace

TEST_CASE("softmax, norms and argmax along any axis of any layout") {
  for_each_trial(30, [](Trial& trial) {
    Ints shape = trial.shape(trial.between(1, 4), 1, 5);
    const Index axis = trial.between(0, shape.size() - 1);
    shape[axis] = trial.between(16, 40);
    const Var x = trial.operand(shape);
    const Var scale = trial.operand(shape.span().from(trial.between(0, shape.size())));
    const Var bias = trial.operand(shape.span().from(axis));
    const NormOptions options{.axis = static_cast<int>(axis)};
    trial.check(
        {softmax(x, axis), exp(log_softmax(x * 3, axis)), layer_norm(x, scale, bias, options),
         rms_norm(x, scale, options), argmax(x, axis),
         argmin(trial.operand(shape, trial.between(0, 1) == 0 ? DType::u8 : DType::i32), axis)},
        "softmax");
  });
}

TEST_CASE("attention with broadcast heads and masks") {
  for_each_trial(20, [](Trial& trial) {
    const Ints sizes = trial.shape(4, 1, 20);
    const Var query = trial.operand({2, 3, sizes[0], sizes[1]});
    const Var key = trial.operand({2, 1, sizes[2], sizes[1]});
    const Var value = trial.operand({sizes[2], sizes[3]});
    const Var mask = trial.operand({2, 1, trial.between(0, 1) == 0 ? 1 : sizes[0], sizes[2]});
    trial.check({attention(query, key, value, 0.7), attention(query, key, value, mask, -0.5)},
                "attention");
  });
}

TEST_CASE("padding and cropping in every mode") {
  for_each_trial(40, [](Trial& trial) {
    const Index rank = trial.between(1, 3);
    const Var x = trial.operand(trial.shape(rank, 4, 6), DType::f64);
    const Ints pads = trial.shape(2 * rank, -1, 7);
    trial.check({pad(x, pads, static_cast<PadMode>(trial.between(0, 3)), 2.5)}, "copy");
  });
}

TEST_CASE("gathers and scatters of every kind") {
  for_each_trial(30, [](Trial& trial) {
    const DType index_type = trial.between(0, 1) == 0 ? DType::i32 : DType::i64;
    const Var x = trial.operand(trial.shape(3, 4, 7));
    const Index axis = trial.between(0, 2);
    const Var slices = trial.operand(trial.shape(trial.between(0, 2), 1, 5), index_type);
    const Var elements = trial.operand(trial.shape(3, 1, 4), index_type) - 2;
    const Var tuples = trial.operand({x.extent(0), trial.between(1, 2)}, index_type);
    const Var picked = gather_nd(x, tuples);
    const auto combine = static_cast<Combine>(trial.between(0, 4));
    trial.check(
        {gather(x, slices, axis), gather(x, x.graph().integers({-2}), axis),
         gather_elements(x, elements, axis), picked, gather_nd(x, tuples, 1),
         exp(scatter_elements(x * 2, elements, trial.operand(elements.shape()), axis, combine)),
         scatter_nd(x, tuples, trial.operand(picked.shape()), combine)},
        "scatter");
  });
}

TEST_CASE("recurrent layers") {
  for_each_trial(18, [](Trial& trial) {
    const Index gates = Ints{1, 3, 4}[trial.between(0, 2)];
    const Ints sizes = trial.shape(2, 1, 4);
    const Index inputs = trial.between(1, 20);
    const Index size = trial.between(1, 20);
    const Var x = trial.operand({sizes[0], sizes[1], inputs});
    const Var w = trial.operand({gates * size, inputs});
    const Var r = trial.operand({gates * size, size});
    const Var bias = trial.operand({2 * gates * size});
    const Var h = trial.operand({sizes[1], size});
    Graph& g = x.graph();
    const Var y = gates == 1 ? rnn(x, w, r, bias, h)
                  : gates == 3
                      ? g.add(ops::gru, {x, w, r, bias, h}, {true})
                      : g.add(ops::lstm, {x, w, r, bias, h, trial.operand({sizes[1], size})});
    trial.check({y, y.result(1), y.result(gates == 4 ? 2 : 1)}, "recurrent");
  });
}
