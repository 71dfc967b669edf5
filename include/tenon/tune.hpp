// Choosing each layer's kernel by timing it on this machine.
#pragma once

#include <tenon/runtime.hpp>

#include <tenon/bench/tune.hpp>
