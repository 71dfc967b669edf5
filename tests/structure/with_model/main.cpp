#include <iostream>

#include "least.hpp"
#include "model.hpp"

int main() {
  model::Model normalised(model::load_weights());
  least::Model smaller(least::load_weights());
  std::cout << normalised(tenon::Tensor<float, 1, 1>{1})(0, 0) << ' '
            << smaller(tenon::Tensor<float, 1, 2>{1, 5})(0, 1) << '\n';
}
