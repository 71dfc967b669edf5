// expect: matmul
// expect: inner extents differ
// expect: Shape<2, 3>
// expect: Shape<4, 5>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  Tensor<float, 4, 5> b;
  Tensor<float, 2, 5> c = relu(matmul(a, b)) + 1;
}
