// Checks and times your own kernels beside a Tenon expression. It needs no other library.
#pragma once

#include <tenon/runtime.hpp>

#include <tenon/bench/compare_kernels.hpp>
