// Expressions and models as Google Benchmarks. Link with that library.
#pragma once

#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

#include <tenon/bench/add_benchmark.hpp>
