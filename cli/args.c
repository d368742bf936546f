#include "args.h"

#include "report.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: opdock COMMAND [OPTIONS]\n"
    "\n"
    "  opdock plugins              each backend: loaded or not, why, version and instruction set\n"
    "  opdock ops [OP]             the operators; for one, its slots, attributes and kernels\n"
    "  opdock run TARGET ARGS      compute\n"
    "  opdock explain TARGET ARGS  what would run, and why each other kernel would not\n"
    "  opdock bench TARGET ARGS    time it; --all compares every kernel that accepts\n"
    "  opdock tune TARGET ARGS     time every kernel, and save the winners in the tuning file\n"
    "\n"
    "TARGET is an operator's name or a .onnx file. ARGS:\n"
    "  -i SLOT=FILE.npy      an input; except for run, also a shape: input=1x64x56x56[:f32]\n"
    "  -o SLOT=FILE.npy      an output; a bare -o SLOT asks for it without saving it\n"
    "  -a NAME=VALUE         an operator's attribute: -a strides=2,2 -a activation=relu\n"
    "  --backend A[,B...]    only these backends, in this order; A:KERNEL names one kernel\n"
    "\n"
    "For a model, SLOT is the name of an input or output, and an input may be a PNG or JPEG:\n"
    "  --size HxW            the picture is scaled to cover this, and cropped\n"
    "  --mean R,G,B          subtracted from values in [0, 1]; ImageNet's by default\n"
    "  --deviation R,G,B     which then divides them\n"
    "  --top N               run prints the likeliest classes\n"
    "  --labels FILE         their names, one to a line\n"
    "  --trace FILE          bench writes a Chrome trace\n"
    "\n"
    "OPTIONS:\n"
    "  --config FILE         the ini file\n"
    "  --threads N           overrides the ini file's threads\n"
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

static void add_pair(struct pairs *pairs, int option, char *text, const char *form)
{
    char *equals = strchr(text, '=');
    if (equals ? equals == text || !equals[1] : option != 'o')
        misuse("-%c takes %s, not '%s'", option, form, text);
    if (equals)
        *equals = '\0';
    if (pairs_find(pairs, text))
        misuse("-%c %s is given twice", option, text);
    for (int i = 0; option == 'o' && equals && i < pairs->count; i++)
        if (pairs->items[i].value && strcmp(pairs->items[i].value, equals + 1) == 0)
            misuse("%s and %s both go to %s", pairs->items[i].name, text, equals + 1);
    if (pairs->count == sizeof pairs->items / sizeof *pairs->items)
        misuse("-%c is given more than %d times", option, pairs->count);
    pairs->items[pairs->count++] = (struct pair){text, equals ? equals + 1 : NULL};
}

static int read_count(const char *option, const char *text, int least, int most)
{
    char *end = NULL;
    const long count = strtol(text, &end, 10);
    if (end == text || *end || count < least || count > most)
        misuse("%s takes a number from %d to %d, not '%s'", option, least, most, text);
    return (int)count;
}

enum {
    BACKEND = 256,
    CONFIG,
    THREADS,
    JSON,
    ALL,
    VERSION,
    SIZE,
    MEAN,
    DEVIATION,
    TOP,
    LABELS,
    TRACE
};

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
    case BACKEND:
        if (args->backends)
            misuse("--backend is given twice; list the backends as A,B");
        args->backends = optarg;
        break;
    case CONFIG:
    case TRACE:
        *(option == CONFIG ? &args->config : &args->trace) = optarg;
        break;
    case SIZE:
    case LABELS:
        *(option == SIZE ? &args->size : &args->labels) = optarg;
        break;
    case MEAN:
    case DEVIATION:
        *(option == MEAN ? &args->mean : &args->deviation) = optarg;
        break;
    case TOP:
        args->top = read_count("--top", optarg, 1, INT32_MAX);
        break;
    case THREADS:
        args->threads = read_count("--threads", optarg, 0, 1024);
        break;
    case JSON:
    case ALL:
        *(option == JSON ? &args->json : &args->all) = true;
        break;
    case 'h':
    case VERSION:
        fputs(option == 'h' ? usage : "opdock " OPD_VERSION "\n", stdout);
        exit(0);
    case ':':
        misuse("%s needs a value", word);
    default:
        misuse("unknown option '%s'", word);
    }
}

void args_parse(struct args *args, int argc, char **argv)
{
    static const struct option options[] = {{"backend", required_argument, NULL, BACKEND},
                                            {"config", required_argument, NULL, CONFIG},
                                            {"threads", required_argument, NULL, THREADS},
                                            {"json", no_argument, NULL, JSON},
                                            {"all", no_argument, NULL, ALL},
                                            {"size", required_argument, NULL, SIZE},
                                            {"mean", required_argument, NULL, MEAN},
                                            {"deviation", required_argument, NULL, DEVIATION},
                                            {"top", required_argument, NULL, TOP},
                                            {"labels", required_argument, NULL, LABELS},
                                            {"trace", required_argument, NULL, TRACE},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, VERSION},
                                            {0}};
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
