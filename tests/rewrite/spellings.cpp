// What the default pipeline makes of the spellings that exporters write, and what it leaves alone.
#include <limits>

#include "examples.hpp"

using namespace support;

namespace {

Var dense(Var x, std::string_view name, Index width) {
  const Var product = matmul(x, weight(x.graph(), Text(name, ".weight"), {x.extent(-1), width}));
  return weight(x.graph(), Text(name, ".bias"), {width}) + product;
}

Var heads(Var x) { return transpose(reshape(x, {2, 5, 2, 4}), {0, 2, 1, 3}); }

Var with_batch_norm(Var x) {
  Graph& g = x.graph();
  const Index channels = x.extent(1);
  const Var scale = weight(g, "scale", {channels});
  const Var bias = weight(g, "bias", {channels});
  const Var mean = weight(g, "mean", {channels});
  return batch_norm(x, scale, bias, mean, exp(weight(g, "log_variance", {channels})));
}

} // namespace

TEST_CASE("activations are recognised after a product, without their scales being folded") {
  Graph g;
  const Var x = dense(floats(g, "x", {3, 4}), "fc", 8);
  const Var half = g.param("half", Array::of<float>({}, {0.5F}));
  CHECK(optimized_work(x * (erf(x / 1.4142135) + 1) * half) == "matmul add gelu");
  CHECK(optimized_work(x * 0.5 * (1 + tanh(0.7978846 * (x + 0.044715 * pow(x, 3))))) ==
        "matmul add gelu_tanh");
  CHECK(optimized_work(sigmoid(x) * x) == "matmul add silu");
  CHECK(optimized_work(x * min(max(x + 3, 0), 6) / 6) == "matmul add hard_swish");
  CHECK(optimized_work(min(max(x, 0), 6)) == "matmul add clip");
  CHECK(optimized_work(x * (erf(x / 1.41) + 1) * 0.5) == "matmul add div erf add mul mul");
}

TEST_CASE("norms are recognised with their scale and bias") {
  Graph g;
  const Var x = floats(g, "x", {g.symbol("n"), 5, 8});
  const Var scale = weight(g, "scale", {8});
  const Var bias = weight(g, "bias", {8});
  const auto normalised = [](Var value, Index axis) {
    return value / sqrt(mean(pow(value, 2), {axis}, Reduced::keep) + 1e-5);
  };
  const Var centred = x - mean(x, {-1}, Reduced::keep);
  CHECK(optimized_work(normalised(centred, -1) * scale + bias) == "layer_norm");
  CHECK(optimized_work(scale * normalised(x, -1)) == "rms_norm");
  CHECK(optimized_work(normalised(x, 1)) == "mul reduce_mean add sqrt div");
  CHECK(optimized_work(normalised(x - mean(x, {1}, Reduced::keep), -1)) ==
        "reduce_mean sub rms_norm");
}

TEST_CASE("attention is recognised wherever its scale is") {
  Graph g;
  const Var q = floats(g, "q", {2, 5, 4});
  const Var k = floats(g, "k", {2, 6, 4});
  const Var v = floats(g, "v", {2, 6, 3});
  const Var mask = floats(g, "mask", {2, 1, 6});
  const Var scores = matmul(q, transpose(k));
  CHECK(optimized_work(matmul(softmax(scores), v)) == "attention");
  CHECK(optimized_work(matmul(softmax(scores / 3 + mask), v)) == "attention");
  CHECK(optimized_work(matmul(softmax(matmul(q * 0.7, transpose(k) * 0.7)), v)) == "attention");
  CHECK(optimized_work(matmul(softmax(where(mask < 0, scores * 0.3, -3e38)), v)) ==
        "less where attention");
  const Var guarded = softmax(scores);
  CHECK(optimized_work(matmul(where(is_nan(guarded), 0, guarded), v)) == "safe_attention");
  CHECK(optimized_work(matmul(softmax(scores, 1), v)) == "transpose matmul softmax matmul");
}

TEST_CASE("products of one input become one, biases included") {
  Graph g;
  const Var x = floats(g, "x", {2, 5, 8});
  const Var q = heads(dense(x, "q", 8));
  const Var k = heads(matmul(x, weight(g, "k.weight", {8, 8})));
  const Var v = heads(dense(x, "v", 8));
  CHECK(optimized_work(attention(q, k, v, 0.5)) ==
        "matmul add slice slice slice reshape transpose reshape transpose reshape transpose "
        "attention");
}

TEST_CASE("batch norm, scales and biases fold into a convolution") {
  Graph g;
  const Var x = floats(g, "x", {1, 4, 5, 5});
  const Var w = weight(g, "w", {4, 2, 3, 3});
  const Var b = weight(g, "b", {4});
  CHECK(optimized_work(relu(with_batch_norm(conv(x * 2, w, b, {.groups = 2})) / 3 - 1)) ==
        "conv add relu");
  CHECK(optimized_work(with_batch_norm(conv_transpose(x, w, {.groups = 2}))) ==
        "conv_transpose add");
  const Var shared = conv(x, w, {.groups = 2});
  CHECK(optimized_work(with_batch_norm(shared) + shared) == "conv batch_norm add");
}

TEST_CASE("padding folds only where it cannot show") {
  Graph g;
  const Var x = floats(g, "x", {1, 2, 4, 4});
  const Var w = weight(g, "w", {3, 2, 3, 3});
  const Ints border{0, 0, 1, 1, 0, 0, 1, 0};
  const double lowest = -std::numeric_limits<double>::infinity();
  CHECK(optimized_work(conv(pad(x, border), w, {.pad = 1})) == "conv");
  CHECK(optimized_work(conv(pad(x, border, PadMode::constant, 1), w)) == "pad conv");
  CHECK(optimized_work(conv(pad(x, border, PadMode::reflect), w)) == "pad conv");
  CHECK(optimized_work(average_pool(pad(x, border))) == "average_pool");
  CHECK(optimized_work(max_pool(pad(x, border))) == "pad max_pool");
  CHECK(optimized_work(max_pool(pad(x, border, PadMode::constant, lowest))) == "max_pool");
}

TEST_CASE("transposes around channels-last layers cancel") {
  Graph g;
  const Var x = floats(g, "x", {2, 3, 4, 5});
  const Var last = transpose(conv(x, weight(g, "w1", {6, 3, 1, 1})), {0, 2, 3, 1});
  const Var first = transpose(relu(last + weight(g, "b", {6})), {0, 3, 1, 2});
  CHECK(optimized_work(conv(first, weight(g, "w2", {2, 6, 1, 1}))) == "conv add relu conv");
}

TEST_CASE("a chain of products is regrouped when that is cheaper, and allowed") {
  const RewriteOptions allowed{.may_change_special_values = true};
  Graph g;
  const Var a = floats(g, "a", {8, 8});
  const Var b = floats(g, "b", {8, 8});
  g.output("y", matmul(matmul(a, b), floats(g, "v", {8, 1})));
  CHECK(text_of(optimize(g)) == text_of(g));
  CHECK(text_of(optimize(g, allowed)) == R"(%0: float32[8,8] = input "a"
%1: float32[8,8] = input "b"
%2: float32[8,1] = input "v"
%3: float32[8,1] = matmul(%1, %2)
%4: float32[8,1] = matmul(%0, %3)
output "y" = %4
)");
  Graph layers;
  const Var x = floats(layers, "x", {2, 8});
  const Var wide = matmul(x, weight(layers, "up", {8, 16}));
  CHECK(optimized_work(matmul(wide, weight(layers, "down", {16, 8})), allowed) == "matmul");
  const Var narrow = matmul(x, weight(layers, "in", {8, 1}));
  CHECK(optimized_work(matmul(narrow, weight(layers, "out", {1, 8})), allowed) == "matmul matmul");
}

TEST_CASE("a sum over a masked selection needs no dynamic size") {
  Graph g;
  const Var x = floats(g, "x", {7});
  CHECK(optimized_work(sum(compress(x, x < 0))) == "less where reduce_sum reshape");
  const Var table = floats(g, "table", {3, 4});
  CHECK(optimized_work(sum(gather_nd(table, transpose(non_zero(table < 0))))) ==
        "less where reduce_sum reshape");
}

TEST_CASE("identities hold only for the very number, and never drop a broadcast") {
  Graph g;
  const Var x = floats(g, "x", {1, 3});
  CHECK(optimized_work(x * 1 - 0).empty());
  CHECK(optimized_work(x * 1.0000001) == "mul");
  CHECK(optimized_work(x * 0) == "mul");
  CHECK(optimized_work(x - x) == "sub");
  const Index one = detail::to_word(1.0F);
  CHECK(optimized_work(
            x * detail::internals(g).literal_from_words(DType::f32, {2, 1}, {one, one})) == "mul");
  const Var some = floats(g, "some", {unknown});
  const Var others = floats(g, "others", {unknown});
  CHECK(optimized_work(where(g.scalar(DType::boolean, true), some, others)) == "where");
}
