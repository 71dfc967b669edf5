// A shared library with an emitted model that has the name of one in the program.
#include "policy.hpp"

void run_other_policy(const float* x, float* y) {
  policy::Model model(policy::load_weights());
  model(tenon::view<5, 3>(x), tenon::view<1, 5, 2>(y));
}
