/* `make install` into a staging folder, used from there as a stranger would. */
#include "support/shell.h"

TestSuite(install, .init = enter_sandbox, .fini = leave_sandbox);

#define MAKE "MAKEFLAGS= make -C '" BUILD "' DESTDIR=\"$PWD/stage\" "
#define STAGED "export LD_LIBRARY_PATH=\"$PWD/stage" LIBDIR "\"; "

#define FLAGS                                                                                    \
    "$(PKG_CONFIG_SYSROOT_DIR=$PWD/stage PKG_CONFIG_PATH=$LD_LIBRARY_PATH/pkgconfig pkg-config " \
    "--cflags --libs opdock)"

/* One test, since two installs at once would link the same files. */
Test(install, works_from_pkg_config_and_keeps_an_edited_ini)
{
    assert_exits(0, MAKE "install");
    assert_exits(0, STAGED "'stage" BINDIR "/opdock' plugins --json --config 'stage" SYSCONFDIR
                           "/opdock.ini'");
    assert_contains(out, in_sandbox("stage" LIBDIR "/opdock/gemm_cpu.so"));
    cr_assert_null(strstr(out, "\"enabled\": true, \"loaded\": false"));

    assert_exits(0,
                 STAGED COMPILER " '" SOURCE "/examples/first_convolution.c' " FLAGS " && ./a.out");
    cr_assert_str_eq(out, "0 4 4 0\n");
    assert_exits(0, STAGED COMPILER " '" SOURCE "/examples/train.c' " FLAGS
                                    " -lm && ./a.out | cut -d ' ' -f 4");
    const double first = strtod(out, NULL),
                 last = strtod(memrchr(out, '\n', strlen(out) - 1), NULL);
    cr_assert(first > 1 && last < 0.1, "the loss went from %g to %g", first, last);

    assert_exits(0, "echo '; mine' >>'stage" SYSCONFDIR "/opdock.ini'");
    assert_exits(0, MAKE "install && " MAKE "uninstall");
    assert_exits(0, "find stage ! -type d -exec tail -n 1 {} +");
    cr_assert_str_eq(out, "; mine\n");
}
