// What nearly every source file includes.
#pragma once

#include <algorithm>
#include <complex>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <ranges>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
