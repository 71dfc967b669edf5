// The operators that most models and rules use.
#pragma once

#include <tenon/ops/attention.hpp>
#include <tenon/ops/axes.hpp>
#include <tenon/ops/conv.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/norm.hpp>
#include <tenon/ops/pad.hpp>
#include <tenon/ops/pool.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/slice.hpp>
#include <tenon/ops/transpose.hpp>
