// expect: "assign"
// expect: shapes differ
// expect: Shape<2, 3>
// expect: Shape<3, 2>
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 2, 3> a;
  a = transpose(a);
}
