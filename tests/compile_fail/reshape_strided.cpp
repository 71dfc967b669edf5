// expect: "reshape"
// expect: a strided view needs a copy
// expect: Shape<3, 2>
// expect: Strides<1, 3>
// expect: Shape<6>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  reshape<6>(transpose(a.view())) = 1;
}
