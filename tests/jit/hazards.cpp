// Generated code on NaN, infinities, zeros, spikes, ties, large offsets and 16-bit floats, and in
// vectors that the data does not fill.
#include <support/hazards.hpp>

#include "support.hpp"

using namespace support;

namespace {

void check_generated_code(RandomGraph (*make)(unsigned seed), unsigned count) {
  check_hazards(make, count,
                {{.backend = Backend::jit, .jit = shared_jit()},
                 {.threads = 2, .backend = Backend::jit, .jit = shared_jit()},
                 {.jit = shared_jit()},
                 {.threads = 2, .jit = shared_jit()}});
}

} // namespace

TEST_CASE("generated operators on hazardous inputs") { check_generated_code(single_operator, 122); }

TEST_CASE("generated graphs on hazardous inputs") { check_generated_code(floating_graph, 30); }

TEST_CASE("no lane outside the data reaches a reduction") {
  for (const DType dtype : {DType::f32, DType::f64, DType::f16}) {
    for (const Index length : {2, 3, 5, 7, 11}) {
      Graph g;
      const Var a = g.input("a", dtype, {2, length});
      const Var b = g.input("b", dtype, {2, length});
      const Var turned = transpose(g.input("c", dtype, {length, 2}));
      // Each of these is NaN or infinite in a lane of zeros.
      g.output("quotients", sum(a / b, {1}));
      g.output("strided", mean(a / turned));
      g.output("ratios", amax(a * a / (b + b), {1}));
      g.output("inverses", prod(b / a, {1}));
      g.output("logarithms", amin(log(abs(a)), {1}));
      g.output("remainders", sum(fmod(a, b), {1}));
      const Vec<Array> inputs{random_array(dtype, {2, length}, 1),
                              random_array(dtype, {2, length}, 2),
                              random_array(dtype, {length, 2}, 3)};
      INFO(std::string(name_of(dtype)), ", length ", length);
      const Expectation expected(g, inputs);
      expected.check(jit_session(g).run(inputs));
      expected.check(Session(g).run(inputs));
    }
  }
}

TEST_CASE("a product whose lanes overflow is finite if the whole of it is") {
  constexpr Index length = 128;
  Array x = Array::uninitialized(DType::f32, {length});
  for (Index i = 0; i < length; ++i) x.view().set(i, i % 2 == 0 ? 0x1p100 : 0x1p-100);
  Graph g;
  g.output("y", prod(abs(g.input("x", DType::f32, {length}))));
  CHECK(jit_session(g).run({x})[0].get<float>(0) == 1);
}
