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
cp -r "$root/examples/consumer" "$root"/tests/structure/with_* "$scratch"
cd "$scratch"

prints() {
  local printed
  printed=$("${@:2}")
  echo "${*:2}: $printed"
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

# The library and the command pick their kernels, and run on a processor that has no AVX.
build_project with_library linked -DCMAKE_PREFIX_PATH="$scratch/moved"
prints "144 refused" linked/with_library
prints "144 refused" env TENON_ARCH=x86-64 linked/with_library
prints "144 refused" qemu-x86_64 -cpu Nehalem linked/with_library
qemu-x86_64 -cpu core2duo moved/bin/tenon check --backend kernels "$root"/tests/cases/*/*/ | tail -n 1

read -ra flags < <(PKG_CONFIG_PATH=moved/share/pkgconfig pkg-config --cflags --libs tenon-compiled)
c++ with_library/*.cpp "${flags[@]}" -o linked_with_pkg_config
prints "144 refused" ./linked_with_pkg_config

caller=(-DCMAKE_PREFIX_PATH="$scratch/moved" -DCASES="$root/tests/cases")
moved/bin/tenon stream "$root/tests/train/data/policy.onnx" --axis x:0 --block 2 -o streamed.onnx
build_project with_c_caller shared "${caller[@]}" -DTYPE=SHARED -DSTREAMED="$scratch/streamed.onnx"
prints 2 shared/with_c_caller
prints "2 0" shared/with_stream
if readelf --dynamic shared/*.so | grep NEEDED | grep -vE 'lib[cm]\.so|ld-linux'; then
  echo "An emitted library needs others at run time" >&2
  exit 1
fi
build_project with_namesakes namesakes "${caller[@]}"
prints "-3 -7" namesakes/with_namesakes
build_project with_c_caller arm "${caller[@]}" -DTYPE=STATIC -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
prints 2 qemu-aarch64 -L /usr/aarch64-linux-gnu arm/with_c_caller

build_project consumer fetched -DTENON_GIT_URL="$root"
prints "322 0" fetched/consumer
if [[ $(find fetched -name '*.o' | wc -l) -ne 1 ]] ||
  grep '"command".*consumer/main.cpp' fetched/compile_commands.json | grep -E -- ' -(W|march)'; then
  echo "As a subproject, Tenon builds what nothing links, or adds flags" >&2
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
