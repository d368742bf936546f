#include "../report.h"
#include "loaded_model.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>

/* For free(). Reading stops at a zero byte, which UTF-8 text does not have. */
static char *read_text(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        die("cannot open %s: %s", path, strerror(errno));
    char *text = NULL;
    const ssize_t length = getdelim(&text, &(size_t){0}, '\0', file);
    if (length < 0)
        die("cannot read %s: %s", path, feof(file) ? "it is empty" : strerror(errno));
    if (!text[length - 1])
        die("%s has zero bytes, as UTF-16 does: save it as UTF-8 text", path);
    fclose(file);
    return text;
}

/* A line ends in LF, with any CRs before it, or in a CR alone. */
static const char *next_line(const char *end)
{
    const char *after_returns = end + strspn(end, "\r");
    return *after_returns == '\n' ? after_returns + 1 : end + (*end == '\r');
}

/* A label is a line without the blanks around it. Lines after the last class must be blank. */
static char **read_labels(const char *path, int64_t count)
{
    char *text = read_text(path), **labels = allocate((size_t)count * sizeof *labels);
    int64_t lines = 0, filled = 0;
    for (const char *line = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0); *line;
         lines++) {
        line += strspn(line, " \t");
        size_t length = strcspn(line, "\r\n");
        const char *next = next_line(line + length);
        while (length && isspace((unsigned char)line[length - 1]))
            length--;
        filled = length ? lines + 1 : filled;
        if (lines < count)
            labels[lines] = memcpy(allocate(length + 1), line, length);
        line = next;
    }
    free(text);
    if (lines < count || filled > count)
        die("%s has %" PRId64 " labels, but the model has %" PRId64 " classes", path, filled,
            count);
    return labels;
}

struct classes classes_read(const struct args *args, const opd_desc *scores)
{
    enum { USUAL_TOP = 5 };
    struct classes classes = {1, args->top ? args->top : USUAL_TOP, NULL};
    for (int i = scores->rank > 1; i < scores->rank; i++)
        classes.count *= scores->dims[i];
    if (scores->dtype != OPD_F32 || !desc_bytes(scores))
        die("an output of %s %s holds no scores of classes", opd_shape_text(scores).text,
            opd_dtype_name(scores->dtype));
    classes.top = classes.top < classes.count ? classes.top : classes.count;
    classes.labels = args->labels ? read_labels(args->labels, classes.count) : NULL;
    return classes;
}

struct guess {
    int64_t index;
    double score, probability;
};

static int likelier_first(const void *first, const void *second)
{
    const struct guess *a = first, *b = second;
    const double x = isnan(a->score) ? -INFINITY : a->score,
                 y = isnan(b->score) ? -INFINITY : b->score;
    return x != y ? (x < y) - (x > y) : (a->index > b->index) - (a->index < b->index);
}

/* Scores that are not probabilities already go through a softmax. */
static void rank(const float *scores, int64_t count, struct guess *guesses)
{
    double sum = 0, exponentials = 0;
    for (int64_t i = 0; i < count; i++)
        guesses[i] = (struct guess){i, scores[i], scores[i]};
    qsort(guesses, (size_t)count, sizeof *guesses, likelier_first);
    for (int64_t i = 0; i < count; i++) {
        sum += scores[i];
        exponentials += exp(scores[i] - guesses[0].score);
    }
    for (int64_t i = 0; (guesses[count - 1].score < 0 || fabs(sum - 1) > 1e-3) && i < count; i++)
        guesses[i].probability = exp(guesses[i].score - guesses[0].score) / exponentials;
}

static void print_guess(const struct classes *classes, const struct guess *guess, json_t *json)
{
    const char *label = classes->labels ? classes->labels[guess->index] : NULL;
    if (json)
        json_array_append_new(json,
                              json_pack("{sI so so so}", "class", (json_int_t)guess->index, "label",
                                        json_text(label), "score", json_double(guess->score),
                                        "probability", json_double(guess->probability)));
    else
        say("%5.1f%%  %4" PRId64 "%s%s\n", 100 * guess->probability, guess->index,
            label ? "  " : "", label ? label : "");
}

void classes_print(const struct classes *classes, const struct tensor *scores, json_t *json)
{
    struct guess *guesses = allocate((size_t)classes->count * sizeof *guesses);
    if (json)
        json_object_set_new(json, "top", json_array());
    for (int64_t row = 0; row < (scores->desc.rank > 1 ? scores->desc.dims[0] : 1); row++) {
        rank((const float *)scores->data + row * classes->count, classes->count, guesses);
        json_t *list = json ? json_array() : NULL;
        if (json)
            json_array_append_new(json_object_get(json, "top"), list);
        else if (row)
            say("\n");
        for (int64_t i = 0; i < classes->top; i++)
            print_guess(classes, &guesses[i], list);
    }
    free(guesses);
}

void classes_free(struct classes *classes)
{
    for (int64_t i = 0; classes->labels && i < classes->count; i++)
        free(classes->labels[i]);
    free(classes->labels);
}
