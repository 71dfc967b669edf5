// expect: einsum
// expect: extents of one label differ
// expect: Shape<2, 3>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  return static_cast<int>(item(einsum<"ij,jk->">(a, a)));
}
