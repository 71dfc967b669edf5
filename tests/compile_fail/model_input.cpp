// expect: "model"
// expect: wrong tensor for an input
// expect: Shape<1, 8, 8, 3>
// expect: Shape<1, 3, 8, 8>
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto net = graph([](Graph& g) { return relu(input<float, 1, 3, 8, 8>(g, "image")); });

int main() {
  Model<net> model;
  Tensor<float, 1, 8, 8, 3> image;
  Tensor y = model(image);
}
