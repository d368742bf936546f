/* GridSample and RoiAlign. */
#include "../../importer.h"

#include <string.h>

/* Opset 20 dropped the "bi" from the modes' names. */
static struct value *grid_sample(struct site *s)
{
    const char *mode = text_attr(s, "mode", "linear");
    struct shape result = s->in[0]->shape;
    need_rank(s->in[0], 3, 5);
    need_rank(s->in[1], result.rank, result.rank);
    for (int i = 2; i < result.rank; i++)
        result.dims[i] = s->in[1]->shape.dims[i - 1];
    const opd_dtype dtype = result.dtype;
    result.dtype = opd_is_float(dtype) ? dtype : OPD_F64;
    struct node *node = node_of(s->g, "grid_sample", cast(s->g, s->in[0], result.dtype),
                                cast(s->g, s->in[1], result.dtype));
    set_text(s->g, node, "interpolation", strncmp(mode, "bi", 2) ? mode : mode + 2);
    set_text(s->g, node, "outside", text_attr(s, "padding_mode", "zeros"));
    set_int(s->g, node, "align_corners", int_attr(s, "align_corners", 0) != 0);
    return cast(s->g, node_emit(s->g, node, &result), dtype);
}

static struct value *roi_align(struct site *s)
{
    struct graph *g = s->g;
    const int64_t sizes[] = {int_attr(s, "output_height", 1), int_attr(s, "output_width", 1)};
    const int64_t samples = int_attr(s, "sampling_ratio", 0);
    const char *coordinates = text_attr(s, "coordinate_transformation_mode",
                                        s->opset < 16 ? "output_half_pixel" : "half_pixel");
    need_rank(s->in[0], 4, 4);
    need_rank(s->in[1], 2, 2);
    struct node *node = node_of(g, "roi_align", s->in[0], s->in[1], cast(g, s->in[2], OPD_S64));
    set_ints(g, node, "sizes", 2, sizes);
    set_text(g, node, "mode", text_attr(s, "mode", "avg"));
    set_float(g, node, "scale", float_attr(s, "spatial_scale", 1));
    set_int(g, node, "samples", samples > 0 ? samples : 0);
    set_int(g, node, "half_pixel", strcmp(coordinates, "half_pixel") == 0);
    return node_emit(g, node,
                     SHAPE(s->in[0]->shape.dtype, s->in[1]->shape.dims[0], s->in[0]->shape.dims[1],
                           sizes[0], sizes[1]));
}

const struct importer sample_importers[] = {
    {"GridSample", grid_sample, 2, 2,
     .attrs = "align_corners mode=linear|bilinear|nearest|cubic|bicubic "
              "padding_mode=zeros|border|reflection"},
    {"RoiAlign", roi_align, 3, 3,
     .attrs = "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max "
              "output_height output_width sampling_ratio spatial_scale"},
    {0}};
