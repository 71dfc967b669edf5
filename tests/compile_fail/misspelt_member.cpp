// expect: the struct has no member for the input velocity, which is float32[3]
// expect: the member velocty matches no input
// expect: misspelt_member.cpp:25:
#include <boost/hana/define_struct.hpp>

#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto net = graph([](Graph& g) {
  const auto position = input<float, 3>(g, "position");
  output(g, "next", position + input<float, 3>(g, "velocity"));
});

struct Now {
  BOOST_HANA_DEFINE_STRUCT(Now, (Tensor<float, 3>, position), (Tensor<float, 3>, velocty));
};
struct Then {
  BOOST_HANA_DEFINE_STRUCT(Then, (Tensor<float, 3>, next));
};

int main() {
  Model<net> model;
  Then then;
  model(Now{}, then);
}
