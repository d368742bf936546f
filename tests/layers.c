/* scripts/layers.py, on trees with one fault each. */
#include "../conformance/random.h"
#include "support/shell.h"

TestSuite(layers, .init = enter_sandbox, .fini = leave_sandbox);

Test(layers, each_kind_of_fault_is_named)
{
    static const char *const faults[][2] = {
        {"echo '#include \"../core/registry.h\"' >util/list.c", "util/list uses core/registry"},
        {"echo '#include \"../core/desc.h\"' >ops/a.c", "ops/a uses core/desc"},
        {"echo '#include \"select.h\"' >core/desc.c; echo '#include \"desc.h\"' >core/select.h",
         "a cycle: "},
        {"printf 'void opd_f(void)\\n{\\n}\\n' >runtime/context.c; echo ' opd_f();' >core/desc.c",
         "core/desc uses runtime/context"},
        {"echo '#include \"../common/util.h\"' >plugins/reference/a.c", "against the layers"},
        {"echo '#include \"../core/desc.h\"' >cli/main.c", "cli/main uses core/desc"},
        {"seq 5000 >core/config/ini.c", "must stay under 5000"},
        {"seq -f cli/%g.c 27 | xargs touch", "cli has 27 files"}};
    for (int i = 0; i < COUNT(faults); i++) {
        assert_exits(1,
                     "mkdir %d && cd %d && mkdir -p core/config util ops runtime plugins/reference "
                     "cli && %s; "
                     "python3 '" SOURCE "/scripts/layers.py' .",
                     i, i, faults[i][0]);
        assert_contains(err, faults[i][1]);
    }
}
