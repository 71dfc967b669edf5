// Models that take and fill structs.
#include <array>

#include <boost/hana/adapt_struct.hpp>
#include <boost/hana/define_struct.hpp>
#include <doctest/doctest.h>

#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

constexpr auto tracker = graph([](Graph& g) {
  const auto target = input<float, 1, 2>(g, "target");
  const auto position = input<float, 1, 2>(g, "robot/position:0");
  const auto total = state<float, 1, 2>(g, "total");
  const auto error = (target - position) * param<float, 2>(g, "pid.gain");
  param<float, 3>(g, "unused");
  update(total, total + error);
  output(g, "new", error + total + param<float>(g, "offset"));
  output(g, "error", error);
});

constexpr auto scaled = graph([](Graph& g) {
  const auto x = input<float, dynamic<0>>(g, "x");
  output(g, "y", x - input<float, dynamic<0>>(g, "shift"));
});

struct Robot {
  float position_0[2];
};
struct Seen {
  BOOST_HANA_DEFINE_STRUCT(Seen, (Robot, robot), (Tensor<float, 1, 2>, target));
};
struct Wanted {
  BOOST_HANA_DEFINE_STRUCT(Wanted, (View<float, Shape<1, 2>, Strides<4, 2>>, error),
                           (std::array<float, 2>, new_));
};
struct Gain {
  BOOST_HANA_DEFINE_STRUCT(Gain, (Tensor<float, 2>, pid_gain));
};
struct Tuning {
  BOOST_HANA_DEFINE_STRUCT(Tuning, (float, offset), (Tensor<float, 2>, pid_gain),
                           (Tensor<float, 3>, unused));
};
struct Memory {
  BOOST_HANA_DEFINE_STRUCT(Memory, (std::array<float, 2>, total));
};
struct Rows {
  BOOST_HANA_DEFINE_STRUCT(Rows, (Array, shift), (std::array<float, 2>, x));
};
struct Result {
  BOOST_HANA_DEFINE_STRUCT(Result, (Tensor<float, 2>, y));
};

std::string mistake_in(Span<detail::NamedPort> ports, Span<detail::Member> members) {
  return std::string(detail::MemberMatch("output", ports, members, true).mistake.view());
}

} // namespace

BOOST_HANA_ADAPT_STRUCT(Robot, position_0);

TEST_CASE("members are inputs, outputs, weights and state by name, in any order") {
  Model<tracker> model(Tuning{100, {2, 3}, {}});
  float errors[4] = {};
  const Seen seen{{{1, 2}}, {5, 7}};
  Wanted wanted{View<float, Shape<1, 2>, Strides<4, 2>>(errors), {}};
  model(seen, wanted);
  CHECK(std::to_array(errors) == std::array<float, 4>{8, 0, 15, 0});
  CHECK(wanted.new_ == std::array<float, 2>{108, 115});
  CHECK(model.state<Memory>().total == std::array<float, 2>{8, 15});

  model.set_state(Memory{{1000, 2000}});
  model.set_weights(Gain{{1, -1}});
  model(seen, wanted);
  CHECK(wanted.new_ == std::array<float, 2>{1104, 2095});
}

TEST_CASE("a bounded model checks the names during compilation, and the sizes in each call") {
  BoundedModel<scaled, up_to(dynamic<0>, 4)> model;
  Result result;
  model(Rows{Array::of<float>({2}, {1, 2}), {10, 30}}, result);
  CHECK(result.y(1) == 28);
  CHECK_THROWS_AS(model(Rows{Array(DType::f32, {3}), {}}, result), Error);
}

TEST_CASE("a member that does not fit is named") {
  const Ints pair{2};
  const auto member = [&](const char* name) {
    return detail::Member{name, true, false, true, DType::f32, pair};
  };
  const detail::NamedPort port{"a.b", DType::f32, {1, 2}};
  CHECK(mistake_in({port}, {member("a_b")}).empty());
  CHECK(mistake_in({port}, {}) ==
        "the struct has no member for the output a.b, which is float32[1,2]");
  CHECK(mistake_in({port}, {member("a_b"), member("c")}) == "the member c matches no output");

  detail::Member odd = member("a_b");
  odd.is_typed = true;
  CHECK(mistake_in({port}, {odd}) ==
        "the member a_b is float32[2], but the output a.b is float32[1,2]");
  odd = member("a_b");
  odd.dtype = DType::f64;
  CHECK(mistake_in({port}, {odd}).starts_with("the member a_b is float64[2]"));
  odd = member("a_b");
  odd.is_writable = false;
  CHECK(mistake_in({port}, {odd}).starts_with("the member a_b is read-only"));

  // An exact name is taken first. Any other must leave no choice.
  const detail::NamedPort exact{"a_b", DType::f32, {2}};
  const detail::NamedPort similar{"a/b", DType::f32, {2}};
  CHECK(detail::MemberMatch("output", {port, exact}, {member("a_b"), member("a_b_")}, true)
            .member_of.span() == Ints{1, 0}.span());
  CHECK(mistake_in({port, similar}, {member("a_b"), member("a_b_")}).ends_with("another name too"));
}
