// expect: reduce_sum
// expect: axis is out of range
// expect: Shape<2, 3>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  return static_cast<int>(item(sum<2>(a)));
}
