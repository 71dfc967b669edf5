#include <doctest/doctest.h>

#include <tenon/core/array.hpp>

using namespace tenon;

TEST_CASE("arrays count against the memory limit for as long as they live") {
  set_memory_limit(3'000'000);
  {
    const Array first(DType::u8, {2'000'000});
    CHECK_THROWS_WITH_AS(Array(DType::u8, {1'500'000}),
                         "out of memory: 1500000 bytes were needed beside 2000000 in use, and the "
                         "limit is 3000000",
                         Error);
    CHECK_NOTHROW(Array(DType::u8, {1'000'000}));
  }
  CHECK_NOTHROW(Array(DType::u8, {3'000'000}));
  set_memory_limit(0);
}

TEST_CASE("by default, more than the machine has is refused") {
  CHECK_THROWS_AS(Array::uninitialized(DType::u8, {memory_limit() + 1}), Error);
}
