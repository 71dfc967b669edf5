// expect: this operator has no deriv
// expect: "mystery"
#include <tenon/grad.hpp>

constexpr tenon::Op mystery{
    .name = "mystery", .infer = [](tenon::Inference& in) { in.result(in[0].dtype, in[0].shape); }};

constexpr auto net =
    tenon::graph([](tenon::Graph& g) { return g.add(mystery, {tenon::input<float, 3>(g, "x")}); });

constexpr auto backward = tenon::grad<"x">(net);
