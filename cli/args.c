#include "args.h"

#include "report.h"

#include <getopt.h>

static const char usage[] =
    "Usage: opdock COMMAND [OPTIONS]\n"
    "\n"
    "  opdock plugins                each backend: loaded or not, why, and its version\n"
    "  opdock ops [OP]               the operators, or one's slots, attributes and kernels\n"
    "  opdock run TARGET ARGS        compute\n"
    "  opdock explain TARGET ARGS    what would run, and why each other kernel would not\n"
    "  opdock bench TARGET ARGS      time it; --all compares every kernel that accepts\n"
    "  opdock tune TARGET ARGS       time every kernel, and save the winners\n"
    "  opdock check BACKEND|FILE.so  test a backend's kernels against the reference\n"
    "\n"
    "TARGET is an operator's name or a .onnx file. ARGS:\n"
    "  -i SLOT=FILE.npy      an input; except for run, also a shape: input=1x64x56x56[:f32]\n"
    "  -i SLOT=SHAPE:VALUES  an input from a range or a list: index=5:s64:0..7, size=2:s64:3,4\n"
    "  -o SLOT=FILE.npy      an output; a bare -o SLOT asks for it without saving it\n"
    "  -a NAME=VALUE         an operator's attribute: -a strides=2,2 -a activation=relu\n"
    "  --backend A[,B...]    only these backends, in this order; A:KERNEL names one kernel\n"
    "\n"
    "For a model, SLOT is the name of an input or output, and an input may be a PNG or JPEG:\n"
    "  --size HxW            the picture is scaled to cover this, and cropped\n"
    "  --mean R,G,B          subtracted from values in [0, 1]; ImageNet's by default\n"
    "  --deviation R,G,B     which then divides them\n"
    "  --bgr                 the input takes blue first, as OpenCV has it\n"
    "  --seed N              for the model's random operators\n"
    "  --top N               run prints the likeliest classes\n"
    "  --labels FILE         their names, one to a line\n"
    "  --compare             run also runs in f32, and shows the error and where it grows\n"
    "  --keep-f32 A[,B...]   these nodes stay in f32; * and ? are wildcards\n"
    "  --trace FILE          bench writes a Chrome trace\n"
    "\n"
    "For check:\n"
    "  --op OP               only this operator; BACKEND:KERNEL names one kernel\n"
    "  -i, -a, -o SLOT       with --op: only this problem, given as for bench\n"
    "  --cases N             the problems that each kernel is to accept, however long they take\n"
    "  --seed N, --case N    other problems; only the one of that number\n"
    "  --timeout SECONDS     a step that takes longer is a hang (15)\n"
    "  --small               no sizes of real networks, as under an emulator\n"
    "\n"
    "OPTIONS:\n"
    "  --config FILE         the ini file\n"
    "  --threads N           overrides the ini file's threads\n"
    "  --precision f32|bf16  overrides the ini file's precision; bf16 is faster and less exact\n"
    "  --json                print one JSON object\n"
    "  --help, --version\n"
    "\n"
    "Example:\n"
    "  opdock bench conv2d -i input=1x32x56x56 -i filter=32x1x3x3 -a groups=32 -a paddings=1\n"
    "\n"
    "Exit status: 0 done, 1 failed, 2 wrong usage.\n";

const struct pair *pairs_find(const struct pairs *pairs, const char *name)
{
    for (int i = 0; i < pairs->count; i++)
        if (strcmp(pairs->items[i].name, name) == 0)
            return &pairs->items[i];
    return NULL;
}

void pairs_add(struct pairs *pairs, int option, struct pair pair, bool is_final)
{
    if (!pair.value && option != 'o')
        misuse("-%c %s has no value", option, pair.name);
    for (int i = 0; i < pairs->count; i++) {
        const struct pair *other = &pairs->items[i];
        if (is_final && strcmp(other->name, pair.name) == 0)
            misuse("-%c %s is given twice", option, pair.name);
        if (option == 'o' && pair.value && other->value && strcmp(other->value, pair.value) == 0)
            misuse("%s and %s both go to %s", other->name, pair.name, pair.value);
    }
    if (pairs->count == sizeof pairs->items / sizeof *pairs->items)
        misuse("-%c is given more than %d times", option, pairs->count);
    pairs->items[pairs->count++] = pair;
}

bool pair_extend_name(struct pair *pair)
{
    if (!pair->value)
        return false;
    char *value = (char *)pair->value, *equals = strchr(value, '=');
    value[-1] = '=';
    if (equals)
        *equals = '\0';
    pair->value = equals ? equals + 1 : NULL;
    return true;
}

static void add_pair(struct pairs *pairs, int option, char *text, const char *form)
{
    char *equals = strchr(text, '=');
    if (equals ? equals == text || !equals[1] : option != 'o')
        misuse("-%c takes %s, not '%s'", option, form, text);
    if (equals)
        *equals = '\0';
    pairs_add(pairs, option, (struct pair){text, equals ? equals + 1 : NULL},
              option == 'a' || !equals || !strchr(equals + 1, '='));
}

/* Those that set one member of struct args. */
static const struct long_option {
    const char *name;
    size_t member;
    enum { FLAG, TEXT, NUMBER } kind;
    int least, most;
} long_options[] = {
#define MEMBER(name) offsetof(struct args, name)
    {"backend", MEMBER(backends), .kind = TEXT},
    {"config", MEMBER(config), .kind = TEXT},
    {"threads", MEMBER(threads), NUMBER, 0, 1024},
    {"precision", MEMBER(precision), .kind = TEXT},
    {"keep-f32", MEMBER(keep_f32), .kind = TEXT},
    {"compare", MEMBER(compare), .kind = FLAG},
    {"json", MEMBER(json), .kind = FLAG},
    {"all", MEMBER(all), .kind = FLAG},
    {"size", MEMBER(size), .kind = TEXT},
    {"mean", MEMBER(mean), .kind = TEXT},
    {"deviation", MEMBER(deviation), .kind = TEXT},
    {"bgr", MEMBER(bgr), .kind = FLAG},
    {"top", MEMBER(top), NUMBER, 1, INT32_MAX},
    {"labels", MEMBER(labels), .kind = TEXT},
    {"trace", MEMBER(trace), .kind = TEXT},
    {"op", MEMBER(op), .kind = TEXT},
    {"seed", MEMBER(seed), NUMBER, 0, INT32_MAX},
    {"cases", MEMBER(cases), NUMBER, 1, 1000000},
    {"case", MEMBER(one_case), NUMBER, 0, 100000000},
    {"timeout", MEMBER(timeout), NUMBER, 1, 100000},
    {"small", MEMBER(small), .kind = FLAG},
};

enum { LONG_OPTIONS = sizeof long_options / sizeof *long_options, VERSION = 256, FIRST_LONG };

static int read_number(const struct long_option *option, const char *text)
{
    char *end = NULL;
    const long number = strtol(text, &end, 10);
    if (end == text || *end || number < option->least || number > option->most)
        misuse("--%s takes a number from %d to %d, not '%s'", option->name, option->least,
               option->most, text);
    return (int)number;
}

static void take_long_option(struct args *args, const struct long_option *option)
{
    void *member = (char *)args + option->member;
    if (member == &args->backends && args->backends)
        misuse("--backend is given twice; list the backends as A,B");
    if (member == &args->keep_f32 && args->keep_f32)
        misuse("--keep-f32 is given twice; list the nodes as A,B");
    if (option->kind == FLAG)
        *(bool *)member = true;
    else if (option->kind == TEXT)
        *(const char **)member = optarg;
    else
        *(int *)member = read_number(option, optarg);
}

static void take_option(struct args *args, int option, const char *word)
{
    switch (option) {
    case 1: /* Not an option. */
        if (args->target)
            misuse("'%s' is one argument too many", optarg);
        *(args->command ? &args->target : &args->command) = optarg;
        break;
    case 'i':
        add_pair(&args->inputs, option, optarg, "SLOT=FILE.npy or SLOT=SHAPE");
        break;
    case 'o':
        add_pair(&args->outputs, option, optarg, "SLOT=FILE.npy or SLOT");
        break;
    case 'a':
        add_pair(&args->attrs, option, optarg, "NAME=VALUE");
        break;
    case 'h':
    case VERSION:
        fputs(option == 'h' ? usage : "opdock " OPD_VERSION "\n", stdout);
        exit(0);
    case ':':
        misuse("%s needs a value", word);
    case '?':
        misuse("unknown option '%s'", word);
    default:
        take_long_option(args, &long_options[option - FIRST_LONG]);
    }
}

void args_parse(struct args *args, int argc, char **argv)
{
    struct option options[LONG_OPTIONS + 3] = {{"help", no_argument, NULL, 'h'},
                                               {"version", no_argument, NULL, VERSION}};
    for (int i = 0; i < LONG_OPTIONS; i++)
        options[2 + i] = (struct option){
            long_options[i].name, long_options[i].kind == FLAG ? no_argument : required_argument,
            NULL, FIRST_LONG + i};
    args->one_case = -1;
    for (;;) {
        const char *word = argv[optind];
        const int option = getopt_long(argc, argv, "-:i:o:a:h", options, NULL);
        if (option == -1)
            break;
        take_option(args, option, word);
    }
    if (optind < argc)
        misuse("'%s' is one argument too many", argv[optind]);
    if (!args->command) {
        fputs(usage, stderr);
        exit(2);
    }
}
