// expect: "mul"
// expect: element types differ
// expect: Of<float
// expect: Of<int
#include <tenon/tenon.hpp>

using namespace tenon;

int main() {
  Tensor<float, 3> a;
  Tensor<int, 3> b;
  a = a * b;
}
