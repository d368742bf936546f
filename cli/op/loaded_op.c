#include "loaded_op.h"

#include "../../conformance/names.h"
#include "../../conformance/spec.h"
#include "../report.h"
#include "../tensors/npy.h"

#include <errno.h>
#include <unistd.h>

/* For calls that fail only on what the user typed. */
static void must_be_usable(opd_status status)
{
    if (status == OPD_INVALID_ARGUMENT)
        misuse("%s", opd_last_error());
    must(status);
}

const opd_op_info *find_op(opd_context *context, const char *name)
{
    opd_op *probe = NULL;
    must_be_usable(opd_op_create(context, name, &probe));
    opd_op_destroy(probe);
    return op_named(context, name);
}

void tensor_randomize(struct tensor *tensor)
{
    const struct spec spec = spec_of_shape(&tensor->desc);
    spec_fill(&spec, tensor->data = allocate(desc_bytes(&tensor->desc)));
}

struct tensor tensor_load(const char *source, opd_dtype dtype, const char **path)
{
    struct spec spec;
    const opd_status status =
        access(source, F_OK) ? spec_parse(source, dtype, &spec) : OPD_DECLINED;
    if (status == OPD_INVALID_ARGUMENT)
        misuse("in %s, %s", source, opd_last_error());
    struct tensor tensor = {status == OPD_OK ? spec.desc : (opd_desc){0}, NULL};
    if (status == OPD_OK && spec.has_values)
        spec_fill(&spec, tensor.data = allocate(desc_bytes(&spec.desc)));
    if (status == OPD_OK)
        return tensor;
    *path = source;
    FILE *file = fopen(source, "rb");
    if (!file)
        die("cannot open %s: %s", source, strerror(errno));
    opd_text fault;
    if (!npy_read(file, &tensor, &fault))
        die("%s %s", source, fault.text);
    fclose(file);
    return tensor;
}

/* A list of scales needs the output channels on one axis, and an HWCM filter has them on two. So it
 * becomes the HWIO filter that has the same memory. */
static bool merge_multiplier(opd_desc *desc, uint32_t flags, const struct pairs *attrs)
{
    const struct pair *format = pairs_find(attrs, "filter_format");
    if (!(flags & OPD_SLOT_FILTER) || !format || strcasecmp(format->value, "HWCM") != 0 ||
        desc->quant_count <= 1 || desc->rank < 2)
        return false;
    desc->dims[desc->rank - 1] *= desc->dims[desc->rank - 2];
    desc->dims[desc->rank - 2] = 1;
    return true;
}

static void add_input(struct loaded_op *loaded, opd_context *context, const opd_op_info *info,
                      const struct pair *pair, const struct args *args, enum needs needs)
{
    uint32_t flags = 0;
    must_be_usable(opd_op_set_tensor(loaded->op, pair->name, NULL));
    const int index = find_slot(info->inputs, pair->name, &flags);
    if (index < 0 && loaded->accumulates)
        return;
    if (index < 0)
        misuse("%s is an output of %s: use -o", pair->name, info->name);
    struct loaded_tensor *input = &loaded->inputs[index];
    struct tensor *tensor = &input->tensor;
    input->slot = pair->name;
    *tensor = tensor_load(pair->value, OPD_F32, &input->path);
    input->flags = flags;
    if (!tensor->data && flags & OPD_SLOT_CONSTANT)
        misuse(
            "%s reads the values of %s when it plans: give a .npy file, or values as in 2:s64:3,4",
            info->name, input->slot);
    if (!tensor->data && needs == NEEDS_FILES)
        misuse("run needs a .npy file for %s; the shape %s will do for explain, bench and tune",
               input->slot, pair->value);
    quantization_read(&tensor->desc, input->slot, flags, &args->attrs);
    loaded->filter_became_hwio |= merge_multiplier(&tensor->desc, flags, &args->attrs);
    must(opd_op_set_tensor(loaded->op, input->slot, &tensor->desc));
    if (!tensor->data && (needs == NEEDS_VALUES || flags & OPD_SLOT_WEIGHTS))
        tensor_randomize(tensor);
    loaded->input_memory[index] = tensor->data;
    if (is_constant(input)) {
        opd_weights *weights = NULL;
        must(opd_weights_create(context, &tensor->desc, tensor->data, OPD_BORROW, &weights));
        must(opd_op_set_weights(loaded->op, input->slot, weights));
        opd_weights_release(weights);
    }
}

static bool has_slot(const struct loaded_tensor *tensors, const char *name, size_t length)
{
    for (const struct loaded_tensor *t = tensors; t < tensors + OPD_MAX_SLOTS; t++)
        if (t->slot && strlen(t->slot) == length && strncmp(t->slot, name, length) == 0)
            return true;
    return false;
}

/* Whether it is an attribute of the command's own, such as input_scale, and not the operator's. */
static bool describes_a_tensor(const struct loaded_op *loaded, const char *attr)
{
    const size_t slot = quantization_slot_length(attr);
    if (has_slot(loaded->inputs, attr, slot) || has_slot(loaded->outputs, attr, slot))
        return true;
    char name[256];
    COPY(name, "%.*s", (int)slot, attr);
    if (slot && opd_op_set_tensor(loaded->op, name, NULL) == OPD_OK)
        misuse("%s is given, but the slot %s is empty", attr, name);
    return strcmp(attr, "output_dtype") == 0 || strcmp(attr, "output_format") == 0;
}

static opd_dtype output_dtype(const struct pairs *attrs)
{
    const struct pair *attr = pairs_find(attrs, "output_dtype");
    const opd_dtype dtype = attr ? dtype_from_name(attr->value) : OPD_INFER_DTYPE;
    if (attr && dtype == OPD_INFER_DTYPE)
        misuse("output_dtype is '%s', not a data type such as f32 or f64", attr->value);
    return dtype;
}

static bool is_channels_last(const struct pair *format)
{
    if (!format || is_among(format->value, " NCHW NCDHW "))
        return false;
    if (!is_among(format->value, " NHWC NDHWC "))
        misuse("%s is '%s', not NCHW or NHWC", format->name, format->value);
    return true;
}

/* Moves an output's channel axis in memory. The operator goes on listing the axes as before, and
 * so sees a view. */
static void move_channels(struct loaded_op *loaded, struct loaded_tensor *output, bool to_last)
{
    opd_desc *stored = &output->tensor.desc, view = *stored;
    const int last = view.rank - 1;
    int64_t stride = 1;
    for (int i = last; i >= 0; i--) {
        int axis = i;
        if (i > 0 && to_last)
            axis = i == last ? 1 : i + 1;
        else if (i > 0)
            axis = i == 1 ? last : i - 1;
        stored->dims[i] = view.dims[axis];
        view.strides[axis] = stride;
        stride *= view.dims[axis];
    }
    view.layout = OPD_STRIDED;
    must(opd_op_set_tensor(loaded->op, output->slot, &view));
}

static void add_outputs(struct loaded_op *loaded, const opd_op_info *info, const struct args *args)
{
    for (int i = 0; i < args->outputs.count; i++) {
        const struct pair *pair = &args->outputs.items[i];
        uint32_t flags = 0;
        const int index = find_slot(info->outputs, pair->name, &flags);
        if (index < 0) {
            must_be_usable(opd_op_set_tensor(loaded->op, pair->name, NULL));
            misuse("%s is an input of %s: use -i", pair->name, info->name);
        }
        loaded->outputs[index] = (struct loaded_tensor){.slot = pair->name, .path = pair->value};
    }
    for (int i = 0; info->outputs[i]; i++) {
        struct loaded_tensor *output = &loaded->outputs[i];
        output->flags = info->outputs[i]->flags;
        if (!args->outputs.count || !(output->flags & OPD_SLOT_OPTIONAL) ||
            (output->flags & OPD_SLOT_TRUE_SHAPE && output[-1].slot))
            output->slot = info->outputs[i]->name;
    }
}

/* An output's list of scales follows the first input's channels, as only a reorder can have one. */
static void describe_output(struct loaded_op *loaded, struct loaded_tensor *output,
                            const struct pairs *attrs)
{
    opd_desc *desc = &output->tensor.desc;
    *desc = loaded->inputs[0].tensor.desc;
    desc->dtype = output->flags & OPD_SLOT_IMAGE ? output_dtype(attrs) : OPD_INFER_DTYPE;
    quantization_read(desc, output->slot, output->flags, attrs);
    if (desc->quant_count > 1 && loaded->inputs[1].slot)
        misuse("%s takes one scale and zero point, not %ld", output->slot, (long)desc->quant_count);
    if (desc->quant_count <= 1)
        desc->rank = OPD_INFER_RANK;
    must(opd_op_set_tensor(loaded->op, output->slot, desc));
}

/* NumPy makes float64 unless it is told otherwise, which is the usual cause of mixed types. */
static void explain_mixed_floats(const struct loaded_op *loaded)
{
    const struct loaded_tensor *single = NULL, *wide = NULL;
    for (const struct loaded_tensor *input = loaded->inputs; input < loaded->inputs + OPD_MAX_SLOTS;
         input++) {
        if (!single && input->path && input->tensor.desc.dtype == OPD_F32)
            single = input;
        if (!wide && input->path && input->tensor.desc.dtype == OPD_F64)
            wide = input;
    }
    if (single && wide)
        die("%s\n%s holds float64, but %s holds float32; save it with .astype(numpy.float32)",
            opd_last_error(), wide->path, single->path);
}

static void make_plan(struct loaded_op *loaded)
{
    opd_plan_destroy(loaded->plan);
    const opd_status status = opd_plan_create(loaded->op, &loaded->plan);
    if (status == OPD_INVALID_ARGUMENT)
        explain_mixed_floats(loaded);
    must(status);
}

/* With accumulate, -i gives an output its first values. */
static void start_from(struct loaded_tensor *output, const char *source)
{
    const char *path = NULL;
    const struct tensor start = tensor_load(source, OPD_F32, &path);
    const opd_desc *desc = &output->tensor.desc;
    if (start.desc.dtype != desc->dtype || !opd_same_shape(&start.desc, desc))
        die("%s is %s %s, but %s is %s %s", source, opd_shape_text(&start.desc).text,
            opd_dtype_name(start.desc.dtype), output->slot, opd_shape_text(desc).text,
            opd_dtype_name(desc->dtype));
    output->tensor.data = start.data;
}

/* These two attributes describe images, and must not pass unnoticed where there is none. */
static void refuse_idle_options(const struct loaded_op *loaded, const struct args *args)
{
    const opd_dtype dtype = output_dtype(&args->attrs);
    bool has_image = false, has_dtype = dtype == OPD_INFER_DTYPE;
    for (const struct loaded_tensor *out = loaded->outputs; out < loaded->outputs + OPD_MAX_SLOTS;
         out++) {
        has_image |= out->slot && out->flags & OPD_SLOT_IMAGE;
        has_dtype |= out->slot && out->tensor.desc.dtype == dtype;
    }
    if (!has_dtype)
        misuse("%s has no choice of output_dtype here; reorder can convert its output",
               args->target);
    if (!has_image && pairs_find(&args->attrs, "output_format"))
        misuse("output_format is given, but no output of %s is an image", args->target);
}

static void settle_outputs(struct loaded_op *loaded, const struct args *args, enum needs needs)
{
    const struct pair *format = pairs_find(&args->attrs, "output_format");
    const bool moves = format && is_channels_last(format) !=
                                     is_channels_last(pairs_find(&args->attrs, "data_format"));
    for (int i = 0; i < OPD_MAX_SLOTS; i++) {
        struct loaded_tensor *output = &loaded->outputs[i];
        if (!output->slot)
            continue;
        opd_desc own = output->tensor.desc;
        output->tensor.desc = *opd_plan_tensor(loaded->plan, output->slot);
        if (moves && output->flags & OPD_SLOT_IMAGE)
            move_channels(loaded, output, is_channels_last(format));
        quantization_free(&own);
        opd_drop_quantization(&output->tensor.desc);

        const struct pair *start = pairs_find(&args->inputs, output->slot);
        if (start)
            start_from(output, start->value);
        if (needs != NEEDS_PLAN && !output->tensor.data)
            output->tensor.data = allocate(desc_bytes(&output->tensor.desc));
        loaded->output_memory[i] = output->tensor.data;
    }
    if (moves)
        make_plan(loaded);
}

static void add_inputs(struct loaded_op *loaded, opd_context *context, const opd_op_info *info,
                       const struct args *args, enum needs needs)
{
    for (const struct pair *pair = args->inputs.items;
         pair < args->inputs.items + args->inputs.count; pair++) {
        add_input(loaded, context, info, pair, args, needs);
        if (!has_slot(loaded->inputs, pair->name, strlen(pair->name)) &&
            !has_slot(loaded->outputs, pair->name, strlen(pair->name)))
            misuse("-i gives %s its first values, but no -o asks for it", pair->name);
    }
    for (int i = 0; info->inputs[i]; i++)
        if (!loaded->inputs[i].slot && !(info->inputs[i]->flags & OPD_SLOT_OPTIONAL))
            misuse("%s needs -i %s%s=...", info->name, info->inputs[i]->name,
                   info->inputs[i]->flags & OPD_SLOT_REPEATED ? "0" : "");
}

static void set_attr(struct loaded_op *loaded, struct pair attr)
{
    must_be_usable(opd_op_set(loaded->op, attr.name, attr.value));
    pairs_add(&loaded->attrs, 'a', attr, false);
}

struct loaded_op *loaded_op_create(opd_context *context, const struct args *args, enum needs needs)
{
    const opd_op_info *info = find_op(context, args->target);
    struct loaded_op *loaded = allocate(sizeof *loaded);
    must(opd_op_create(context, args->target, &loaded->op));
    must(opd_op_set_backends(loaded->op, args->backends));
    const struct pair *accumulate = pairs_find(&args->attrs, "accumulate");
    loaded->accumulates = accumulate && is_true(accumulate->value);
    add_outputs(loaded, info, args);
    add_inputs(loaded, context, info, args, needs);
    for (const struct pair *attr = args->attrs.items; attr < args->attrs.items + args->attrs.count;
         attr++)
        if (!describes_a_tensor(loaded, attr->name))
            set_attr(loaded, *attr);
    if (loaded->filter_became_hwio)
        set_attr(loaded, (struct pair){"filter_format", "HWIO"});
    for (int i = 0; i < OPD_MAX_SLOTS; i++)
        if (loaded->outputs[i].slot)
            describe_output(loaded, &loaded->outputs[i], &args->attrs);
    make_plan(loaded);
    settle_outputs(loaded, args, needs);
    refuse_idle_options(loaded, args);
    return loaded;
}

void loaded_op_destroy(struct loaded_op *loaded)
{
    opd_plan_destroy(loaded->plan);
    opd_op_destroy(loaded->op);
    for (int i = 0; i < OPD_MAX_SLOTS; i++) {
        quantization_free(&loaded->inputs[i].tensor.desc);
        free(loaded->inputs[i].tensor.data);
        free(loaded->outputs[i].tensor.data);
    }
    free(loaded);
}
