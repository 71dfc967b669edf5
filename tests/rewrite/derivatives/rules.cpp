// Every derivative rule, against finite differences.
#include <tenon/ops/cumulative.hpp>

#include "cases.hpp"

using namespace cases;
using detail::concatenated;

namespace {

Var run_time_list(Case& t, IntSpan values) {
  return t.given(Array::of<Index>({values.size()}, values), false);
}

struct Geometry {
  Ints window, strides, pads, dilations, space;

  Geometry(Case& t, Index axes)
      : window(t.picks(axes, 1, 3)), strides(t.picks(axes, 1, 3)), pads(t.picks(2 * axes, 0, 2)),
        dilations(t.picks(axes, 1, 2)) {
    for (Index i = 0; i < axes; ++i)
      space.push_back((window[i] - 1) * dilations[i] + t.pick(1, axes == 3 ? 2 : 5));
  }
};

Var random_conv(Case& t) {
  const Geometry g(t, t.pick(1, 3));
  const Index groups = t.pick(1, 3);
  const Index inputs = t.pick(1, 2);
  const Var x = t.input(concatenated({t.pick(1, 2), groups * inputs}, g.space));
  const Var w = t.weight(concatenated({groups * t.pick(1, 2), inputs}, g.window));
  return t.graph.add(ops::conv, {x, w}, {g.strides, g.pads, g.dilations, groups});
}

Var random_pool(Case& t, const Op& op, Var (*before)(Case&, Var) = nullptr) {
  Geometry g(t, t.pick(1, 2));
  // Every window must hold an element.
  for (Index i = 0; i < g.pads.size(); ++i) {
    g.pads[i] = std::min(g.pads[i], g.window[i % g.window.size()] / 2);
    g.space[i % g.window.size()] += 1;
  }
  Var x = t.input(concatenated(t.picks(2, 1, 3), g.space));
  if (before != nullptr) x = before(t, x);
  const bool rounds_up = t.flip();
  if (op == ops::max_pool)
    return t.graph.add(op, {x}, {g.strides, g.pads, g.dilations, g.window, rounds_up});
  return t.graph.add(op, {x}, {g.strides, g.pads, g.dilations, g.window, rounds_up, t.flip()});
}

/// The gradients of a nonlinear function of `y`, to be differentiated again.
Var first_derivatives(Case& t, Var y) {
  Vec<Var> sources;
  for (const NodeId id : concatenated(t.graph.inputs(), t.graph.params()))
    sources.push_back({t.graph, id});
  Vec<Var> flat;
  for (const Var gradient : gradients(sin(y), sources)) flat.push_back(reshape(gradient, {-1}));
  return concat(flat, 0);
}

} // namespace

TEST_CASE("functions of one operand") {
  const auto check = [](const Op& op, double centre, double radius) {
    check_derivatives(
        std::string(op.name),
        [&](Case& t) { return t.graph.add(op, {t.input(t.shape(t.pick(0, 3)), centre, radius)}); },
        4);
  };
  for (const Op* op :
       {&ops::neg,  &ops::abs,   &ops::sign,      &ops::floor,     &ops::ceil,    &ops::round,
        &ops::exp,  &ops::sin,   &ops::cos,       &ops::atan,      &ops::sinh,    &ops::cosh,
        &ops::tanh, &ops::asinh, &ops::erf,       &ops::relu,      &ops::sigmoid, &ops::softplus,
        &ops::silu, &ops::gelu,  &ops::gelu_tanh, &ops::hard_swish})
    check(*op, 0, 4);
  for (const Op* op : {&ops::tan, &ops::asin, &ops::acos, &ops::atanh}) check(*op, 0, 0.9);
  for (const Op* op : {&ops::sqrt, &ops::log, &ops::acosh}) check(*op, 3, 1.9);
}

TEST_CASE("functions that broadcast") {
  for (const Op* op : {&ops::add, &ops::sub, &ops::mul, &ops::div, &ops::mod, &ops::fmod, &ops::pow,
                       &ops::min, &ops::max}) {
    check_derivatives(std::string(op->name), [&](Case& t) {
      const Ints whole = t.shape(3);
      const Var a = t.input(t.part_of(whole), *op == ops::pow ? 2.5 : 0, 2);
      return t.graph.add(*op, {a, t.input(t.part_of(whole), t.flip() ? 1 : -1, 0.7)});
    });
    if (op->function == detail::Function::mod || op->function == detail::Function::fmod) continue;
    check_derivatives(
        std::string(op->name) + " of one value twice",
        [&](Case& t) {
          const Var x = t.input({3}, 2);
          return t.graph.add(*op, {x, x});
        },
        2);
  }
  check_derivatives("literal powers", [](Case& t) { return pow(t.input({4}), t.pick(0, 5)); });
  check_derivatives("integer powers", [](Case& t) {
    const Var base = t.input({6});
    return pow(base, abs(t.indices({6}, 3)));
  });
  for (const Op* op : {&ops::where, &ops::clip}) {
    check_derivatives(std::string(op->name), [&](Case& t) {
      const Ints whole = t.shape(3);
      const Var first = t.input(t.part_of(whole));
      const Var second = t.input(t.part_of(whole), -0.3);
      return t.graph.add(
          *op, {*op == ops::where ? first > 0 : first, second, t.input(t.part_of(whole), 0.3)});
    });
  }
}

TEST_CASE("reductions") {
  for (const Op* op :
       {&ops::reduce_sum, &ops::reduce_mean, &ops::reduce_prod, &ops::reduce_min, &ops::reduce_max})
    check_derivatives(std::string(op->name), [&](Case& t) {
      const Var x = t.input(t.shape(3));
      const Ints axes = t.flip() ? Ints{t.pick(-3, 2)} : Ints{0, t.pick(1, 2)};
      return t.graph.add(*op,
                         {x, t.pick(0, 2) == 0 ? run_time_list(t, axes) : t.graph.integers(axes)});
    });
  check_derivatives(
      "products with zeros",
      [](Case& t) {
        return prod(t.given(Array::of<double>({3, 3}, {2, 3, 4, 0, 3, 4, 0, 0, 4})), {1});
      },
      2);
  check_derivatives("norms", [](Case& t) {
    const Var x = t.input(t.shape(2));
    return t.flip() ? sqrt(sum(x * x, {1})) : pow(sum(pow(abs(x), 3), {0}), 1. / 3);
  });
  check_derivatives("fft", [](Case& t) {
    const Var x = reshape(t.input({2, t.pick(1, 5), 2}), {2, -1, 2});
    return t.flip() ? fft(x) : ifft(x);
  });
  check_derivatives("rfft", [](Case& t) { return rfft(t.input({2, t.pick(1, 6)})); });
  check_derivatives("irfft", [](Case& t) {
    const Index length = t.pick(1, 6);
    return irfft(t.input({2, length / 2 + 1, 2}), length);
  });
  check_derivatives("weighted gather", [](Case& t) {
    const Var x = t.input({3, 3});
    const Ints taps{t.pick(1, 10), 2};
    const Var indices = t.indices(taps, 3);
    const Var weights = t.input(taps);
    return weighted_gather(x, indices, weights, t.pick(0, 1));
  });
  check_derivatives("cumsum", [](Case& t) {
    const Var x = t.input(t.shape(3));
    return cumsum(x, t.pick(0, 2));
  });
  check_derivatives("cumprod", [](Case& t) {
    const Var x = t.input(t.shape(3), 1, 0.5);
    return t.graph.add(ops::cumprod, {x}, ops::Axis{t.pick(0, 2)});
  });
  check_derivatives("log_cumsum_exp", [](Case& t) {
    const Var x = t.input(t.shape(3), 0, 3);
    return t.graph.add(ops::log_cumsum_exp, {x}, ops::Axis{t.pick(0, 2)});
  });
  check_derivatives(
      "range",
      [](Case& t) {
        const Var start = t.input({}, 0, 0.1);
        const Var limit = t.input({}, 3.5, 0.1);
        return range(start, limit, t.input({}, 1, 0.05));
      },
      2);
}

TEST_CASE("moving elements") {
  check_derivatives("reshape and transpose", [](Case& t) {
    const Var x = t.input(t.shape(3));
    return flatten(transpose(x, t.flip() ? Ints{2, 0, 1} : Ints{1, 0, 2}), t.pick(0, 3));
  });
  check_derivatives(
      "expand",
      [](Case& t) {
        const Ints whole = t.shape(3);
        const Var x = t.input(t.part_of(whole));
        const Ints target = t.part_of(whole);
        return expand(x, t.flip() ? run_time_list(t, target) : t.graph.integers(target));
      },
      24);
  check_derivatives(
      "slice",
      [](Case& t) {
        const Var x = t.input(t.picks(3, 2, 5));
        Vec<Var> operands{x};
        const Ints steps = t.flip() ? Ints{1, 1} : Ints{t.flip() ? -2 : -1, 2};
        for (const Ints& list :
             {t.picks(2, -4, 1), t.picks(2, -1, 6), Ints{-1, t.pick(0, 1)}, steps})
          operands.push_back(t.pick(0, 4) == 0 ? run_time_list(t, list) : t.graph.integers(list));
        return t.graph.add(ops::slice, operands);
      },
      60);
  check_derivatives("neighbouring slices and concat", [](Case& t) {
    const Var x = t.input({2, 7});
    Vec<Var> parts{t.input({2, 2})};
    for (Index start = t.pick(0, 1); start < 7; start += t.pick(1, 3))
      parts.insert(t.pick(0, parts.size()), sin(slice(x, 1, start, start + 2)));
    parts.push_back(slice(transpose(slice(x, 0, 0, 2)), 0, 0, 2));
    return concat(parts, 1);
  });
  check_derivatives(
      "pad",
      [](Case& t) {
        const Var x = t.input(t.picks(2, 3, 5));
        const Ints amounts = t.picks(4, -1, 2);
        const Var pads = t.flip() ? run_time_list(t, amounts) : t.graph.integers(amounts);
        return t.graph.add(ops::pad, {x, pads, t.input({})}, {static_cast<PadMode>(t.pick(0, 3))});
      },
      40);
}

TEST_CASE("gathers and scatters, with repeated indices") {
  check_derivatives(
      "gather",
      [](Case& t) {
        const Ints shape = t.shape(3);
        const Index axis = t.pick(0, 2);
        const Var x = t.input(shape);
        if (t.pick(0, 2) == 0)
          return gather(x, t.graph.scalar(DType::i64, t.flip() ? -1 : 0), axis);
        return gather(x, t.indices(t.shape(t.pick(0, 2)), shape[axis]), axis);
      },
      24);
  check_derivatives("gather_elements", [](Case& t) {
    const Var x = t.input({3, 3});
    const Var indices = t.indices(t.picks(2, 1, 3), 3);
    return gather_elements(x, indices, t.pick(0, 1));
  });
  check_derivatives("gather_nd", [](Case& t) {
    const Var x = t.input({2, 2, 3, 2});
    const Var indices = t.indices({2, 4, t.pick(1, 2)}, 2);
    return gather_nd(x, indices, t.pick(0, 1));
  });
  for (const Combine how :
       {Combine::replace, Combine::add, Combine::mul, Combine::min, Combine::max}) {
    check_derivatives(
        "scatter_elements",
        [&](Case& t) {
          const Var x = t.input({3, 3});
          const Ints shape = t.picks(2, 2, 3);
          const Var indices = t.indices(shape, 3);
          const Var updates = t.input(shape);
          return scatter_elements(x, indices, updates, t.pick(0, 1), how);
        },
        6);
    check_derivatives(
        "scatter_nd",
        [&](Case& t) {
          const Var x = t.input({3, 2});
          const Var indices = t.indices({5, 1}, 3);
          return scatter_nd(x, indices, t.input({5, 2}), how);
        },
        6);
  }
}

TEST_CASE("products, convolutions and pooling") {
  check_derivatives(
      "matmul",
      [](Case& t) {
        const Ints batch = t.shape(2);
        const Ints sizes = t.shape(3);
        const Var a = t.input(concatenated(t.part_of(batch), {sizes[0], sizes[1]}));
        if (t.flip()) return linear(a, t.weight({sizes[2], sizes[1]}));
        return matmul(a, t.input(concatenated(t.part_of(batch), {sizes[1], sizes[2]})));
      },
      40);
  check_derivatives("conv", random_conv, 60);
  check_derivatives(
      "conv_transpose",
      [](Case& t) {
        Geometry g(t, t.pick(1, 2));
        for (Index& amount : g.pads) amount -= 1;
        for (Index& extent : g.space) extent += 2;
        const Index groups = t.pick(1, 3);
        const Index channels = groups * t.pick(1, 2);
        const Var x = t.input(concatenated({t.pick(1, 2), channels}, g.space));
        const Var w = t.weight(concatenated({channels, t.pick(1, 2)}, g.window));
        return t.graph.add(ops::conv_transpose, {x, w}, {g.strides, g.pads, g.dilations, groups});
      },
      40);
  check_derivatives("max_pool", [](Case& t) { return random_pool(t, ops::max_pool); }, 40);
  check_derivatives(
      "a bias and a relu under a max pool",
      [](Case& outer) {
        return random_pool(outer, ops::max_pool, [](Case& t, Var x) {
          Ints shape = Ints::filled(x.rank() - 1, 1);
          const Index axis = t.pick(0, 1);
          shape[axis] = t.inputs[0].shape()[1 + axis];
          return relu(x + t.weight(shape));
        });
      },
      24);
  check_derivatives("average_pool", [](Case& t) { return random_pool(t, ops::average_pool); }, 80);
}

TEST_CASE("the backward operators have derivatives too") {
  check_derivatives("conv", [](Case& t) { return first_derivatives(t, random_conv(t)); });
  check_derivatives("max_pool",
                    [](Case& t) { return first_derivatives(t, random_pool(t, ops::max_pool)); });
  check_derivatives("max_pool_select", [](Case& t) {
    const Var pooled = random_pool(t, ops::max_pool);
    const Var other = t.input(t.inputs[0].shape());
    return detail::internals(t.graph).add_encoded(ops::max_pool_select, {pooled.operand(0), other},
                                                  pooled->attributes);
  });
}

TEST_CASE("softmax, norms and attention") {
  for (const Op* op : {&ops::softmax, &ops::log_softmax})
    check_derivatives(std::string(op->name), [&](Case& t) {
      const Var x = t.input(t.shape(3), 0, 3);
      return t.graph.add(*op, {x}, {t.pick(0, 2)});
    });
  check_derivatives(
      "layer_norm and rms_norm",
      [](Case& t) {
        const Ints shape = t.picks(3, 2, 4);
        const NormOptions options{.axis = static_cast<int>(t.pick(0, 2)), .epsilon = 0.125F};
        const Var x = t.input(shape);
        const Var scale = t.weight(t.part_of(shape));
        if (t.flip()) return rms_norm(x, scale, options);
        return layer_norm(x, scale, t.weight(t.part_of(shape)), options);
      },
      24);
  check_derivatives("batch_norm, alone and folded into a convolution", [](Case& t) {
    Var x = t.input({2, 3, 4});
    if (t.flip()) x = conv(x, t.weight({3, 3, t.pick(1, 4)}));
    Vec<Var> operands{x};
    for (int i = 0; i < 4; ++i) operands.push_back(t.weight({3}, i == 3 ? 2 : 0));
    return t.graph.add(ops::batch_norm, operands, {0.125});
  });
  check_derivatives("attention", [](Case& t) {
    const Var query = t.input({2, 2, 3, 4});
    if (t.pick(0, 3) == 0) return attention(query, query, query, 0.5);
    const Var key = t.input({2, 1, 5, 4});
    const Var value = t.input({2, 1, 5, 2});
    return t.flip() ? attention(query, key, value, 0.5)
                    : attention(query, key, value, t.input({3, 5}), 0.5);
  });
}

TEST_CASE("recurrent cells") {
  for (const Op* op : {&ops::rnn, &ops::gru, &ops::lstm})
    check_derivatives(
        std::string(op->name),
        [&](Case& t) {
          const Index gates = *op == ops::rnn ? 1 : *op == ops::gru ? 3 : 4;
          Vec<Var> operands{t.input({t.pick(1, 4), 2, 3}), t.weight({gates * 2, 3}),
                            t.weight({gates * 2, 2}), t.weight({gates * 4}), t.input({2, 2})};
          if (*op == ops::lstm) operands.push_back(t.input({2, 2}));
          const Var all =
              *op == ops::gru ? t.graph.add(*op, operands, {t.flip()}) : t.graph.add(*op, operands);
          const Var last = all.result(all->result_count - 1);
          return t.flip() ? all * last : last;
        },
        8);
}

TEST_CASE("a long sequence is not unrolled") {
  Case t(0);
  t.graph.output("y", rnn(t.input({600, 1, 1}), t.weight({1, 1}), t.weight({1, 1}), t.weight({2}),
                          t.input({1, 1})));
  const Graph backward = grad(t.graph, {"x0"});
  CHECK(backward.size() < 600);
  CHECK(backward[backward.outputs()[1].id].shape == t.inputs[0].shape());
  const GradientCheck check =
      check_gradients(t.graph, t.inputs, {"x0", "w1"}, {.most_elements = 1});
  CHECK_MESSAGE(check.passed, check.description);
}

TEST_CASE("branches and loops") {
  check_derivatives("if", [](Case& t) {
    const Var x = t.input({3});
    const Vec<Var> results = if_else(
        sum(x) > 0, {x, t.weight({3})},
        [](Span<Var> v) { return Vec<Var>{argmax(v[0]), sin(v[0]) * v[1], v[0]}; },
        [](Span<Var> v) { return Vec<Var>{argmin(v[0]), concat({v[1], v[1]}, 0), exp(v[0])}; });
    return concat({results[1], results[2]}, 0);
  });
  check_derivatives(
      "a loop that stops early, or never starts",
      [](Case& t) {
        const Var trips = t.given(Array::of<Index>({}, {t.pick(0, 5)}));
        const Vec<Var> state{t.graph.scalar(DType::i64, 0), t.given(t.numbers({3}), false),
                             t.graph.scalar(DType::f64, 1)};
        const Vec<Var> constants{t.weight({3}), t.weight({6, 3})};
        const Vec<Var> results =
            loop(trips, state, constants, [](Var i, Span<Var> now, Span<Var> given) {
              const Var next = sin(now[1] * given[0] + gather(given[1], i)) * now[2];
              return Vec<Var>{now[0] < 3, now[0] + 1, next, now[2] + mean(next), next * now[1]};
            });
        return concat({results[1] * results[2], reshape(results[3], {-1})}, 0);
      },
      20);
  check_derivatives("a loop whose state grows", [](Case& t) {
    Graph body;
    body.input("i", DType::i64, {});
    const Var list = body.input("list", DType::f64, {unknown, 2});
    body.output("goes_on", body.scalar(DType::boolean, true));
    body.output("longer", concat({list, sin(sum(list, {0}, Reduced::keep))}, 0));
    const Var trips = t.graph.scalar(DType::i64, t.pick(0, 3));
    return t.graph.add(ops::loop, {trips, t.graph.scalar(DType::boolean, true), t.input({2, 2})},
                       {1}, {&body, 1});
  });
  check_derivatives(
      "a branch and a loop inside a loop",
      [](Case& t) {
        const auto twice = [](Var x, const auto& next) {
          return loop(x.graph().scalar(DType::i64, 2), {x}, {},
                      [&](Var i, Span<Var> now, Span<Var>) {
                        return Vec<Var>{i.graph().scalar(DType::boolean, true), next(i, now[0])};
                      })[0];
        };
        return twice(t.input({3}), [&](Var i, Var x) {
          return if_else(
              i == 0, {x}, [](Span<Var> v) { return Vec<Var>{v[0] * v[0]}; },
              [&](Span<Var> v) {
                return Vec<Var>{twice(v[0], [](Var, Var y) { return sin(y); })};
              })[0];
        });
      },
      4);
}
