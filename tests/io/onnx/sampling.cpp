// The operators that the importer keeps whole: their kernels against their expansions, which the
// reference evaluator runs, and at sizes where an expansion would not fit in memory.
#include <limits>

#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/runtime.hpp>

#include "models.hpp"

using namespace models;

namespace {

/// One node, whose first operand has symbolic extents if `is_open`.
Graph single(const std::string& type, Span<Array> operands,
             const std::vector<proto::Attribute>& attributes, const Names& outputs = {"y"},
             bool is_open = false) {
  proto::Model made = model(graph({}, {node(type, {}, outputs, attributes)}, outputs), 22);
  for (const Array& operand : operands) {
    Names& names = made.graph.nodes[0].inputs;
    names.push_back(operand.has_value() ? detail::join('x', names.size()) : "");
    if (operand.has_value() && names.size() > 1) add_weight(made, names.back(), operand);
  }
  Names shape;
  for (const Index extent : operands[0].shape())
    shape.push_back(is_open ? detail::join('n', shape.size()) : std::to_string(extent));
  made.graph.inputs.push_back(typed("x0", shape, operands[0].dtype()));
  return imported(made);
}

/// Also after saving, which must keep the node whole.
void check_kernel(const Graph& loaded, const Array& x, const std::string& kernel) {
  const Vec<Array> expected = evaluate(loaded, {x});
  Profile profile;
  const Vec<Array> actual = Session(imported(detail::export_model(loaded))).run({x}, {}, &profile);
  for (Index i = 0; i < expected.size(); ++i)
    support::check_close(actual[i].view(), expected[i].view(), 2e-5);
  std::string kernels;
  for (const ProfileEvent& event : profile) kernels += event.kernel + " ";
  CHECK_MESSAGE(kernels.find(kernel) != std::string::npos, kernels);
}

Array spread(IntSpan shape, double low, double high, unsigned seed) {
  const Array array = support::random_array(DType::f32, shape, seed);
  for (float& x : array.values<float>()) x = static_cast<float>(low + (x + 1) / 2 * (high - low));
  return array;
}

} // namespace

TEST_CASE("RoiAlign and GridSample, over the edges and beside an infinity") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    support::Dice dice(seed);
    const Array x = spread({2, dice.pick<Index>({1, 3, 41}), 4, 5}, -2, 1, seed);
    if (seed % 3 == 0) x.set(7, std::numeric_limits<float>::infinity());
    const Array regions = spread({3, 4}, seed % 4 == 0 ? -12 : -2, seed % 4 == 0 ? 14 : 7, seed);
    check_kernel(single("RoiAlign", {x, regions, list({1, 0, 1})},
                        {integer("output_height", dice.between(1, 2)), integer("output_width", 2),
                         integer("sampling_ratio", dice.between(0, 2)),
                         text("mode", dice.pick({"avg", "max"})),
                         text("coordinate_transformation_mode",
                              dice.pick({"half_pixel", "output_half_pixel"}))}),
                 x, "roi_align");
    const Array grid = spread({2, 2, 3, 2}, -1.6, 1.6, seed);
    grid.set(0, seed % 2 == 0 ? -1 : std::numeric_limits<float>::quiet_NaN());
    check_kernel(single("GridSample", {x, grid},
                        {integer("align_corners", dice.between(0, 1)),
                         text("padding_mode", dice.pick({"zeros", "border"}))}),
                 x, "grid_sample");
  }
}

TEST_CASE("a region of any size takes no longer than the image, and its sample is checked") {
  const Array x = spread({1, 1, 4, 4}, 1, 1, 0);
  const auto run_on = [&](float reach, Index sample) {
    const Array region = Array::of<float>({1, 4}, {-reach, -reach, reach, reach});
    return Session(single("RoiAlign", {x, region, list({sample})}, {})).run({x})[0].get<double>(0);
  };
  // Of 2,000 points along each side, those from -1 to 4 read the image.
  CHECK(run_on(1000, 0) * 2000 * 2000 == doctest::Approx(6 * 6));
  for (const float reach : {1e9F, 1e15F, 1e30F}) CHECK(run_on(reach, 0) < 1e-12);
  CHECK_THROWS_WITH_AS(run_on(1, 1), doctest::Contains("out of range"), Error);
}

TEST_CASE("RoiAlign is saved in the last opset for which ONNX Runtime has it") {
  const Graph aligned =
      single("RoiAlign", {spread({1, 1, 4, 4}, 1, 1, 0), Array(DType::f32, {1, 4}), list({0})}, {});
  CHECK(detail::export_model(aligned).opsets[0].version == 21);
}

TEST_CASE("a resize shrinks one axis before it stretches another") {
  constexpr Index length = 20000; // whose square is 1.6 GB of floats
  const Index limit = memory_limit();
  set_memory_limit(Index{100} << 20);
  for (const bool is_open : {false, true}) {
    for (const Index axis : {0, 1}) {
      const Array x = spread({axis == 0 ? length : 1, axis == 0 ? 1 : length}, 3, 3, 0);
      const Graph loaded =
          single("Resize", {x, {}, {}, list({x.shape()[1], x.shape()[0]})},
                 {text("mode", "linear"), integer("antialias", 1)}, {"y"}, is_open);
      support::check_close(Session(loaded).run({x})[0].view(),
                           x.reshaped({x.shape()[1], x.shape()[0]}).view());
    }
  }
  set_memory_limit(limit);
}

TEST_CASE("recurrent layers with lengths, bounds, peepholes and other activations") {
  for (unsigned seed = 0; seed < 18; ++seed) {
    CAPTURE(seed);
    support::Dice dice(seed);
    const Index gates = Ints{1, 3, 4}[seed % 3];
    const Index size = dice.between(1, 11);
    const Array x = spread({4, 3, 2}, -1, 1, seed);
    Vec<Array> operands{x,
                        spread({1, gates * size, 2}, -1, 1, 1),
                        spread({1, gates * size, size}, -1, 1, 2),
                        spread({1, 2 * gates * size}, -1, 1, 3),
                        Array(),
                        spread({1, 3, size}, -1, 1, 4)};
    if (dice.one_in(2)) operands[4] = Array::of<std::int32_t>({3}, {4, 1, 3});
    if (gates == 4) operands.append({operands[5], spread({1, 3 * size}, -1, 1, 5)});
    proto::Attribute activations = attribute("activations", Kind::strings);
    activations.strings = {"HardSigmoid", dice.pick({"Relu", "Tanh"}), "Sigmoid"};
    proto::Attribute bound = attribute("clip", Kind::f);
    bound.f = 1.5;
    std::vector attributes{activations, bound,
                           text("direction", dice.pick({"forward", "reverse"}))};
    if (gates > 1)
      attributes.push_back(
          integer(gates == 3 ? "linear_before_reset" : "input_forget", dice.between(0, 1)));
    check_kernel(single(Names{"RNN", "GRU", "LSTM"}[seed % 3], operands, attributes,
                        gates == 4 ? Names{"y", "h", "c"} : Names{"y", "h"}),
                 x, "recurrent_variant");
  }
}

TEST_CASE("Col2Im") {
  const Array columns = spread({2, 12, 30}, -1, 1, 1);
  check_kernel(single("Col2Im", {columns, list({5, 12}), list({2, 3})},
                      {integers("strides", {2, 1}), integers("pads", {1, 0, 0, 2}),
                       integers("dilations", {1, 2})}),
               columns, "overlap_add");
}
