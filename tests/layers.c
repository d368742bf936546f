/* scripts/layers.py, on trees with one fault each. */
#include "../conformance/random.h"
#include "support/shell.h"

TestSuite(layers, .init = enter_sandbox, .fini = leave_sandbox);

Test(layers, each_kind_of_fault_is_named)
{
    static const char *const faults[][2] = {
        {"echo '#include \"../registry.h\"' >util/list.c", "core/util/list uses core/registry"},
        {"echo '#include \"select.h\"' >core/desc.c; echo '#include \"desc.h\"' >core/select.h",
         "a cycle: "},
        {"printf 'void opd_f(void)\\n{\\n}\\n' >runtime/context.c; echo ' opd_f();' >core/desc.c",
         "core/desc uses core/context"},
        {"echo '#include \"../common/util.h\"' >plugins/reference/a.c", "against the layers"},
        {"echo '#include \"../core/desc.h\"' >cli/main.c", "cli/main uses core/desc"},
        {"seq 2000 >core/desc.c", "must stay under 2000"}};
    for (int i = 0; i < COUNT(faults); i++) {
        assert_exits(1,
                     "mkdir -p %d/core/util %d/plugins/reference %d/cli && cd %d && %s; "
                     "python3 '" SOURCE "/scripts/layers.py' .",
                     i, i, i, i, faults[i][0]);
        assert_contains(err, faults[i][1]);
    }
}
