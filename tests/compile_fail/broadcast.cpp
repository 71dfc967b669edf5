// expect: "add"
// expect: shapes do not broadcast
// expect: Shape<2, 3>
// expect: Shape<4>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  Tensor<float, 4> b;
  Tensor c = sum(a + b);
}
