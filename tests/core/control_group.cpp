#include <doctest/doctest.h>

#include <tenon/core/system/control_group.hpp>

#include "support/paths.hpp"

using namespace tenon::detail::control_group;

TEST_CASE("a group of version 2 has the least limit of itself and its ancestors") {
  const support::ScratchFolder root;
  root.write("proc/self/cgroup", "0::/user.slice/a:b/job\n");
  root.write("sys/fs/cgroup/user.slice/a:b/job/memory.max", "max\n");
  root.write("sys/fs/cgroup/user.slice/a:b/other/memory.max", "5\n");
  CHECK(memory_share(root.path()) == no_limit);
  root.write("sys/fs/cgroup/memory.max", "9000\n");
  CHECK(memory_share(root.path()) == 9000);
  root.write("sys/fs/cgroup/user.slice/a:b/job/memory.max", "7000\n");
  CHECK(memory_share(root.path()) == 7000);
  root.write("sys/fs/cgroup/user.slice/memory.max", "3000\n");
  CHECK(memory_share(root.path()) == 3000);
  root.write("proc/self/cgroup", "0::/../elsewhere\n");
  CHECK(memory_share(root.path()) == no_limit);
}

TEST_CASE("a group of version 1 is found where its controller is mounted") {
  const support::ScratchFolder root;
  root.write("proc/self/cgroup", "5:cpu:/small\n4:blkio,memory:/docker/1/job\n0::/\n");
  root.write("proc/self/mountinfo",
             "37 36 0:33 / /cpu rw - cgroup cgroup rw,cpu\n"
             "39 36 0:36 /docker/12 /other rw - cgroup cgroup rw,blkio,memory\n"
             "40 36 0:36 /docker/1 /my\\040groups rw shared:9 - cgroup cgroup rw,blkio,memory\n");
  for (const char* unrelated : {"cpu", "other", "my groups/small"})
    root.write(unrelated + std::string("/memory.limit_in_bytes"), "5\n");
  root.write("my groups/job/memory.limit_in_bytes", "8000\n");
  CHECK(memory_share(root.path()) == 8000);
  root.write("my groups/memory.limit_in_bytes", "6000\n");
  CHECK(memory_share(root.path()) == 6000);
  root.write("my groups/job/memory.stat", "cache 1\nhierarchical_memory_limit 4000\nrss 2\n");
  CHECK(memory_share(root.path()) == 4000);
}

TEST_CASE("without /proc, a container's limit is still found") {
  const support::ScratchFolder root;
  CHECK(memory_share(root.path()) == no_limit);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
  CHECK(memory_share(root.path()) == 2000);
}
