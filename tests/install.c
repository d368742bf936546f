/* `make install` into a staging folder, used from there as a stranger would. */
#include "cli/files.h"
#include "support/onnx.h"

#include <math.h>

TestSuite(install, .init = enter_sandbox, .fini = leave_sandbox);

#define MAKE "MAKEFLAGS= make -C '" BUILD "' DESTDIR=\"$PWD/stage\" "
#define STAGED "export LD_LIBRARY_PATH=\"$PWD/stage" LIBDIR "\"; "

#define FLAGS                                                                                    \
    "$(PKG_CONFIG_SYSROOT_DIR=$PWD/stage PKG_CONFIG_PATH=$LD_LIBRARY_PATH/pkgconfig pkg-config " \
    "--cflags --libs opdock)"

#define IN_STAGE \
    STAGED "export PKG_CONFIG_SYSROOT_DIR=$PWD/stage PKG_CONFIG_PATH=$LD_LIBRARY_PATH/pkgconfig; "

static void use_the_headers(void)
{
    write_text("all.c", "#include <opdock/graph.h>\n#include <opdock/plugin.h>\n"
                        "int main(void) { return opd_model_describe(NULL) != NULL; }\n");
    assert_exits(0, IN_STAGE "for language in 'c -std=c11' 'c++ -std=c++11'; do " COMPILER
                             " -x $language -pedantic -Wall -Wextra -Werror all.c "
                             "$(pkg-config --cflags --libs opdock-graph) && ./a.out || exit; done");
}

static void use_the_templates(void)
{
    assert_exits(0, IN_STAGE "cp -r 'stage" DOCDIR "/examples/plugin' 'stage" DOCDIR
                             "/examples/operator' . && "
                             "export MAKEFLAGS= && make -C plugin && make -C operator && "
                             "opdock check plugin/pointwise.so && opdock check operator/snake.so");
    assert_exits(1, "readelf -d plugin/pointwise.so | grep 'NEEDED.*opdock'");
    write_text("mine.ini",
               "[plugins]\npath = plugin, operator\nenable = pointwise, snake, " DEFAULT_BACKENDS);
    write_model("m.onnx",
                "in x f32 1,2,1,1; const w f32 1,2,1,1 2,-1; const b f32 1 0.5; Conv x w b -> c; "
                "Relu c -> r; acme/Snake r -> y alpha=2.; out y",
                false);
    save("x.npy", tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 1, 2, 1, 1), VALUES(3, 4)));
    assert_exits(0, "opdock explain m.onnx --config mine.ini --json");
    assert_json("[(n['backend'], n['sources']) for n in j['nodes']] == [('pointwise', "
                "'Conv+Relu'), ('snake', 'Snake')]");
    assert_exits(0, "opdock run m.onnx --config mine.ini -i x=x.npy -o y=y.npy");
    assert_values(load("y.npy", OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1)),
                  VALUES(2.5 + pow(sin(5), 2) / 2), 1e-6);
}

/* Its C, its ini file and its commands, as they stand. */
static void follow_the_tutorial(void)
{
    assert_exits(0, IN_STAGE
                 "block() { sed -n \"/^\\`\\`\\`$1\\$/,/^\\`\\`\\`\\$/{/^\\`/d;p}\" 'stage" DOCDIR
                 "/tutorial.md'; }; block c >mine.c && block ini >opdock.ini && "
                 "block sh | grep -v PREFIX | sh -e");
    assert_contains(out, "mine passed");
    assert_contains(strstr(out, "median ms"), "mine:planes");
}

static void use_the_completion(void)
{
    assert_exits(
        0, "bash -c '. stage" DATADIR "/bash-completion/completions/opdock; "
           "try() { COMP_WORDS=(opdock \"$@\"); COMP_CWORD=$#; _opdock; echo ${COMPREPLY[*]}; }; "
           "try be; try run mat; try check dense; try run conv2d -i fil; try run conv2d -a gro; "
           "try run x --la'");
    cr_assert_str_eq(out, "bench\nmatmul\ndense_simd\nfilter=\ngroups=\n--labels\n");
}

/* With nothing in the environment to point the way. */
static void move_the_prefix(void)
{
    assert_exits(0, "cp -a stage moved && printf '[plugins]\\nenable = reference\\n' "
                    ">'moved" SYSCONFDIR "/opdock.ini' && "
                    "env -i 'moved" BINDIR "/opdock' plugins --json");
    assert_contains(out, in_sandbox("moved" SYSCONFDIR "/opdock.ini"));
    assert_contains(out, in_sandbox("moved" LIBDIR "/opdock/reference.so"));
    assert_json("[p['name'] for p in j['backends'] if p['loaded']] == ['reference']");
}

static void use_cmake_and_cxx(void)
{
    assert_exits(0, "export MAKEFLAGS= && cmake -S '" SOURCE "/tests/cmake' -B cxx "
                    "-Dopdock_DIR=\"$PWD/moved" LIBDIR "/cmake/opdock\" && cmake --build cxx");
    write_text("cxx/opdock.ini", "[plugins]\npath = .\nenable = times\n");
    assert_exits(0, "env -i OPDOCK_CONFIG=cxx/opdock.ini cxx/program");
    cr_assert_str_eq(out, "3 -6 9 12\n");
}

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

    use_the_headers();
    use_the_templates();
    follow_the_tutorial();
    use_the_completion();
    move_the_prefix();
    use_cmake_and_cxx();

    assert_exits(0, "echo '; mine' >>'stage" SYSCONFDIR "/opdock.ini'");
    assert_exits(0, MAKE "install && " MAKE "uninstall");
    assert_exits(0, "find stage ! -type d -exec tail -n 1 {} +");
    cr_assert_str_eq(out, "; mine\n");
}
