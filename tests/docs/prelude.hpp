// What the code in the manual takes for granted.
#pragma once

#include <algorithm>
#include <iostream>
#include <vector>

#include <doctest/doctest.h>

#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>
#include <tenon/train.hpp>

#undef assert
#define assert CHECK

using namespace tenon;
