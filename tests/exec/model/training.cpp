#include <doctest/doctest.h>

#include "counting.hpp"
#include "train/classifier.hpp"

TEST_CASE("after the first, a training step allocates nothing") {
  tenon::Trainer trainer(classifier::loss(), {}, tenon::AdamW{}, {.max_gradient_norm = 1});
  const auto batch = classifier::batch();
  const double first = trainer.step(batch);
  const long before = support::allocations_and_locks();
  trainer.set_learning_rate(0.01);
  trainer.step(batch);
  const double third = trainer.step(batch);
  CHECK(support::allocations_and_locks() == before);
  CHECK(third < first);
}
