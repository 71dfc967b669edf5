// expect: "reshape"
// expect: element count changes
// expect: Shape<2, 3>
// expect: Shape<7>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  Tensor b = reshape<7>(a);
}
