// Sessions that generate machine code. This is the one header that needs LLVM.
#pragma once

#include <tenon/jit/jit.hpp>
#include <tenon/runtime.hpp>
