/* The CPU quota, from folders that stand for /proc/self and for the hierarchies. */
#include "../../core/machine/cgroup.h"

#include "../support/shell.h"

TestSuite(cgroup, .init = enter_sandbox, .fini = leave_sandbox);

Test(cgroup, version_1_is_found_wherever_it_is_mounted)
{
    static const char *const controllers[] = {"cpu", "cpu,cpuacct", "cpuacct,cpu"};
    for (size_t i = 0; i < sizeof controllers / sizeof *controllers; i++) {
        assert_exits(0,
                     "c=%s; mkdir -p $c/pod/box && echo 250000 >$c/pod/cpu.cfs_quota_us && "
                     "echo -1 >$c/pod/box/cpu.cfs_quota_us && "
                     "echo 100000 | tee $c/pod/cpu.cfs_period_us >$c/pod/box/cpu.cfs_period_us && "
                     "printf '5:cpuset:/\\n4:%%s:/pod/box\\n' $c >cgroup && "
                     "echo \"30 25 0:26 / $PWD/$c rw shared:9 - cgroup cgroup rw,$c\" >mountinfo",
                     controllers[i]);
        cr_assert_eq(cgroup_cap_threads(64, "."), 3, "%s", controllers[i]);
        cr_assert_eq(cgroup_cap_threads(2, "."), 2);
    }
}

Test(cgroup, version_2_is_found_in_a_container_that_sees_only_its_own_part)
{
    assert_exits(0, "mkdir -p fs/job && echo 'max 100000' >fs/cpu.max && "
                    "echo '400000 100000' >fs/job/cpu.max && echo 0::/docker/abc/job >cgroup && "
                    "echo \"30 25 0:26 /docker/abc $PWD/fs rw - cgroup2 none rw\" >mountinfo");
    cr_assert_eq(cgroup_cap_threads(64, "."), 4);
    write_text("fs/job/cpu.max", "max 100000\n");
    cr_assert_eq(cgroup_cap_threads(64, "."), 64);
    cr_assert_eq(cgroup_cap_threads(64, "absent"), 64);
}
