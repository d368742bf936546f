/* Past a limit, and when the machine gives out: a quick refusal, and nothing lost. */
#include "../support/onnx.h"
#include "files.h"

TestSuite(limits, .init = enter_sandbox, .fini = leave_sandbox);

/* 1 GB and 20 s of processor time. A sanitizer needs terabytes of addresses. */
#ifdef __SANITIZE_ADDRESS__
#define CAPPED "ulimit -t 60; opdock --threads 1 "
#else
#define CAPPED "export OPENBLAS_NUM_THREADS=1; ulimit -v 1000000; ulimit -t 20; opdock --threads 1 "
#endif

static void assert_model_refused(const char *text, const char *words)
{
    write_model("m.onnx", text, false);
    assert_complains(1, words, CAPPED "run m.onnx");
}

Test(limits, small_files_that_claim_much_are_refused_under_a_cap)
{
    write_npy("x.npy", 1, "{'descr': '<f4', 'fortran_order': False, 'shape': (250000000000,)}", "",
              0);
    assert_complains(1, "is truncated", CAPPED "run sum -i input0=x.npy");
    assert_model_refused("const w f32 250000000000 1; out w", "but it has 4");
    assert_model_refused("const w f32 1,1,1,1,1,1,1,1,1 1; out w", "9 axes, and the limit is 8");
    assert_model_refused("const s s64 2 1000000000,1000000000; ConstantOfShape s -> y; out y",
                         "2^48");
    assert_model_refused(
        "const s s64 1 250000000000; ConstantOfShape s -> z; Exp z -> e; Shape e -> l; "
        "Reshape z e -> y; out y",
        "too large to work out");
    assert_model_refused(
        "const s s64 1 250000000000; ConstantOfShape s -> z; Exp z -> e; ReduceMean e -> y; out y",
        "out of memory");
    assert_model_refused("const a s64 - 1; const b s64 - 1000000000000; Range a b a -> y; out y",
                         "node 'y' (Range): out of memory");
    assert_complains(1, "2^48", CAPPED "explain sum -i input0=65536x65536x65536x65536");
    assert_exits(1,
                 "yes '; remark' | head -c 2000000 >big.ini; " CAPPED "plugins --config big.ini");
    assert_exits(1, CAPPED "plugins --config /dev/zero");
    assert_exits(2, "opdock plugins --threads 1025");
}

Test(limits, so_are_deep_nesting_and_too_many_nodes)
{
    write_text("make.py",
               "def part(field, body):\n"
               "    size = bytes(len(body) >> 7 * i & 127 | 128 * (i < 3) for i in range(4))\n"
               "    return bytes([field << 3 | 2]) + size + body\n"
               "graph = b''\n"
               "for _ in range(5000):\n"
               "    graph = part(1, part(5, part(6, graph)))\n"
               "open('deep.onnx', 'wb').write(part(7, graph))\n"
               "graph = part(1, b'') * 300000 + part(12, b'')\n"
               "open('long.onnx', 'wb').write(part(7, graph) + part(8, b''))\n");
    assert_complains(1, "nested over 256 deep", "python3 make.py; " CAPPED "explain deep.onnx");
    assert_complains(1, "300000 nodes", CAPPED "explain long.onnx");
}

static void assert_untouched(void)
{
    assert_exits(0, "cat y.npy; ls -A | grep -c opdock- || true");
    cr_assert_str_eq(out, "earlier0\n");
}

Test(limits, a_full_disk_a_closed_pipe_or_an_interrupt_leaves_the_earlier_output)
{
    save("x.npy", tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 400, 400)));
    write_model("m.onnx", "in x f32 1,1,400,400; Neg x -> y; Exp x -> z; out y z", false);
    write_text("y.npy", "earlier");
    assert_complains(1, "cannot write", "ulimit -f 8; opdock run m.onnx -i x=x.npy -o y=y.npy");
    assert_untouched();
    assert_complains(1, "No space left", "opdock run m.onnx -i x=x.npy -o y=y.npy -o z=/dev/full");
    assert_untouched();
    assert_exits(0, "opdock run m.onnx -i x=x.npy -o y=y.npy -o z=/dev/stdout | true");
    assert_untouched();
    assert_exits(1, "opdock explain m.onnx >/dev/full");

    /* It waits to open the pipe, with the first file begun. */
    write_text(
        "stop.py",
        "import glob, signal, subprocess, time\n"
        "child = subprocess.Popen('exec opdock run m.onnx -i x=x.npy -o y=y.npy -o z=pipe',\n"
        "    shell=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))\n"
        "while not glob.glob('.opdock-*'):\n"
        "    time.sleep(0.01)\n"
        "child.send_signal(signal.SIGINT)\n"
        "assert child.wait() == -signal.SIGINT\n");
    assert_exits(0, "mkfifo pipe && python3 stop.py");
    assert_untouched();
}

Test(limits, a_tuning_file_past_the_size_limit_stays_as_it_was)
{
    write_text("t.ini", "[runtime]\ntuning_file = winners");
    assert_exits(0, "opdock tune sum -i input0=8 --config t.ini && "
                    "for i in $(seq 200); do echo '# A comment, which is kept.'; done >>winners && "
                    "cp winners before");
    assert_complains(1, "File too large",
                     "ulimit -f 4; opdock tune sum -i input0=16 --config t.ini");
    assert_exits(0, "cmp winners before && test ! -e winners.new");
}

Test(limits, names_from_a_model_stay_text)
{
    write_model("m.onnx",
                "in x f32 2; Neg x -> \"\\\033[2J\xff\n%n; Exp \"\\\033[2J\xff\n%n -> y; out y",
                false);
    assert_prints("\"\\\\x1b[2J", "opdock explain m.onnx");
    assert_exits(0, "opdock bench m.onnx --trace t.json --json");
    assert_json("j['nodes'][0]['name'] == json.load(open('t.json'))['traceEvents'][0]['name'] == "
                "chr(34) + chr(92) + chr(27) + '[2J' + chr(0xfffd) + chr(10) + '%n'");
}
