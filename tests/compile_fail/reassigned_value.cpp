// expect: "assign"
// expect: shapes differ
// expect: Shape<1, 4>
// expect: Shape<1, 5>
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto net = graph([](Graph& g) {
  auto x = input<float, 1, 4>(g, "x");
  x = linear(x, param<float, 5, 4>(g, "w"));
  return relu(x);
});

int main() { Model<net> model; }
