// expect: "assign"
// expect: cannot write to a broadcast
// expect: Shape<2, 3>
// expect: Strides<0, 1>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 3> row;
  Tensor<float, 2, 3> a;
  broadcast<2, 3>(row.view()) = a;
}
