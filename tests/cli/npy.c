#include "files.h"

TestSuite(npy, .init = enter_sandbox, .fini = leave_sandbox);

#define COPY "opdock run reorder -i input=in.npy -o output=out.npy"
#define SIX_FLOATS "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }"

Test(npy, every_version_order_and_byte_order_is_read)
{
    for (int i = 0; i < 12; i++) {
        const bool fortran = i & 1, big_endian = i & 2;
        unsigned char data[12 * 4] = {0};
        for (int e = 0; e < 12; e++) {
            const int at = fortran ? e / 6 + e / 2 % 3 * 2 + e % 2 * 6 : e;
            data[4 * at + (big_endian ? 3 : 0)] = (unsigned char)e;
        }
        char dict[100];
        snprintf(dict, sizeof dict, "{'descr': '%ci4', 'fortran_order': %s, 'shape': (2, 3, 2), }",
                 big_endian ? '>' : '<', fortran ? "True" : "False");
        write_npy("in.npy", 1 + i / 4, dict, data, sizeof data);
        assert_exits(0, COPY);
        assert_values(load("out.npy", OPD_DESC(OPD_S32, OPD_ROW_MAJOR, 2, 3, 2)),
                      VALUES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), 0);
    }
}

Test(npy, scalars_empty_arrays_and_pipes_come_through_unchanged)
{
    const opd_desc *descs[] = {&(opd_desc){sizeof(opd_desc), .dtype = OPD_F64},
                               OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 0, 3),
                               OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 300001)};
    for (int i = 0; i < COUNT(descs); i++) {
        save("in.npy", tensor_random(descs[i]));
        assert_exits(0, "cat in.npy | opdock run reorder -i input=/dev/stdin -o output=/dev/stdout "
                        "| cmp - in.npy");
    }
}

Test(npy, a_damaged_file_is_refused_with_the_cause)
{
    static const struct {
        int version;
        const char *dict;
        size_t bytes;
        const char *cause;
    } table[] = {
        {1, SIX_FLOATS, 20, "in.npy is truncated: 2x3 f32 takes 24 bytes, and it has 20"},
        {1, SIX_FLOATS, 28, "goes on after the 24 bytes"},
        {4, SIX_FLOATS, 24, "version 4.0"},
        {1, "{'descr': '<f4', 'shape': (2, 3)}", 24, "lacks 'fortran_order'"},
        {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, -3)}", 24, "expected a size"},
        {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L)}", 24, "by Python 2"},
        {1, "{'descr': '<c8', 'fortran_order': False, 'shape': (3,)}", 24, "NumPy type '<c8'"},
        {1, "{'descr': '|O', 'fortran_order': False, 'shape': (3,)}", 24, "pickled"},
        {1, "{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (6,)}", 24, "named fields"},
        {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1000000, 1000000)}", 24,
         "takes 4000000000000 bytes"}};
    for (int i = 0; i < COUNT(table); i++) {
        write_npy("in.npy", table[i].version, table[i].dict, (char[28]){0}, table[i].bytes);
        assert_complains(1, table[i].cause, COPY);
    }
    static const char *const strangers[][2] = {{"", "is empty"},
                                               {"PK\3\4....", "numpy.savez"},
                                               {"\x93NUMPY\1", "truncated inside its header"},
                                               {"1,2,3\n", "not a .npy file"}};
    for (int i = 0; i < COUNT(strangers); i++) {
        write_text("in.npy", strangers[i][0]);
        assert_complains(1, strangers[i][1], COPY);
    }
    assert_exits(0, "test ! -e out.npy");
}

Test(npy, float64_beside_float32_is_named)
{
    save("x.npy", tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 3, 3)));
    save("w.npy", tensor_random(OPD_DESC(OPD_F64, OPD_NCHW, 1, 1, 3, 3)));
    assert_complains(1, "w.npy holds float64, but x.npy holds float32",
                     "opdock run conv2d -i input=x.npy -i filter=w.npy");
}
