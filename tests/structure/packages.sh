#!/usr/bin/env bash
# Uses Tenon in each way that it is packaged, from outside the checkout. FetchContent sees what has
# been committed.
#
#   packages.sh BUILD_FOLDER
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$root/examples/consumer" "$root/tests/structure/with_model" "$scratch"
cd "$scratch"

prints() {
  local printed
  printed=$("$2")
  echo "$2: $printed"
  [[ $printed == "$1" ]]
}

build_project() {
  cmake -G Ninja -S "$1" -B "$2" --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:3}"
  cmake --build "$2"
}

cmake --install "$build" --prefix installed >/dev/null
mv installed moved
build_project consumer found -DCMAKE_PREFIX_PATH="$scratch/moved"
prints "322 0" found/consumer

build_project with_model emitted -DCMAKE_PREFIX_PATH="$scratch/moved" -DCASES="$root/tests/cases"
prints "9 2" emitted/with_model

build_project consumer fetched -DTENON_GIT_URL="$root"
prints "322 0" fetched/consumer
if [[ $(grep -c '"file"' fetched/compile_commands.json) -ne 1 ]] ||
  grep -E -- ' -(W|march)' fetched/compile_commands.json; then
  echo "As a subproject, Tenon adds targets or flags" >&2
  exit 1
fi

"$root/tests/structure/package_search.sh"

read -ra flags < <(PKG_CONFIG_PATH=moved/share/pkgconfig pkg-config --cflags --libs tenon)
c++ "${flags[@]}" consumer/main.cpp -o with_pkg_config
prints "322 0" ./with_pkg_config

# Two translation units, one with the optional parts, must link.
echo '#include <tenon/tenon.hpp>' >other.cpp
c++ -std=c++20 -I"$root/single_include" -c other.cpp -DTENON_WITH_ONNX
c++ -std=c++20 -I"$root/single_include" consumer/main.cpp other.o -o with_single_header
prints "322 0" ./with_single_header

cpack --config "$build/CPackConfig.cmake" -B packages >/dev/null
dpkg-deb --contents packages/*.deb | grep '/usr/bin/tenon$'
tar -tf packages/*.tar.gz | grep '/include/tenon/tenon.hpp$'
