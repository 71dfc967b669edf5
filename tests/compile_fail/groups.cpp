// expect: "conv"
// expect: groups do not divide channels
// expect: Shape<1, 6, 8>
// expect: Shape<4, 2, 3>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 1, 6, 8> x;
  Tensor<float, 4, 2, 3> w;
  Tensor y = conv<{.groups = 3}>(x, w);
}
