// Softmax, norms, attention, pads, gathers, scatters and recurrent layers as the planner lowers
// them, against the reference evaluator.
#include "trial.hpp"

using namespace tenon;
using support::for_each_trial;
using support::Trial;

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
  for_each_trial(30, [](Trial& trial) {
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
                      ? g.add(ops::gru, {x, w, r, bias, h}, {size % 2 == 0})
                      : g.add(ops::lstm, {x, w, r, bias, h, trial.operand({sizes[1], size})});
    trial.check({y, y.result(1), y.result(gates == 4 ? 2 : 1)}, "recurrent");
  });
}
