// Corners of ONNX Runtime's operators and of ONNX's newest, beyond their recorded cases.

#include <bit>

#include <tenon/grad.hpp>

#include "models.hpp"

using namespace models;

namespace {

using Values = std::vector<double>;

proto::Node of_onnx_runtime(proto::Node made) {
  made.domain = "com.microsoft";
  return made;
}

Values slopes_of_sum(const Graph& graph, const Array& x) {
  const Array slopes = evaluate(grad(graph, {"x"}), {x})[1];
  Values values;
  for (Index i = 0; i < slopes.size(); ++i) values.push_back(slopes.get<double>(i));
  return values;
}

} // namespace

TEST_CASE("a running product has a slope at its zeros") {
  proto::Model source =
      model(graph({typed("x", {"4"})}, {node("CumProd", {"x", "axis"}, {"y"})}), 26);
  add_weight(source, "axis", Array::of<Index>({}, {0}));
  // The sum is a + ab + abc + abcd.
  CHECK(slopes_of_sum(imported(source), floats({2, 0, 3, 5})) == Values{1, 38, 0, 0});
  CHECK(slopes_of_sum(imported(source), floats({2, 0, 3, 0})) == Values{1, 8, 0, 0});
}

TEST_CASE("a saved BitCast keeps the bits of every kind of number") {
  using Limits = std::numeric_limits<float>;
  const Vec<float> numbers{
      0.0F, -0.0F, Limits::denorm_min(), Limits::min(),       0.99999994F,
      1,    -3.5F, Limits::max(),        -Limits::infinity(), Limits::quiet_NaN()};
  Values bits;
  for (const float number : numbers) bits.push_back(std::bit_cast<std::uint32_t>(number));
  const auto to = [](DType dtype) { return integer("to", proto::to_data_type(dtype)); };
  proto::Model saved = detail::export_model(imported(
      model(graph({typed("x", {"n"})}, {node("BitCast", {"x"}, {"bits"}, {to(DType::i32)}),
                                        node("BitCast", {"bits"}, {"back"}, {to(DType::f32)}),
                                        node("BitCast", {"back"}, {"y"}, {to(DType::u32)})}),
            26)));
  CHECK(run(imported(saved), {floats(numbers)}) == bits);
  saved.metadata.clear();
  CHECK(run(imported(saved), {floats(numbers)}) == bits);
}

TEST_CASE("ONNX Runtime's domain need not be imported") {
  const proto::Node sum = of_onnx_runtime(node("BiasAdd", {"x", "x", "x"}, {"y"}));
  CHECK(run(imported(model(graph({typed("x", {"1"})}, {sum}))), {floats({2})}) == Values{6});
}

TEST_CASE("options that are not implemented are refused by name") {
  const auto load = [](const proto::Node& only) {
    return imported(
        model(graph({typed("x", {"1", "2", "6"}), typed("w", {"6", "6"})}, {only}), 29));
  };
  CHECK_FAILS(load(of_onnx_runtime(node("Attention", {"x", "w"}, {"y"},
                                        {integer("num_heads", 1), integer("do_rotary", 1)}))),
              "'do_rotary' is not supported");
  CHECK_FAILS(load(of_onnx_runtime(
                  node("GroupQueryAttention", {"x"}, {"y"}, {text("k_quant_type", "PER_TENSOR")}))),
              "a quantised cache is not supported");
  CHECK_FAILS(load(node("DequantizePacked", {"x"}, {"y"}, {text("format", "gguf:iq1_s")})),
              "format 'gguf:iq1_s' of DequantizePacked");
}
