// expect: "conv"
// expect: window is larger than the input
// expect: Shape<1, 1, 2, 2>
// expect: Shape<1, 1, 3, 3>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 1, 1, 2, 2> x;
  Tensor<float, 1, 1, 3, 3> w;
  Tensor y = conv(x, w);
}
