// expect: "slice"
// expect: bounds are out of range
// expect: Shape<2, 3>
// expect: Slice<1, 1, 5, 1>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  slice<1, 1, 5>(a.view()) = 0;
}
