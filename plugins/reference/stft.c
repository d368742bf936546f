#include "reference.h"

#include <math.h>

static void write_bin(const opd_call *call, int64_t index)
{
    const opd_stft_params *p = call->params;
    int64_t image = index;
    const bool is_imaginary = take_digit(&image, 2);
    const int64_t bin = take_digit(&image, p->bins), frame = take_digit(&image, p->frames);
    const int64_t first = image * call->setup->inputs[OPD_STFT_INPUT]->dims[1] + frame * p->step;
    double sum = 0;
    for (int64_t n = 0, turn = 0; n < p->length; n++, turn = (turn + bin) % p->length) {
        const double angle = (p->is_inverse ? 2 : -2) * M_PI * (double)turn / (double)p->length;
        const double real = read_element(call, OPD_STFT_INPUT, (first + n) * p->parts);
        const double imaginary =
            p->parts == 2 ? read_element(call, OPD_STFT_INPUT, (first + n) * 2 + 1) : 0;
        sum += read_optional(call, OPD_STFT_WINDOW, n, 1) *
               (is_imaginary ? real * sin(angle) + imaginary * cos(angle)
                             : real * cos(angle) - imaginary * sin(angle));
    }
    write_element(call, index, p->is_inverse ? sum / (double)p->length : sum);
}

const struct entry stft_list[] = {{"stft", FLOATS, .element = write_bin}, {0}};
